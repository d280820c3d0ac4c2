"""Writing the study that a command runs."""

from pathlib import Path

import yaml

from llama_assay.errors import InputError
from llama_assay.records import write_whole
from llama_assay.scan.references import HubPath, LocalFile, parse_reference


def save(study: dict[str, object], path: Path, command: str) -> None:
    header = f"# Written by llama-assay {command}. Run it again with: llama-assay run THIS_FILE\n"
    text = header + yaml.safe_dump(study, sort_keys=False, allow_unicode=True)
    if path.exists() and not (path.is_file() and path.read_bytes() == text.encode()):
        raise InputError(
            f"{path} exists and is another study; delete it, or choose a file with --save"
        )
    try:
        write_whole(path, text)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def model_entry(text: str) -> dict[str, str]:
    reference = parse_reference(text)
    if isinstance(reference, LocalFile):
        return {"path": str(Path(reference.path).absolute())}
    if not isinstance(reference, HubPath):
        raise InputError(f"{reference} has no pin; download it and give its path")
    file = {"file": reference.path} if reference.is_file else {}
    return {"hf": reference.repo, "revision": reference.revision, **file}
