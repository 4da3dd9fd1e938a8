"""Lets a process that runs trial after trial use its memory again."""

import ctypes
import sys

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h
_KEPT_BYTES = 2**30


def keep_freed_memory() -> None:
    """Only for processes of our own, since it cannot be undone. It does nothing without glibc.

    glibc gives large arrays back to the system as they are freed, so the next trial faults every
    page in again. That can take longer than the trial's own work.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
