"""Where a transcript's bytes live, and how a file is replaced without risk to the old one."""

import io
import os
import secrets
import tempfile
import threading
import weakref
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

_IN_MEMORY_BYTES = 32 << 20


class Store:
    """Bytes that any number of readers may walk at once: in memory if few, else in a file."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self._file = file or tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        self.size = self._file.seek(0, os.SEEK_END)
        weakref.finalize(self, self._file.close)

    @classmethod
    def of_file(cls, path: Path) -> "Store":
        if path.stat().st_size <= _IN_MEMORY_BYTES:
            return cls(io.BytesIO(path.read_bytes()))
        return cls(path.open("rb"))

    def __reduce__(self) -> tuple[type["Store"], tuple[IO[bytes]]]:
        return Store, (io.BytesIO(self.read(0, self.size)),)

    def append(self, data: bytes) -> None:
        if len(data) > _IN_MEMORY_BYTES and isinstance(self._file, tempfile.SpooledTemporaryFile):
            self._file.rollover()  # or it would be copied into memory first
        self.size += self._file.write(data)

    def read(self, start: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(count)


def beside(path: Path) -> Path:
    """An unused name in the same folder, with the same suffix, for a file that is not yet whole."""
    return path.with_name(f"{path.stem}.partial-{secrets.token_hex(4)}{path.suffix}")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Generator[Path]:
    """Give a path to write to, which takes the place of `path` only if the block succeeds."""
    target = Path(path).resolve()
    draft = beside(target)
    try:
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
