"""The share of people who would say yes."""

import numpy as np

from ...actors import Analyst, Survey, datum, protocol
from ...mechanisms import Array, Coins, Estimate, RandomizedResponse, YesNo


def spellings(*, yes: str | None = None, no: str | None = None) -> YesNo:
    """
    Args:
        yes: How the data spells yes, if not as yes, y, true, 1 or the like.
        no: How the data spells no.
    """
    return YesNo(yes, no)


def sample_bits(coins: Coins, users: int = 10_000, *, rate: float = 0.3) -> Array:
    """
    Args:
        rate: The chance of a yes in sample data.
    """
    return coins.bernoulli(rate, users)


def true_share(data: Array, row_weights: Array | None = None) -> float:
    return float(np.average(data, weights=row_weights))


@protocol(
    model="noninteractive",
    domain=spellings,
    instance=sample_bits,
    truth=true_share,
    honours=("by", "weights", "level"),
)
async def share(analyst: Analyst, *, epsilon: float = 1.0) -> Estimate:
    """Estimate the share of yes in a yes/no column, by randomized response.

    Each user reports once, truthfully with probability e^ε / (1 + e^ε).

    Privacy: ε-locally private for any change to one user's answer, even against a dishonest
    analyst. Who took part is not hidden.
    Accuracy: unbiased; for n users the standard deviation is 1 / (2 sinh(ε/2) √n).
    Source: Warner 1965, doi:10.1080/01621459.1965.10480775.

    Args:
        epsilon: Privacy loss for each user. Smaller hides more.
    """
    answers = await analyst.ask(analyst.users, datum, RandomizedResponse(epsilon))
    return Survey.of(analyst).by_group(lambda estimate: estimate(answers))
