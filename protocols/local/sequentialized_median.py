"""A fully interactive median, and the same script compiled to ask each user once."""

import math

import numpy as np

from ...actors import Analyst, protocol, question
from ...mechanisms import Array, Categories, Coins, ParameterError, RandomizedResponse, whole
from ..reductions import OutOfUsersError, Unfinished, sequentialize, sequentialized_users

_MOST_SIZE = 1024


@question
def is_below(value: int, *, cut: int) -> bool:
    return value < cut


def _steps(size: int) -> int:
    return (whole("size", size, least=2, most=_MOST_SIZE) - 1).bit_length()


def values(*, size: int) -> Categories:
    _steps(size)
    return Categories(range(size))


def peaked_sample(coins: Coins, users: int = 50_000, *, size: int) -> Array:
    """Values around a random peak, drawn independently."""
    peak = coins.below(len(values(size=size)))
    return np.clip(np.rint(peak + coins.normal(users) * size / 8), 0, size - 1).astype(np.int64)


def true_median(data: Array) -> int:
    return int(np.quantile(data, 0.5, method="inverted_cdf"))


def rank_error(result: int | Unfinished, data: Array) -> float:
    """How far 1/2 is from the shares of the users below the result and up to it."""
    if isinstance(result, Unfinished):
        return 0.5
    return max(0.0, float((data < result).mean()) - 0.5, 0.5 - float((data <= result).mean()))


@protocol(model="full", domain=values, instance=peaked_sample, truth=true_median, error=rank_error)
async def full_median(analyst: Analyst, *, epsilon: float = 1.0, size: int = 16) -> int:
    """Find the median of 0..size-1 by binary search, asking every user at every step.

    It is the input of `sequentialized_median`. For real work `quantile` is more accurate.

    Privacy: ε-locally private; each of the log₂(size) questions costs an equal part.
    Accuracy: the result's rank is off by about log₂(size) / (ε √n).

    Args:
        epsilon: Privacy loss for each user, over the whole run. Smaller hides more.
        size: The number of values, which run from 0.
    """
    response, median = RandomizedResponse(epsilon / _steps(size)), 0
    for bit in reversed(range(_steps(size))):
        cut = median + (1 << bit)
        if cut < size:
            answers = await analyst.ask(analyst.users, is_below(cut=cut), response)
            median = cut if 2 * np.count_nonzero(answers.values) < len(answers) else median
    return median


@protocol(
    model="sequential",
    domain=values,
    notes="The result has the law of full-median's only if the rows are drawn independently.",
    instance=peaked_sample,
    truth=true_median,
    error=rank_error,
)
async def sequentialized_median(
    analyst: Analyst, *, epsilon: float = 1.0, size: int = 16, virtual_users: int | None = None
) -> int | Unfinished:
    """Run `full_median` on virtual users, so that each real user is asked only once.

    It shows the compiler from fully interactive protocols to sequential ones. For real work
    `quantile` is more accurate.

    Privacy: ε-locally private. The compiler may triple the loss, so the search runs at ε/3.
    Accuracy: that of `full_median` at ε/3 on the virtual users, who are about a third as many.
    Source: Joseph, Mao, Neel and Roth, "The Role of Interactivity in Local Differential Privacy",
    FOCS 2019.

    Args:
        epsilon: The most privacy loss for any real user. Smaller hides more.
        size: The number of values, which run from 0.
        virtual_users: How many users the search sees. By default, as many as the real ones can
            safely stand for.
    """
    inner, steps, real = epsilon / 3, _steps(size), len(analyst.users)
    if virtual_users is None:
        cost = sequentialized_users([inner / steps] * steps, epsilon=inner)
        cost /= 1 - analyst.network.dropout
        # The users taken have a variance of at most 2 cost² for each virtual one; allow 4 sd.
        virtual_users = int((math.sqrt(8 + real / cost) - math.sqrt(8)) ** 2)
        if not virtual_users:
            raise ParameterError(
                f"One virtual user needs {math.ceil(cost * (1 + math.sqrt(32))):,} real ones to "
                f"be safe, but there are only {real:,}. The need grows with epsilon."
            )
    compiled = sequentialize(analyst, users=virtual_users, epsilon=inner, domain=range(size))
    try:
        return await full_median(epsilon=inner, size=size)(compiled)
    except OutOfUsersError:
        return Unfinished(real)
