"""What people run: the command line, data files, sweeps and plots."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._survey_runs import run_survey
    from .sweeps import Row, Sweep, SweepError, sweep

__all__ = ["Row", "Sweep", "SweepError", "run_survey", "sweep"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without numpy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "._survey_runs" if name == "run_survey" else ".sweeps"
    return getattr(import_module(home, __name__), name)
