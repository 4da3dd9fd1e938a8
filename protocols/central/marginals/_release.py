"""`release` and `raw`: measure every parity of at most k columns, once.

A table's cells are sums of the parities of its subsets, and narrow parities are shared by many
tables. So they get less noise: they are multiplied by a whole number before one noise is added.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from math import comb
from typing import Any

import attrs

from ....actors import question
from ....mechanisms import Array, Coins
from ._curator import COUNTS, SIZE_SHARE, Allowance, Survey, checked, matrix
from ._polynomials import krawtchouk
from ._smoothing import fit_mixture, fitted_width, smoothed
from ._subsets import by_level, count_sets, parity_sums

_LEAST_FACTOR = 512  # rounding the factors then moves no noise scale by more than 0.1%
_USELESS_VARIANCE = 0.05**2


def _moved(d: int, factors: Sequence[int], replace: bool, power: int) -> int:
    """The most that one person moves the weighted parities, as a sum of `power`-th powers."""
    levels = [*enumerate(factors, 1)]
    if not replace:
        return sum(factor**power * comb(d, j) for j, factor in levels)
    # Rows that differ in h columns differ, by 2, in each parity that holds an odd number of those.
    return max(
        sum((2 * factor) ** power * (comb(d, j) - krawtchouk(d, j, h)) // 2 for j, factor in levels)
        for h in range(1, d + 1)
    )


def _l1(*, d: int, factors: Sequence[int], replace: bool) -> float:
    return math.nextafter(_moved(d, factors, replace, 1), math.inf)


def _l2(*, d: int, factors: Sequence[int], replace: bool) -> float:
    return math.sqrt(_moved(d, factors, replace, 2)) * (1 + 2**-50)  # rounded up


@question(sensitivity=_l1, l2_sensitivity=_l2)
def parities(
    table: Any, *, counts: Array = COUNTS, d: int, factors: Sequence[int], replace: bool
) -> Array:
    """The sum over people of each parity of j ≥ 1 columns, times `factors[j - 1]`."""
    sums = parity_sums(matrix(table), checked(counts), len(factors))
    return (sums * by_level(d, [0, *factors]))[1:]


@attrs.frozen(slots=False, eq=False)
class Parities:
    """What was released. A transcript holds just this, and the models are fitted from it.

    Attributes:
        sums: The noisy answer to `parities`.
        variances: Of the measured mean of a parity of 0, 1, ... columns; the first is that of the
            size, relative to the size.
        key: The public coins of the fit, or `None` to leave the measurements as they are.
    """

    d: int
    size: int
    factors: list[int]
    sums: Array
    variances: list[float]
    is_pure: bool
    key: bytes | None

    @cached_property
    def measured(self) -> Array:
        """The unbiased mean of each parity, the empty one included."""
        means = by_level(self.d, [1.0, *(1 / factor / self.size for factor in self.factors)])
        means[1:] *= self.sums
        return means

    @cached_property
    def mixture(self) -> Array:
        coins = Coins(0) if self.key is None else Coins.from_key(self.key)
        return fit_mixture(self.measured, self.variances, self.d, coins)

    def moments(self, k: int) -> Array:
        if self.key is None:
            return self.measured
        return smoothed(self.measured, self.variances, self.mixture, k)


@attrs.frozen
class _Design:
    """How the allowance is divided among the size and the parities of up to k columns."""

    size_share: float
    factors: list[int]

    @classmethod
    def of(cls, d: int, k: int, is_pure: bool, is_fitted: bool) -> "_Design":
        # Precisions that give a cell the least variance: a j-set lies in C(d-j, k-j) tables.
        exponent = 2 / 3 if is_pure else 1 / 2
        precisions = [comb(d - j, k - j) ** exponent for j in range(k + 1)]
        if is_fitted and k > 2:
            precisions[k] /= 2  # the models predict the widest parities best
        costs = [comb(d, j) * (math.sqrt(p) if is_pure else p) for j, p in enumerate(precisions)]
        # The models average out the noise of many parities, but nothing helps with the size.
        share = max(costs[0] / math.fsum(costs), SIZE_SHARE if is_fitted else 0)
        factors = [round(_LEAST_FACTOR * math.sqrt(p / precisions[k])) for p in precisions[1:]]
        return cls(share, factors)

    def variances(self, survey: Survey, allowance: Allowance, size: int) -> list[float]:
        about: dict[str, Any] = {"d": survey.d, "replace": survey.is_size_public}
        noise = allowance.variance(*(norm(factors=self.factors, **about) for norm in (_l1, _l2)))
        return [noise / (factor * size) ** 2 for factor in self.factors]


async def release(survey: Survey, *, is_fitted: bool) -> Parities:
    analyst, d, k = survey.analyst, survey.d, survey.k
    whole = Allowance.of(survey.budget, count_sets(d, k))
    design = _Design.of(d, k, whole.is_pure, is_fitted)
    size, allowance = await survey.size(whole, design.size_share)
    size_variance = 0 if survey.is_size_public else whole.part(design.size_share).variance(1, 1)

    # Parities that are too many to fit and too noisy to use would only take from the others.
    while is_fitted and k > fitted_width(d, k):
        if design.variances(survey, allowance, size)[-1] < _USELESS_VARIANCE:
            break
        k -= 1
        design = _Design.of(d, k, whole.is_pure, is_fitted)

    asked = parities(d=d, factors=design.factors, replace=survey.is_size_public)
    sums = await analyst.ask(analyst.curator, asked, allowance.noise)
    variances = [size_variance / size**2, *design.variances(survey, allowance, size)]
    key = analyst.coins.bytes(16) if is_fitted else None
    return Parities(d, size, design.factors, sums, variances, whole.is_pure, key)
