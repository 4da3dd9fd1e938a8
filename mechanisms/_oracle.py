"""What all frequency oracles share (Wang, Blocki, Li and Jha 2017).

A report *supports* some categories: its owner's with probability p, and any given other one
with probability q. It is e^ε times as likely under a category that it supports as under one
that it does not. So counting supporters is all that estimation takes.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, TypeVar, cast

import numpy as np

from ._base import NoAnswersError, Randomizer
from ._budgets import Cost
from ._checks import Array, ParameterError, whole
from ._domains import Categories
from ._estimates import LEVEL, Estimate, estimate_scores, estimate_shares

E = TypeVar("E", covariant=True)
Shares = dict[Any, Estimate]


def as_categories(values: Iterable[Any]) -> Categories:
    return values if isinstance(values, Categories) else Categories(values)


class Oracle(Randomizer[E]):
    """A randomizer for one of k categories, whose estimate maps each category to its share."""

    __slots__ = ()
    epsilon: float
    categories: Any

    @property
    def options(self) -> Categories:
        return self.categories

    @property
    @abstractmethod
    def rates(self) -> tuple[float, float]:
        """q and p - q, as rounded. The difference is kept, since it may be tiny."""

    @property
    @abstractmethod
    def loss(self) -> float:
        """The exact privacy loss of one report, after rounding."""

    @property
    def support_size(self) -> int | None:
        """How many categories a report supports, if that never varies."""
        return None

    @abstractmethod
    def supports(self, reports: Array, codes: Array) -> Array:
        """Whether each report (a row) supports each code (a column)."""

    @abstractmethod
    def count(self, reports: Array) -> Array:
        """The supporters of each category. The counts of several batches add up."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(ε={self.epsilon:.6g}, {len(self.options):,} categories)"

    def cost(self, delta: float) -> Cost:
        return Cost.pure(self.epsilon)

    def encode(self, answers: Sequence[Any] | Array) -> Array:
        return self.options.encode(answers)

    def log_likelihood(self, reports: Array, codes: Array) -> Array:
        return self.loss * self.supports(reports, codes)

    def variance(self, share: float | None = None) -> float:
        """n times the variance of a share's estimate; by default, its mean over the categories.

        It is the noise alone. Asking a sample of a population adds share·(1 - share).
        """
        share = 1 / len(self.options) if share is None else share
        q, gap = self.rates
        return (share * (q + gap) * max(0.0, 1 - gap - q) + (1 - share) * q * (1 - q)) / gap**2

    def estimate_from(self, reports: Array) -> E:
        return cast(E, self.estimate_counts(self.count(reports), len(reports)))

    def estimate_weighted(self, reports: Array, weights: Array | None, level: float) -> E:
        if weights is None:
            return cast(E, self.estimate_counts(self.count(reports), len(reports), level))
        q, gap = self.rates
        ends = -q / gap, (1 - q) / gap

        def share(code: int) -> Estimate:
            scores = np.where(self.supports(reports, np.array([code]))[:, 0], ends[1], ends[0])
            return estimate_scores(scores, *ends, two_valued=True, weights=weights, level=level)

        return cast(E, {category: share(code) for code, category in enumerate(self.options)})

    def estimate_counts(
        self, counts: Sequence[int] | Array, total: int, level: float = LEVEL
    ) -> Shares:
        """Every category's share, from the `count` of `total` reports."""
        if not whole("total", total, least=0):
            raise NoAnswersError("There are no reports to estimate from, and at least 1 is needed.")
        given, size = np.asarray(counts), len(self.options)
        if given.shape != (size,) or not ((given >= 0) & (given <= total)).all():
            raise ParameterError(f"counts must be {size:,} numbers from 0 to {total:,}: {given}.")
        columns = estimate_shares(given, total, *self.rates, level)
        lists = (repeat(None) if column is None else column.tolist() for column in columns)
        estimates = map(Estimate, *lists, repeat(level))
        return dict(zip(self.options, estimates, strict=True))
