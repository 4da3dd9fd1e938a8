"""Writes a transcript as the run goes.

Where frames end depends on the records alone, so one run gives one file, byte for byte.
"""

import errno
import os
from contextlib import suppress
from pathlib import Path

from . import _frames
from ._storage import Store, beside
from ._transcript import Transcript
from .records import End, Header, Record, encode

_MOST_RECORDS = 1024
_MOST_WEIGHT = 1 << 14


class Writer:
    """With `out`, it also writes that file. One that exists is replaced only by a whole run."""

    def __init__(self, header: Header, out: str | os.PathLike[str] | None = None) -> None:
        self._header, self._store, self._link = header, Store(), _frames.FIRST_LINK
        self._waiting: list[Record] = []
        self._written = self._weight = 0
        self._room, self._torn = 1, False
        self._target = self.path = None if out is None else Path(out).resolve()
        if self._target is not None and self._target.exists():
            if not self._target.is_file():
                raise OSError(errno.EINVAL, "A transcript must go to a plain file", out)
            self.path = beside(self._target)
        self._file = None if self.path is None else self.path.open("xb")
        self._append(_frames.SIGNATURE)
        self._frame(_frames.HEADER, encode(header))

    def write(self, record: Record, weight: int = 0) -> None:
        """Add a record that holds about `weight` reports or bytes."""
        self._waiting.append(record)
        self._weight += weight
        if len(self._waiting) >= self._room or self._weight >= _MOST_WEIGHT:
            self._flush()

    def _flush(self) -> None:
        waiting, self._waiting, self._weight = self._waiting, [], 0
        if waiting:
            self._frame(_frames.RECORDS, encode(waiting))
        # Many records to a frame write much faster, and a kill loses at most a 64th of the run.
        self._written += len(waiting)
        self._room = min(_MOST_RECORDS, 1 + self._written // 64)

    def _frame(self, kind: bytes, payload: bytes) -> None:
        parts = _frames.frame_parts(self._link, kind, payload)
        self._torn = True
        self._append(*parts)
        self._link, self._torn = parts[-1], False

    def _append(self, *parts: bytes) -> None:
        for part in parts:
            self._store.append(part)
        if self._file is not None:
            self._file.writelines(parts)
            self._file.flush()

    def finish(self, end: End) -> Transcript:
        self._flush()
        self._frame(_frames.END, encode(end))
        if self._file is not None and self.path is not None and self._target is not None:
            if self.path != self._target:
                os.fsync(self._file.fileno())
            self._file.close()
            self.path = self.path.replace(self._target)
        return Transcript(self._store, self._header, end, self._link)

    def abandon(self) -> Transcript:
        """Keep what was said before a failure, with no closing frame."""
        with suppress(OSError):  # the failure that is being reported may be a full disk
            try:
                if not self._torn:
                    self._flush()
            finally:
                if self._file is not None:
                    self._file.close()
        return Transcript(self._store, self._header, None, self._link)
