"""Where a transcript's bytes live."""

import io
import os
import tempfile
import threading
import weakref
from pathlib import Path
from typing import IO

_IN_MEMORY_BYTES = 32 << 20
_BLOCK = 1 << 22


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

    def append(self, data: bytes | bytearray) -> None:
        file = self._file
        try:
            if len(data) > _IN_MEMORY_BYTES and isinstance(file, tempfile.SpooledTemporaryFile):
                file.rollover()  # or it would be copied into memory first
            self.size += file.write(data)
        except OSError as error:
            error.filename = tempfile.gettempdir()
            error.add_note("A large transcript is held there. Set TMPDIR to a folder with room.")
            raise

    def copy_to(self, file: IO[bytes]) -> None:
        for start in range(0, self.size, _BLOCK):
            file.write(self.read(start, _BLOCK))

    def __reduce__(self) -> tuple[type["Store"], tuple[IO[bytes]]]:
        return Store, (io.BytesIO(self.read(0, self.size)),)

    def read(self, start: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(count)
