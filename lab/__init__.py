"""What people run: the command line, data files, sweeps and plots."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .sweeps import Row, Sweep, SweepError, sweep

__all__ = ["Row", "Sweep", "SweepError", "sweep"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without numpy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import sweeps

    return getattr(sweeps, name)
