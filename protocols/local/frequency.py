"""The share of people in each category."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from ...actors import Analyst, Coded, Instance, datum, protocol
from ...mechanisms import (
    Array,
    Categories,
    Coins,
    Estimate,
    OracleName,
    ParameterError,
    bayesian_update,
    check_update,
    frequency_oracle,
)
from ._showing import plot_shares, share_table


def declared(*, categories: Sequence[Any] | None = None) -> Categories:
    """
    Args:
        categories: Every value that a user may hold.
    """
    if categories is None:
        raise ParameterError(
            "Name the categories with --categories a,b,c (categories= in Python). They are public: "
            "taking them from the data, with --categories-from-data (categories_from_data=True), "
            "reveals every value that somebody holds."
        )
    return Categories(categories)


def zipf_column(coins: Coins, users: int, labels: Sequence[Any]) -> Coded:
    """Sample data in which the r-th label has the weight 1/r."""
    weights = np.cumsum(1 / np.arange(1, len(labels) + 1))
    return Coded(labels, np.digitize(coins.uniform(users), weights[:-1] / float(weights[-1])))


def zipf_sample(
    coins: Coins, users: int = 10_000, *, categories: Sequence[Any] | None = None
) -> Instance:
    labels = Categories(range(16) if categories is None else categories).values
    return Instance(zipf_column(coins, users, labels), parameters={"categories": labels})


def true_shares(data: Array, *, categories: Sequence[Any]) -> dict[Any, float]:
    labels = Categories(categories)
    counts = Counter[Any](labels.encode(data.tolist() if data.ndim == 1 else _rows(data)).tolist())
    return {category: counts[code] / len(data) for code, category in enumerate(labels)}


def _rows(matrix: Array) -> list[tuple[Any, ...]]:
    return list(map(tuple, matrix.tolist()))


def unknown_shares(categories: Categories) -> dict[Any, Estimate]:
    """What can be said for a group whose answers were all lost."""
    return dict.fromkeys(categories, Estimate(1 / len(categories), 0.0, 1.0))


@attrs.frozen(eq=False)
class FittedShares(Mapping[Any, Estimate]):
    """It maps each category to its unbiased estimate, and keeps the Bayesian update beside it."""

    unbiased: dict[Any, Estimate]
    bayesian: dict[Any, float]

    def __getitem__(self, category: Any) -> Estimate:
        return self.unbiased[category]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.unbiased)

    def __len__(self) -> int:
        return len(self.unbiased)

    def __str__(self) -> str:
        return "Unbiased shares with 95% intervals, then projected, then by Bayesian update:"

    def table(self) -> dict[str, list[Any]]:
        return share_table(self.unbiased) | {"bayesian": list(self.bayesian.values())}

    def plot(self, axes: Any, truth: Any) -> None:
        plot_shares(axes, self.unbiased, truth, {"Bayesian update": self.bayesian})


@protocol(model="noninteractive", domain=declared, instance=zipf_sample, truth=true_shares)
async def frequency(
    analyst: Analyst,
    *,
    epsilon: float = 1.0,
    categories: Sequence[Any] | None = None,
    oracle: OracleName = "auto",
    bayesian: bool = False,
) -> Mapping[Any, Estimate]:
    """Estimate the share of each category, with one report from each user.

    Privacy: ε-locally private for any change to one user's category.
    Accuracy: unbiased. With the automatic oracle and n users, a rare category's standard
    deviation is at most about 1 / (sinh(ε/2) √n), however many categories there are.
    Source: Wang, Blocki, Li and Jha 2017; Ye and Barg 2018; Acharya, Sun and Zhang 2019.

    Args:
        epsilon: Privacy loss for each user. Smaller hides more.
        oracle: Randomized response (grr), symmetric or optimised unary encoding (sue, oue),
            binary or optimised local hashing (blh, olh), Hadamard response, or subset selection.
            auto picks a fast one within 10% of the least variance.
        bayesian: Also fit the shares by iterative Bayesian update.
    """
    randomizer = frequency_oracle(epsilon, declared(categories=categories), oracle)
    randomizer.check_room(len(analyst.users))
    if bayesian:
        check_update(randomizer, len(analyst.users))
    answers = await analyst.ask(analyst.users, datum, randomizer)
    shares = answers.estimate()
    if not bayesian:
        return shares
    return FittedShares(shares, dict(zip(shares, bayesian_update(answers).tolist(), strict=True)))
