"""In our own files, a mark stands for a secret. Only a process that knows it can put it back."""

import hashlib
import os
import re

from llama_assay.secrets import finding

_MARK = re.compile(r"\{secret#([0-9A-F]{8})\}")


def marked(text: str) -> str:
    """The jobs that this process starts get the secrets in their environment."""

    def stand_in(secret: str) -> str:
        finding.known.add(secret)
        os.environ[f"{finding.OWN_VARIABLE}OF_{_hash(secret)}"] = secret.replace("\0", "")
        return f"{{secret#{_hash(secret)}}}"

    return finding.replaced(text, stand_in)


def restored(text: str) -> str:
    """The mark of a secret that we do not know stays."""
    if not has_mark(text):
        return text
    secrets = {_hash(secret): secret for secret in finding.known}
    return _MARK.sub(lambda mark: secrets.get(mark[1], mark[0]), text)


def has_mark(text: str) -> bool:
    return _MARK.search(text) is not None


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()[:8].upper()
