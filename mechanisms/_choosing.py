"""Which frequency oracle to use, and how many users an estimate needs."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from ._base import Randomizer
from ._checks import ParameterError, is_number, positive
from ._domains import Categories
from ._estimates import Z95
from ._hashing import HadamardResponse, LocalHashing
from ._oracle import Oracle, Shares, as_categories
from ._response import RandomizedResponse
from ._subset import SubsetSelection
from ._unary import UnaryEncoding
from ._vectors import BallMean, BoxMean
from ._window import BoundedMean

OracleName = Literal["auto", "grr", "sue", "oue", "blh", "olh", "hadamard", "subset"]
_NEAR_BEST = 1.1


def _automatic(epsilon: float, categories: Categories) -> Oracle[Shares]:
    """The cheapest to run among those whose variance is near the least."""
    hashing, subset = LocalHashing(epsilon, categories), SubsetSelection(epsilon, categories)
    rivals: list[tuple[Oracle[Shares], Any]] = [
        (RandomizedResponse(epsilon, categories), 1),
        (hashing, hashing.cells),
    ]
    if subset.support_size > 1:  # a subset of one is randomized response
        rivals.append((subset, min(len(categories), subset.support_size**2)))
    least = min(oracle.variance() for oracle, _ in rivals)
    near = (rival for rival in rivals if rival[0].variance() <= _NEAR_BEST * least)
    return min(near, key=lambda rival: rival[1])[0]


_ORACLES: dict[str, Callable[[float, Categories], Oracle[Shares]]] = {
    "auto": _automatic,
    "grr": RandomizedResponse,
    "sue": partial(UnaryEncoding, symmetric=True),
    "oue": UnaryEncoding,
    "blh": partial(LocalHashing, cells=2),
    "olh": LocalHashing,
    "hadamard": HadamardResponse,
    "subset": SubsetSelection,
}


def frequency_oracle(
    epsilon: float, categories: Iterable[Any], oracle: OracleName = "auto"
) -> Oracle[Shares]:
    """The oracle of this name; with "auto", a cheap one within 10% of the least variance."""
    if oracle not in _ORACLES:
        raise ParameterError(f"oracle must be one of {', '.join(_ORACLES)}, not {oracle!r}.")
    return _ORACLES[oracle](epsilon, as_categories(categories))


def users_needed(
    randomizer: Randomizer[Any],
    margin: float,
    *,
    share: float | None = None,
    all_at_once: bool = False,
) -> int:
    """How many users bring an estimate within ±`margin` of the truth 95% of the time.

    It allows for the noise and for the users being a sample, on the worst data, by the normal
    approximation.

    Args:
        randomizer: A frequency oracle, `BoundedMean`, `BoxMean` or `BallMean`.
        margin: As a share for an oracle, and in the numbers' own unit for a mean.
        share: For an oracle, the share that is expected, in place of the worst.
        all_at_once: Every category or coordinate must be within the margin, not just any one.
    """
    margin = positive("margin", margin)
    if share is not None and not (
        isinstance(randomizer, Oracle) and is_number(share) and 0 <= share <= 1
    ):
        raise ParameterError(f"share is for oracles and must lie from 0 to 1, not {share!r}.")
    variance, estimates = _worst_variance(randomizer, share)
    z = -NormalDist().inv_cdf(0.025 / estimates) if all_at_once else Z95
    needed = variance * z * z / margin / margin
    if needed == math.inf:
        raise ParameterError(f"No number of users reaches a margin of {margin!r}.")
    return max(1, math.ceil(needed))


def _worst_variance(randomizer: Randomizer[Any], share: float | None) -> tuple[float, int]:
    """The variance of one user's score, and how many estimates there are."""
    if isinstance(randomizer, Oracle):
        chance, gap = randomizer.rates
        share = min(1.0, (0.5 - chance) / gap) if share is None else share
        share = max(0.0, share)
        size = 1 if randomizer.categories is None else len(randomizer.options)
        return randomizer.variance(share) + share * (1 - share), size
    if isinstance(randomizer, BoundedMean):  # at worst, half the users are at each bound
        radius = (randomizer.high - randomizer.low) / 2
        return float(randomizer.variance(randomizer.low)) + radius**2, 1
    if isinstance(randomizer, BoxMean):
        size, radius = len(randomizer.low), np.subtract(randomizer.high, randomizer.low).max() / 2
        each, _ = _worst_variance(randomizer.each, None)
        return float(each * radius**2) * size / randomizer.picks, size
    if isinstance(randomizer, BallMean):
        return randomizer.score_length**2 / randomizer.dimensions, randomizer.dimensions
    raise ParameterError(f"users_needed takes a frequency oracle or a mean, not {randomizer!r}.")
