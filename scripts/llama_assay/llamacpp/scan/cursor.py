"""Walk forward through a stream of bytes, holding only a small window of it."""

import stat
import struct
from pathlib import Path
from typing import Literal, Protocol

from llama_assay.errors import InputError

MAX_HEADER_BYTES = 256 << 20
_PIECE = 256 << 10


class ByteStream(Protocol):
    size: int | None
    """Of the whole file; known after the first read, unless the server keeps it to itself."""

    def read(self) -> bytes:
        """The next piece, of any length; empty at the end of the file."""


class LocalStream:
    """A file on this machine."""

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


class Cursor:
    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self._window = b""
        self._window_start = 0
        self._at = 0
        self.order: Literal["<", ">"] = "<"

    @property
    def position(self) -> int:
        return self._window_start + self._at

    def peek(self, count: int) -> bytes:
        """Up to `count` bytes; fewer only at the end of the file."""
        while len(self._window) - self._at < count and self._pull():
            pass
        return self._window[self._at : self._at + count]

    def take(self, count: int) -> bytes:
        self.expect(count)
        data = self.peek(count)
        if len(data) < count:
            raise self._truncated(self._window_start + len(self._window))
        self._at += count
        return data

    def number(self, code: str) -> int:
        layout = self.order + code
        value: int = struct.unpack(layout, self.take(struct.calcsize(layout)))[0]
        return value

    def skip(self, count: int) -> None:
        self.expect(count)
        self._at += count
        while self._at > len(self._window):
            if not self._pull():
                raise self._truncated(self._window_start)

    def skip_strings(self, count: int) -> None:
        # A vocabulary is nearly the whole header, so this loop is the cost of a scan.
        length_at = struct.Struct(self.order + "Q").unpack_from
        while count:
            window, at = self._window, self._at
            last = len(window) - 8
            while count and at <= last:
                at += 8 + length_at(window, at)[0]
                count -= 1
            self.skip(at - self._at)
            if count:
                self.skip(self.number("Q"))
                count -= 1

    def expect(self, count: int) -> None:
        """Refuse a length that cannot be true before any of it is fetched."""
        end = self.position + count
        if end > MAX_HEADER_BYTES:
            raise InputError(
                f"corrupt header: it claims to run to byte {end:,}, "
                f"and the limit is {MAX_HEADER_BYTES >> 20} MiB"
            )
        if self._stream.size is not None and end > self._stream.size:
            raise self._truncated(self._stream.size)

    def _pull(self) -> bool:
        piece = self._stream.read()
        used = min(self._at, len(self._window))
        self._window = self._window[used:] + piece
        self._window_start += used
        self._at -= used
        return bool(piece)

    @staticmethod
    def _truncated(size: int) -> InputError:
        return InputError(
            f"truncated: the file ends inside its header, after {size:,} bytes; download it again"
        )
