"""The share of people in each category."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...actors import Analyst, Coded, Instance, datum, protocol
from ...mechanisms import Array, Categories, Coins, Estimate, ParameterError, RandomizedResponse


def declared(*, categories: Sequence[Any] | None = None) -> Categories:
    if categories is None:
        raise ParameterError(
            "Name the categories with --categories a,b,c (categories= in Python). They are public: "
            "taking them from the data, with --categories-from-data (categories_from_data=True), "
            "reveals every value that somebody holds."
        )
    return Categories(categories)


def zipf_sample(
    coins: Coins, users: int = 10_000, *, categories: Sequence[Any] | None = None
) -> Instance:
    labels = Categories(range(16) if categories is None else categories).values
    weights = np.cumsum(1 / np.arange(1, len(labels) + 1))
    codes: Array = np.digitize(coins.uniform(users), weights[:-1] / float(weights[-1]))
    return Instance(Coded(labels, codes), parameters={"categories": labels})


def true_shares(data: Array, *, categories: Sequence[Any]) -> dict[Any, float]:
    counts = Counter[Any](data.tolist())
    return {category: counts[category] / len(data) for category in Categories(categories)}


@protocol(model="noninteractive", domain=declared, instance=zipf_sample, truth=true_shares)
async def frequency(
    analyst: Analyst, *, epsilon: float = 1.0, categories: Sequence[Any] | None = None
) -> dict[Any, Estimate]:
    """Estimate the share of each category, by k-ary randomized response.

    Privacy: ε-locally private for any change to one user's category.
    Accuracy: unbiased; a rare category has variance (e^ε + k - 2) / (n (e^ε - 1)²).

    Args:
        epsilon: Privacy loss for each user. Smaller hides more.
        categories: Every value that a user may hold.
    """
    response = RandomizedResponse(epsilon, declared(categories=categories))
    return (await analyst.ask(analyst.users, datum, response)).estimate()
