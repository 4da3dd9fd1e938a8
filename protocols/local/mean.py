"""The mean of a numeric column, and the means of several at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...actors import Analyst, Instance, Survey, datum, protocol, question
from ...mechanisms import (
    Array,
    BallMean,
    BoundedMean,
    Bounds,
    BoxMean,
    Coins,
    Estimate,
    ParameterError,
    positive,
    whole,
)
from ._columns import as_columns, as_matrix, column_names

_ANY_NUMBER = Bounds(-1e140, 1e140)


def bounds(*, low: float | None = None, high: float | None = None) -> Bounds:
    """
    Args:
        low: The least value. Smaller ones count as this.
        high: The greatest value. Larger ones count as this.
    """
    if low is None or high is None:
        raise ParameterError(
            "Give the least and the greatest value with --low and --high (low= and high= in "
            "Python). They are public: taking them from the data, with --categories-from-data "
            "(categories_from_data=True), reveals two people's values."
        )
    return Bounds(low, high)


def _skewed(coins: Coins, users: int, low: float, high: float) -> Array:
    return low + (high - low) * np.minimum(coins.uniform(users), coins.uniform(users))


def skewed_sample(
    coins: Coins, users: int = 10_000, *, low: float | None = None, high: float | None = None
) -> Instance:
    low = (0.0 if high is None or high > 0 else high - 100) if low is None else low
    span = Bounds(low, low + 100 if high is None else high)
    ends = {"low": span.low, "high": span.high}
    return Instance(_skewed(coins, users, **ends), parameters=ends)


def true_mean(unclipped: Array, row_weights: Array | None = None) -> float:
    return float(np.average(unclipped, weights=row_weights))


@protocol(
    model="noninteractive",
    domain=bounds,
    instance=skewed_sample,
    truth=true_mean,
    honours=("by", "weights", "level"),
)
async def mean(
    analyst: Analyst, *, epsilon: float = 1.0, low: float | None = None, high: float | None = None
) -> Estimate:
    """Estimate the mean of a numeric column, with one small integer from each user.

    Privacy: ε-locally private for any change to one user's number.
    Accuracy: unbiased for the mean of the clipped numbers. For n users the standard deviation
    is at most (high - low) / (2 tanh(ε/2) √n), and much less at large ε.
    Source: Duchi, Jordan and Wainwright 2018; Wang et al. 2019.

    Args:
        epsilon: Privacy loss for each user. Smaller hides more.
    """
    span = bounds(low=low, high=high)
    answers = await analyst.ask(analyst.users, datum, BoundedMean(epsilon, span.low, span.high))
    return Survey.of(analyst).by_group(lambda estimate: estimate(answers))


Ends = Sequence[float] | float | None


def _box(low: Ends, high: Ends, size: int | None = None) -> tuple[list[float], list[float]]:
    """A bound for each coordinate, where one number may stand for all."""
    lows, highs = (np.ravel(np.array(ends, object)).tolist() for ends in (low, high))
    size = size or max(len(lows), len(highs))
    if not size or not {len(lows), len(highs)} <= {1, size}:
        raise ParameterError(
            f"low and high must each be one number, or one for each of the {size} columns, "
            f"not {low!r} and {high!r}."
        )
    return lows * (size // len(lows)), highs * (size // len(highs))


def box_or_ball(
    *,
    low: Sequence[float] | None = None,
    high: Sequence[float] | None = None,
    radius: float | None = None,
) -> Bounds:
    """
    Args:
        low: The least value: one for all columns, or one for each, in their order.
        high: The greatest value, likewise. Values outside are clipped.
        radius: In place of low and high, the greatest Euclidean length. Longer rows are shortened.
    """
    if radius is not None and low is None and high is None:
        return _ANY_NUMBER
    if radius is not None or low is None or high is None:
        raise ParameterError(
            "Bound the rows either with --low and --high, each one number or one for each column, "
            "or with --radius (low=, high= or radius= in Python)."
        )
    spans = list(map(Bounds, *_box(low, high)))
    return Bounds(min(span.low for span in spans), max(span.high for span in spans))


def vector_sample(
    coins: Coins,
    users: int = 10_000,
    *,
    low: Sequence[float] | None = None,
    high: Sequence[float] | None = None,
    radius: float | None = None,
    dimensions: int | None = None,
) -> Instance:
    """
    Args:
        dimensions: How many columns sample data has.
    """
    listed = max(np.size(0 if ends is None else ends) for ends in (low, high))
    size = whole(
        "dimensions",
        (listed if listed > 1 else 4) if dimensions is None else dimensions,
        most=2**16,
    )
    if radius is None:
        ends = {"low": [0.0] if low is None else low, "high": [1.0] if high is None else high}
        lows, highs = _box(ends["low"], ends["high"], size)
    else:
        ends, reach = {}, positive("radius", radius) / size**0.5
        lows, highs = _box(-reach, reach, size)
    columns = (_skewed(coins, users, *span) for span in zip(lows, highs, strict=True))
    return Instance({f"x{j + 1}": held for j, held in enumerate(columns)}, parameters=ends)


def true_means(unclipped: Any, row_weights: Array | None = None) -> dict[Any, float]:
    means = np.average(as_matrix(unclipped).astype(float), axis=0, weights=row_weights)
    return dict(zip(as_columns(unclipped), means.tolist(), strict=True))


def cut_down(
    data: Any, *, low: Sequence[float] | None, high: Sequence[float] | None, radius: float | None
) -> list[str]:
    """The domain is the widest of the columns' bounds, so the runtime sees none of this."""
    columns = as_columns(data)
    if radius is not None:
        squares: Any = sum(np.square(column, dtype=float) for column in columns.values())
        long = np.count_nonzero(np.sqrt(squares) > radius * (1 + 1e-6))  # not by mere rounding
        said = (
            f"{long:,} of {len(squares):,} rows were longer than {radius:g} and were shortened, "
            "which pulls the means toward 0. Raise --radius (radius= in Python)."
        )
        return [said] if long else []
    return [
        f"{outside:,} of {len(column):,} values of {name!r} lay outside its own bounds, {least:g} "
        f"to {most:g}, and were clipped, which biases its mean: {below:,} below and "
        f"{outside - below:,} above. Widen --low and --high (low= and high= in Python)."
        for (name, column), least, most in zip(
            columns.items(), *_box(low, high, len(columns)), strict=True
        )
        if (
            outside := (below := np.count_nonzero(column < least)) + np.count_nonzero(column > most)
        )
    ]


@question(vectorized=True)
def row(data: Any) -> Array:
    return as_matrix(data)


@protocol(
    model="noninteractive",
    domain=box_or_ball,
    notices=cut_down,
    instance=vector_sample,
    truth=true_means,
    honours=("by", "weights", "level"),
)
async def vector_mean(
    analyst: Analyst,
    *,
    epsilon: float = 1.0,
    low: Sequence[float] | None = None,
    high: Sequence[float] | None = None,
    radius: float | None = None,
) -> dict[str, Estimate]:
    """Estimate the means of several numeric columns, with one report from each user.

    Within low and high, a user reports on a few columns, picked at random. Within a radius, a
    user reports one bit about a random direction.

    Privacy: ε-locally private for any change to one user's whole row.
    Accuracy: unbiased for the clipped rows. With d columns and ε below 4, each mean needs d
    times the users of a single one. Within a radius, each needs about 1.6 times.
    Source: Wang et al. 2019; Duchi, Jordan and Wainwright 2018.

    Args:
        epsilon: Privacy loss for each user. Smaller hides more.
    """
    box_or_ball(low=low, high=high, radius=radius)
    names, survey = column_names(analyst, "mean"), Survey.of(analyst)
    if radius is not None and {"weights", "level"} & {*survey.wanted}:
        raise ParameterError(
            "With --radius, vector-mean honours neither --weights nor --level. Bound the columns "
            "with --low and --high instead."
        )
    if radius is None:
        randomizer = BoxMean(epsilon, *map(tuple, _box(low, high, len(names))))
    else:
        randomizer = BallMean(epsilon, len(names), radius)
    answers = await analyst.ask(analyst.users, row, randomizer)
    return survey.by_group(lambda estimate: dict(zip(names, estimate(answers), strict=True)))
