"""How every file is put in place, so that no write loses another.

The rule: a write replaces only the file that was there when its work began. If another has taken
the name since, that one stays, and ours is kept beside it under a name that the error gives.
"""

import errno
import os
import secrets
import shutil
import sys
import time
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

Version = tuple[int, int, int] | None
"""What tells a file from a later one of the same name. `None` stands for no file."""

_claimed: ContextVar[dict[Path, Version]] = ContextVar("claimed")
_PATIENCE_SECONDS = 2.0
_WORKSHOP = ".deniable-partial-"


def _version(path: Path) -> Version:
    try:
        found = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


class Output:
    """A file that is going to be written. Within `one_job`, its first `Output` marks the start."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name, self.target = os.fspath(path), Path(path).resolve()
        self._versions = _claimed.get({})
        self.existed = self._versions.setdefault(self.target, _version(self.target)) is not None

    def beside(self, word: str) -> Path:
        """An unused name in the same folder, with the same suffix."""
        return self.target.with_stem(f"{self.target.stem}.{word}-{secrets.token_hex(4)}")

    def put(self, draft: Path) -> None:
        """Give a finished file the name, or else keep it aside and raise `FileExistsError`."""
        with _locked(self.target.parent, _PATIENCE_SECONDS):
            if _version(self.target) in (None, self._versions[self.target]):
                draft.replace(self.target)
                self._versions[self.target] = _version(self.target)
                return
        kept = draft.replace(self.beside("kept"))
        raise FileExistsError(
            errno.EEXIST,
            "Something else wrote this file in the meantime, so it is left as it is. This output "
            f"is whole in {kept}. Give each run a file of its own",
            self.name,
        )


@contextmanager
def one_job() -> Generator[None]:
    """Work that names its files long before it writes them, as a command does."""
    token = _claimed.set({})
    try:
        yield
    finally:
        _claimed.reset(token)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Generator[Path]:
    """Give a path to write to, which takes the place of `path` only if the block succeeds.

    Its folder is the block's own, for any other files that it needs on the way.
    """
    output = Output(path)
    try:
        with _workshop(output.target) as folder:
            draft = folder / f"draft{output.target.suffix}"
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            output.put(draft)
    except OSError as error:
        if error.filename is None or _WORKSHOP in str(error.filename):
            error.filename = output.name
        raise


@contextmanager
def _workshop(target: Path) -> Generator[Path]:
    """A new folder beside `target`, locked while in use. One with no lock was left by a kill."""
    with ExitStack() as stack:
        with _locked(target.parent, _PATIENCE_SECONDS) as is_alone:
            number = 0
            while True:
                folder = target.with_name(f"{target.name}{_WORKSHOP}{number}")
                with _locked(folder) as is_abandoned:
                    if is_abandoned and is_alone:
                        shutil.rmtree(folder, ignore_errors=True)
                with suppress(FileExistsError):
                    folder.mkdir()
                    break
                number += 1
            stack.enter_context(_locked(folder))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@contextmanager
def _locked(folder: Path, patience_seconds: float = 0.0) -> Generator[bool]:
    """Whether the lock was had. Windows and some network disks have none, and work goes on."""
    with ExitStack() as stack:
        is_held, deadline = False, time.monotonic() + patience_seconds
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, handle)
                while not is_held:
                    try:
                        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        is_held = True
                    except BlockingIOError:
                        if time.monotonic() >= deadline:
                            break
                        time.sleep(0.002)
        yield is_held
