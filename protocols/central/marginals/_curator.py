"""The curator as every method sees it: its public facts, and what may be spent on it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast

import attrs
import numpy as np

from ....actors import Analyst, DataError, ModelError, question
from ....mechanisms import Array, Budget, NoisyCount, ParameterError, whole

Neighbours = Literal["replace", "add-remove"]
MAX_PEOPLE = 2**40  # weighted sums over this many stay exact in floats, and inside 64 bits
SIZE_SHARE = 0.025
COUNTS: Any = None  # as a default, tells type checkers that the runtime supplies `counts`
UNNAMED = "value"


def column(table: Any, name: str) -> Array:
    """One yes/no column of a table, of a 2-D array, or of data that is a single column."""
    if isinstance(table, np.ndarray):
        return matrix(table)[:, 0 if name == UNNAMED else int(name)]
    return table[name]


def matrix(table: Any) -> Array:
    """All columns, with a row for each person."""
    if isinstance(table, Mapping):
        return np.stack([*cast(Mapping[str, Array], table).values()]).T
    if table.ndim > 2 or table.dtype != bool:
        raise DataError("For marginals, all rows must be flat, of one length, and hold yes or no.")
    return table.reshape(len(table), -1)


def checked(counts: Array) -> Array:
    if counts.sum() > MAX_PEOPLE:
        raise ParameterError("The counts add up to more than 2⁴⁰ people, the most for marginals.")
    return counts


def reach(variance: float, is_pure: bool) -> float:
    """What Laplace noise, or else Gaussian noise, of this variance exceeds 1 time in 20."""
    return (math.log(20) / math.sqrt(2) if is_pure else 1.959963984540054) * math.sqrt(variance)


@question(vectorized=True)
def is_present(table: Any) -> Array:
    is_named = isinstance(table, Mapping)
    return np.ones(len(next(iter(cast(Any, table).values())) if is_named else table), bool)


def _l1(*, columns: list[str], replace: bool) -> int:
    return 2 if replace else 1


def _l2(*, columns: list[str], replace: bool) -> float:
    return math.sqrt(2) if replace else 1  # the float is just above the root


@question(sensitivity=_l1, l2_sensitivity=_l2)
def table_of(table: Any, *, counts: Array = COUNTS, columns: list[str], replace: bool) -> Array:
    """How many people are in each cell of these columns' table."""
    codes = sum(column(table, name).astype(np.int64) << at for at, name in enumerate(columns))
    cells = np.zeros(1 << len(columns), np.int64)
    np.add.at(cells, codes, checked(counts))
    return cells


@attrs.frozen
class Allowance:
    """Privacy to spend: ρ of zCDP, on Gaussian noise, or else a pure ε, on Laplace noise."""

    amount: float
    is_pure: bool

    @classmethod
    def of(cls, budget: Budget, entries: float = math.inf) -> "Allowance":
        """The kind that puts less noise on so many counts, each of which one person can move."""
        if not budget.delta or 4 * entries * budget.rho <= budget.epsilon**2:
            return cls(budget.epsilon, is_pure=True)
        return cls(budget.rho, is_pure=False)

    def part(self, share: float) -> "Allowance":
        return Allowance(self.amount * share, self.is_pure)

    @property
    def epsilon(self) -> float:
        """The largest pure ε that it pays for: ε costs ρ = ε²/2."""
        return self.amount if self.is_pure else math.sqrt(2 * self.amount)

    @property
    def noise(self) -> NoisyCount:
        return NoisyCount(self.amount) if self.is_pure else NoisyCount(rho=self.amount)

    def variance(self, l1: float, l2: float) -> float:
        """The variance of `noise` on each entry of a question with these sensitivities."""
        return self.part(1 / l1 if self.is_pure else 1 / l2**2).noise.variance


@attrs.frozen
class Survey:
    """The public facts of one job: queries about at most k of the curator's columns."""

    analyst: Analyst
    columns: Sequence[str]
    k: int
    budget: Budget
    is_size_public: bool

    @classmethod
    def of(cls, analyst: Analyst, k: int, epsilon: float, delta: float) -> "Survey":
        columns = analyst.columns or [UNNAMED]
        k = min(whole("k", k), len(columns))
        curator = analyst.curator
        try:
            is_size_public = curator.size >= 0
        except ModelError:
            is_size_public = False
        return cls(analyst, columns, k, Budget(epsilon, delta), is_size_public)

    @property
    def d(self) -> int:
        return len(self.columns)

    @property
    def rows_moved(self) -> int:
        """How many rows differ between neighbouring tables: one goes and one comes, or just one."""
        return 2 if self.is_size_public else 1

    async def size(self, allowance: Allowance, share: float = SIZE_SHARE) -> tuple[int, Allowance]:
        """The number of people, bought with `share` if it is private, and the allowance left."""
        curator = self.analyst.curator
        if self.is_size_public:
            return curator.size, allowance
        noisy: int = await self.analyst.ask(curator, is_present, allowance.part(share).noise)
        return max(1, noisy), allowance.part(1 - share)
