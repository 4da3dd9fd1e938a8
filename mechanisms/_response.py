"""Randomized response, binary and k-ary (Warner 1965, doi:10.1080/01621459.1965.10480775)."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeVar, cast, overload

import attrs
import numpy as np

from ._bits import tally
from ._checks import Array, check_epsilon
from ._domains import BITS, Categories
from ._estimates import Estimate, estimate_shares
from ._mixing import Mixer, stack_as
from ._oracle import Oracle, as_categories
from ._row_coins import RowCoins
from ._ticks import GRID, lie_ticks, log_ratio, respond

E = TypeVar("E", covariant=True)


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
class RandomizedResponse(Oracle[E]):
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
        categories = None if categories is None else as_categories(categories)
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

    @property
    def rates(self) -> tuple[float, float]:
        return self._ticks / GRID, (GRID - len(self.options) * self._ticks) / GRID

    @property
    def loss(self) -> float:
        return log_ratio(GRID - (len(self.options) - 1) * self._ticks, self._ticks)

    @property
    def support_size(self) -> int:
        return 1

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
        return respond(codes, words, self._ticks, len(self.categories))

    def mixer(self) -> Mixer:
        ticks, options, lies = self._ticks, self.options, self._ticks * len(self.options)

        def flip(bit: int, word: int) -> int:
            return bit ^ (word < ticks)

        def replace(code: int, word: int) -> int:
            return word // ticks if word < lies else code

        if self.categories is None:
            return Mixer(options.coder, 1, flip, stack_as(bool))
        return Mixer(options.coder, 1, replace, stack_as(options.dtype))

    def supports(self, reports: Array, codes: Array) -> Array:
        return reports[:, None] == codes

    def count(self, reports: Array) -> Array:
        return tally(reports, len(self.options))

    def estimate_from(self, reports: Array) -> E:
        if self.categories is not None:
            return super().estimate_from(reports)
        return cast(E, _share(int(np.count_nonzero(reports)), len(reports), self._ticks))

    def estimate_weighted(self, reports: Array, weights: Array | None, level: float) -> E:
        shares: Any = super().estimate_weighted(reports, weights, level)
        return shares[True] if self.categories is None else shares


@lru_cache(1024)  # a bandit estimates from one answer, round after round
def _share(yes: int, total: int, ticks: int) -> Estimate:
    return Estimate(*estimate_shares(yes, total, ticks / GRID, (GRID - 2 * ticks) / GRID))
