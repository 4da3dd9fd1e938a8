"""`ctuw`: multiplicative weights over the signed monomials of a polynomial for OR.

Every table's disjunctions are within α/4 of some polynomial of low degree and weight W, so a
learner that only tracks its coefficients makes few mistakes.

Source: Chandrasekaran, Thaler, Ullman and Wan, arXiv:1304.3754. The constants are derived here.
"""

import math
from fractions import Fraction

import attrs
import numpy as np

from ....mechanisms import Array, Budget, ParameterError, positive, whole
from ._certificates import optimal_weight
from ._curator import Allowance
from ._methods import DEFAULT_ALPHA
from ._polynomials import checked_error
from ._queries import Cell
from ._subsets import count_sets, level, sets_of

GATE_SHARE = 0.8  # of each update's allowance; the rest pays for its measurement
_USUAL_MONOMIALS, _MAX_ENTRIES = 1 << 16, 1 << 27


def checked_alpha(alpha: float) -> Fraction:
    if positive("alpha", alpha) >= 1:
        raise ParameterError(f"alpha is an error in a share, so it must be below 1, not {alpha!r}.")
    return checked_error(alpha)


@attrs.frozen
class Guarantee:
    """What the analysis of `ctuw` promises for d columns.

    Attributes:
        alpha: The error that no answer exceeds.
        weight: W, the least weight of a polynomial of this degree within α/4 of OR.
        experts: N, the number of signed monomials.
        updates: The most mistakes that the learner can make: 32 W² ln N / α².
    """

    d: int
    alpha: float
    degree: int
    weight: float
    experts: int
    updates: int

    @classmethod
    def of(
        cls, d: int, k: int, alpha: float = DEFAULT_ALPHA, degree: int | None = None
    ) -> "Guarantee":
        """By default the degree is the highest that has at most 2¹⁶ monomials, and at least k."""
        if degree is None:
            fitting = (t for t in range(min(d, 16) + 1) if count_sets(d, t) <= _USUAL_MONOMIALS)
            degree = max(k, *fitting)
        degree = min(whole("degree", degree), d)
        weight = float(optimal_weight(d, k, degree, checked_alpha(alpha) / 4).weight)
        if weight == math.inf:
            raise ParameterError(
                f"No polynomial of degree {degree} is within alpha / 4 = {alpha / 4:g} of OR on "
                f"{k} columns. Raise the degree; {k} always works."
            )
        experts = 2 * count_sets(d, degree)
        updates = math.floor(32 * weight**2 * math.log(experts) / alpha**2) + 1
        return cls(d, alpha, degree, weight, experts, updates)

    def rows_needed(self, queries: int, epsilon: float, delta: float, beta: float = 0.01) -> int:
        """With so many rows, all answers are within α except with probability `beta`."""
        gate = Allowance.of(Budget(epsilon, delta)).part(GATE_SHARE / self.updates).epsilon
        noise = 4 * math.log(6 * queries / beta) + 2 * math.log(
            6 * min(self.updates, queries) / beta
        )
        return math.ceil(4 / self.alpha * (noise / gate + 1.5))


class MonomialWeights:
    """The learner: p(s) = W Σ sinh(θ_T) χ_T(s) / Σ cosh(θ_T), over the T of low degree.

    It learns disjunctions. Any other cell is a disjunction of columns and their complements, so
    a guarantee for twice the `columns` serves every marginal.
    """

    def __init__(self, guarantee: Guarantee, columns: int, rate: float | None = None) -> None:
        d, monomials = guarantee.d, guarantee.experts // 2
        if d * monomials > _MAX_ENTRIES:
            raise ParameterError(
                f"ctuw keeps a weight for each of the {monomials:,} monomials of degree "
                f"{guarantee.degree} in {d} variables, and its limit is {_MAX_ENTRIES // d:,}. "
                "Use a lower degree or k, fewer columns, or the method online."
            )
        self._columns, self._weight = columns, guarantee.weight
        self._rate = guarantee.alpha / 4 / self._weight if rate is None else positive("rate", rate)
        self._signs = np.ones((d, monomials), np.int8)
        for j in range(1, guarantee.degree + 1):
            sets = sets_of(d, j)
            self._signs[:, level(d, j)][sets, np.arange(len(sets))[:, None]] = -1
        self._votes, self._coefficients = np.zeros(monomials, np.int64), np.zeros(monomials)

    def _parities(self, cell: Cell) -> Array:
        variables = [column + value * self._columns for column, value in zip(*cell, strict=True)]
        if max(variables) >= len(self._signs):
            raise ParameterError(
                "This session of ctuw was opened for disjunctions only. For other queries, leave "
                "out disjunctions_only=True."
            )
        return np.multiply.reduce(self._signs[variables], dtype=np.int8)

    def predict(self, cell: Cell) -> float:
        return 1 - float(self._coefficients @ self._parities(cell).astype(float))

    def correct(self, cell: Cell, share: float) -> None:
        direction = 1 if share < self.predict(cell) else -1  # a smaller cell is a larger OR
        self._votes += direction * self._parities(cell)
        # θ is a whole number of steps, so few distinct exponentials are needed.
        most = int(max(self._votes.max(), -self._votes.min()))
        plus = np.exp(self._rate * np.arange(-2 * most, 1))
        places = self._votes + most
        total = np.bincount(places, minlength=len(plus)) @ (plus + plus[::-1])
        self._coefficients = (self._weight / total * (plus - plus[::-1])).take(places)
