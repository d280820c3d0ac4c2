"""Read the start of a file on this machine."""

import stat
from pathlib import Path

from llama_assay.errors import InputError

_PIECE = 256 << 10


class LocalStream:
    def __init__(self, path: Path) -> None:
        self.transferred = 0
        try:
            status = path.stat()
            # Opening a named pipe would wait for ever.
            if not stat.S_ISREG(status.st_mode):
                raise InputError("a folder, not a file" if path.is_dir() else "not a regular file")
            self._file = path.open("rb", buffering=0)
        except FileNotFoundError:
            raise InputError(
                "no such file (a model on Hugging Face is written hf:owner/repo/file.gguf)"
                if not path.is_absolute() and not path.parent.exists()
                else "no such file"
            ) from None
        except (OSError, ValueError) as error:
            raise InputError(f"cannot be opened: {getattr(error, 'strerror', error)}") from None
        self.size: int | None = status.st_size

    def read(self) -> bytes:
        try:
            return self._file.read(_PIECE)
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}") from None

    def close(self) -> None:
        self._file.close()
