"""Randomized response, binary and k-ary (Warner 1965, doi:10.1080/01621459.1965.10480775)."""

import math
from collections.abc import Iterable, Sequence
from decimal import Context, Decimal
from functools import lru_cache
from typing import Any, TypeVar, cast, overload

import attrs
import numpy as np

from ._base import Randomizer
from ._budgets import Cost
from ._checks import Array, ParameterError, check_epsilon
from ._domains import BITS, Categories
from ._estimates import Estimate, estimate_shares
from ._row_coins import RowCoins

E = TypeVar("E", covariant=True)
GRID = 2**64


@lru_cache(1024)
def lie_ticks(epsilon: float, options: int, grid: int = GRID) -> int:
    """The chance 1 / (e^ε + options - 1) of each false report, in units of 1/grid.

    It rounds up, to one tick at least, so the true loss is never above ε.
    """
    context = Context(prec=60)
    odds = context.exp(Decimal(-min(epsilon, 1000.0)))
    chance = context.divide(odds, context.fma(options - 1, odds, 1))
    ticks = math.floor(context.multiply(chance, grid)) + 1
    if ticks * options >= grid:
        raise ParameterError(f"epsilon is too small for reports to carry anything: {epsilon!r}.")
    return ticks


def encode_bits(answers: Sequence[Any] | Array) -> Array:
    """Yes/no answers, or vectors of them, as a boolean array."""
    try:
        bits = np.asarray(answers)
    except ValueError:
        bits = np.empty(0, object)  # ragged: the slow path says so
    if bits.dtype.kind == "b":
        return bits
    if bits.dtype.kind in "iu" and bits.size and bits.min() >= 0 and bits.max() <= 1:
        return bits.astype(bool)
    return BITS.encode(answers).view(bool)


@attrs.frozen(init=False, repr=False)
class RandomizedResponse(Randomizer[E]):
    """Report the truth e^ε times as often as any one other answer.

    Without `categories` the answers are yes and no, and the estimate is the share of yes.
    With them, the estimate maps each category to its share.
    """

    epsilon: float
    categories: Categories | None
    _ticks: int = attrs.field(init=False, eq=False)

    @overload
    def __init__(self: "RandomizedResponse[Estimate]", epsilon: float) -> None: ...
    @overload
    def __init__(
        self: "RandomizedResponse[dict[Any, Estimate]]", epsilon: float, categories: Iterable[Any]
    ) -> None: ...
    def __init__(self, epsilon: float, categories: Iterable[Any] | None = None) -> None:
        if categories is not None and not isinstance(categories, Categories):
            categories = Categories(categories)
        epsilon = check_epsilon(epsilon)
        object.__setattr__(self, "epsilon", epsilon)
        object.__setattr__(self, "categories", categories)
        object.__setattr__(self, "_ticks", lie_ticks(epsilon, len(categories or (0, 1))))

    def __repr__(self) -> str:
        among = f", {len(self.categories):,} categories" if self.categories else ""
        return f"RandomizedResponse(ε={self.epsilon:.6g}{among})"

    @property
    def options(self) -> Categories:
        return self.categories or BITS

    @property
    def flip_probability(self) -> float:
        """The chance that a report is not the truth, as rounded."""
        return (len(self.options) - 1) * self._ticks / GRID

    @property
    def report_bits(self) -> int:
        return (len(self.options) - 1).bit_length()

    def cost(self, delta: float) -> Cost:
        return Cost.pure(self.epsilon)

    def encode(self, answers: Sequence[Any] | Array) -> Array:
        return encode_bits(answers) if self.categories is None else self.categories.encode(answers)

    def accept(self, values: Sequence[Any] | Array) -> Array:
        return self.encode(values)

    def show(self, reports: Array) -> Array:
        return reports if self.categories is None else self.categories.decode(reports)

    def sample(self, codes: Array, coins: RowCoins) -> Array:
        words = coins.words(1)[:, 0]
        if self.categories is None:
            return codes ^ (words < self._ticks)
        # Each option owns `_ticks` words, and all the words left over tell the truth.
        drawn = words // np.uint64(self._ticks)
        return np.where(drawn < len(self.categories), drawn.astype(codes.dtype), codes)

    def log_likelihood(self, reports: Array, codes: Array) -> Array:
        loss = math.log1p((GRID - len(self.options) * self._ticks) / self._ticks)
        return loss * (reports[:, None] == codes)

    def estimate_from(self, reports: Array) -> E:
        size = len(self.options)
        rates = len(reports), self._ticks / GRID, (GRID - size * self._ticks) / GRID
        if self.categories is None:
            return cast(E, Estimate(*estimate_shares(int(np.count_nonzero(reports)), *rates)))
        columns = estimate_shares(np.bincount(reports, minlength=size), *rates)
        estimates = map(Estimate, *(column.tolist() for column in columns))
        return cast(E, dict(zip(self.categories, estimates, strict=True)))
