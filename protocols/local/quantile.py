"""A quantile of a numeric column, found adaptively."""

import numpy as np

from ...actors import Analyst, Instance, protocol, question
from ...mechanisms import Array, Bounds, Coins, RandomizedResponse


@question
def at_most(value: float, *, threshold: float) -> bool:
    return value <= threshold


def bounds(*, low: int, high: int) -> Bounds:
    return Bounds(low, high)


def uniform_sample(coins: Coins, users: int = 10_000, *, low: int = 0, high: int = 255) -> Instance:
    return Instance(low + coins.below(high - low + 1, users), parameters={"low": low, "high": high})


def true_quantile(data: Array, *, q: float) -> float:
    return np.quantile(data, q, method="inverted_cdf").item()


@protocol(model="sequential", domain=bounds, instance=uniform_sample, truth=true_quantile)
async def quantile(
    analyst: Analyst, *, low: int, high: int, epsilon: float = 1.0, q: float = 0.5
) -> int:
    """Find a quantile by binary search, with a fresh group of users for each step.

    Args:
        low: The least value. Smaller ones count as this.
        high: The greatest value. Larger ones count as this.
        epsilon: Privacy loss for each user. Smaller hides more.
        q: The share of users at or below the result; 0.5 is the median.
    """
    for group in analyst.users.split((high - low).bit_length()):
        middle = (low + high) // 2
        answers = await analyst.ask(group, at_most(threshold=middle), RandomizedResponse(epsilon))
        if answers.estimate().value >= q:
            high = middle
        else:
            low = min(middle + 1, high)
    return low
