"""The environments that our children get."""

import getpass
import os
from pathlib import Path

LABEL, STORE, LOCK = "LLAMA_ASSAY_LABEL", "LLAMA_ASSAY_STORE", "LLAMA_ASSAY_LOCK"
# Or git would wait for ever on a host that has gone silent.
GIT_PATIENCE = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "60"}

# Nothing here selects a kernel, a library or a thread count.
_FOR_ARMS = ("PATH", "TZ", "USER", "LOGNAME")
_FOR_BUILDS = ("PATH", "HOME", "TMPDIR", "XDG_CACHE_HOME", "DEVELOPER_DIR", "SDKROOT")
# What a build that was asked to download needs in order to get out.
_FOR_DOWNLOADS = ("http_proxy", "https_proxy", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR")


def _kept(names: tuple[str, ...]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ} | {"LANG": "C.UTF-8"}


def for_arm(folder: Path) -> dict[str, str]:
    """Its home is its empty working folder, where no configuration file can be found."""
    return _kept(_FOR_ARMS) | {"HOME": str(folder), "TMPDIR": str(folder)}


def for_build() -> dict[str, str]:
    cache = tuple(name for name in os.environ if name.startswith("CCACHE_"))
    proxies = tuple(name.upper() for name in _FOR_DOWNLOADS)
    return _kept(_FOR_BUILDS + _FOR_DOWNLOADS + proxies + cache)


def for_fetching() -> dict[str, str]:
    """All of the user's: proxies, certificates, credential helpers and package indexes."""
    return dict(os.environ)


def for_git() -> dict[str, str]:
    """A question from git or ssh would wait for ever, since a job has no terminal."""
    unasked = {"GIT_TERMINAL_PROMPT": "0", "SSH_ASKPASS_REQUIRE": "force", "LC_ALL": "C"}
    return {"SSH_ASKPASS": "false"} | for_fetching() | unasked


def name_the_user() -> None:
    """Snakemake stops at a user who has no name, as under `docker run --user`."""
    try:
        getpass.getuser()
    except (KeyError, OSError):
        os.environ["USER"] = str(os.getuid())


def mirrors_only() -> bool:
    return os.environ.get("LLAMA_ASSAY_MIRRORS_ONLY", "") not in ("", "0")
