"""Measure protocols' error over a grid of parameters, or find the users that they need."""

from ._grid import Spelled
from ._rows import Row, Sweep
from ._sweep import DEFAULT_MAX_USERS, DEFAULT_TRIALS, sweep
from ._workers import SweepError

__all__ = ["DEFAULT_MAX_USERS", "DEFAULT_TRIALS", "Row", "Spelled", "Sweep", "SweepError", "sweep"]
