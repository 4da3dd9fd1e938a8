"""Unbiased estimates with 95% intervals.

An interval allows for the noise and for who happened to be asked, so it covers the value in
the whole population when those who answered are a random part of it.
"""

import math
from typing import Any

import attrs
import numpy as np

from ._checks import Array

Z95 = 1.959963984540054


@attrs.frozen
class Estimate:
    """An unbiased `value` inside its 95% interval. Being unbiased, a share may leave [0, 1]."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.4g} (95% interval {self.low:.4g} to {self.high:.4g})"


def estimate_shares(supporters: Any, total: int, chance: float, gap: float) -> tuple[Any, Any, Any]:
    """(value, low, high) for a count, or an array of counts, of reports that support an item.

    A report supports an item with probability `chance`, and `gap` more if its owner holds it.
    The interval is Wilson's with continuity correction (Newcombe 1998, method 4); without the
    correction it covers as little as 84% for rare items at large ε.
    """
    low = _wilson_low(supporters, total)
    high = 1 - _wilson_low(total - supporters, total)
    return (supporters / total - chance) / gap, (low - chance) / gap, (high - chance) / gap


def _wilson_low(hits: Any, total: int) -> Any:
    less = (hits - 0.5) * (hits > 0)
    spread = Z95 * (less * (1 - less / total) + Z95**2 / 4) ** 0.5
    return (hits > 0) * (less + Z95**2 / 2 - spread) / (total + Z95**2)


def estimate_mean(scores: Array, counts: Array) -> Estimate:
    """The mean, where `counts[j]` reports each give the unbiased estimate `scores[j]`.

    `scores` must list every possible score. Their span pads the sample variance, which keeps
    the interval honest for one report, and when a rare score has not been seen.
    """
    total, least, most = int(counts.sum()), float(scores.min()), float(scores.max())
    mean = math.fsum(scores * counts) / total
    squares = math.fsum(np.square(scores - mean) * counts)
    half = Z95 * math.sqrt(squares + (Z95 * (most - least)) ** 2) / total
    return Estimate(mean, min(mean, max(least, mean - half)), max(mean, min(most, mean + half)))
