"""What people run: the command line, data files, decoding, sweeps and plots."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .decoding import Decoded, Design, Regression, decode
    from .sweeps import Row, Sweep, SweepError, sweep

__all__ = ["Decoded", "Design", "Regression", "Row", "Sweep", "SweepError", "decode", "sweep"]
_DECODING = ("Decoded", "Design", "Regression", "decode")


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without numpy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = ".decoding" if name in _DECODING else ".sweeps"
    return getattr(importlib.import_module(home, __name__), name)
