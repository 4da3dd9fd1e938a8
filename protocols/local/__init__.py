"""Protocols in which each user holds one row and trusts nobody."""

from .frequency import frequency
from .quantile import quantile
from .share import share

__all__ = ["frequency", "quantile", "share"]
