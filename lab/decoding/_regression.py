"""Logistic regression on a yes/no truth of which only a randomized answer was seen.

With g = logistic(xβ), a person says yes with chance m = g T[yes,yes] + (1-g) T[no,yes]. The fit
maximises that likelihood. Its errors are the sandwich kind, which stays right under weights and
with several rows for a person.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...actors import DataError
from ...mechanisms import Array

INTERCEPT = "(intercept)"
_LARGEST_LOG_ODDS = 30
_MOST_STEPS = 500
_NEGLIGIBLE = 1e-11


class Fit(NamedTuple):
    coefficients: Array
    errors: Array
    log_likelihood: float


class _Point(NamedTuple):
    """The likelihood at some coefficients. The arrays are by row, and by the log odds."""

    log_likelihood: float
    slope: Array
    expected: Array
    observed: Array


def fit(
    table: Array,
    said_yes: Array,
    terms: Mapping[str, Array],
    weights: Array,
    counts: Array,
    person: Array | None = None,
) -> Fit:
    """The intercept, and then a coefficient for each term.

    Row i stands for `counts[i]` people of weight `weights[i]`, or it is one of the rows of the
    person numbered `person[i]`. Those numbers run from 0 and leave no gap.
    """
    people = float(counts.sum()) if person is None else int(person.max()) + 1
    if people <= len(terms) + 1:
        raise DataError(
            f"A regression with {len(terms) + 1} coefficients needs more people than that, "
            f"but there are {people:,.0f}. Use fewer --covariates."
        )
    weights = weights / weights.max()
    if person is not None:
        weights = weights / np.bincount(person)[person]
    weights = weights * (people / (weights @ counts))
    mass = weights * counts
    x, unscale = _whitened(terms, mass / people)
    beta, point = _maximum(table, said_yes, x, mass)
    information = (x * point.expected) @ x.T
    if beta is None or np.abs(beta @ x).max() > _LARGEST_LOG_ODDS or _is_flat(information):
        low, high = sorted(table[:, 0])
        raise DataError(
            "The regression has no usable fit: its log odds pass ±30. Some group gives an answer "
            f"less or more often than the design allows ({low:.4g} to {high:.4g} of the time), "
            "or a covariate has an extreme value. Check the design, merge small categories, "
            "or use fewer --covariates. --by shows the share in each group."
        )
    pulls = x * (point.slope / np.sqrt(counts))
    if person is not None:
        pulls = np.array([np.bincount(person, pull) for pull in pulls])
    influence = np.linalg.solve(information, unscale.T).T
    variances = ((influence @ (pulls @ pulls.T)) * influence).sum(axis=1) * people / (people - 1)
    return Fit(unscale @ beta, np.sqrt(np.maximum(variances, 0)), point.log_likelihood)


def _whitened(terms: Mapping[str, Array], shares: Array) -> tuple[Array, Array]:
    """Uncorrelated terms of variance 1, and the matrix that turns their coefficients into ours.

    A year or an income would otherwise cost most of the digits, and hide collinearity.
    """
    x = np.ones((len(terms) + 1, len(shares)))
    unscale = np.eye(len(x))
    for place, (name, values) in enumerate(terms.items(), 1):
        least, most = float(values.min()), float(values.max())
        if least == most:
            raise DataError(
                f"The covariate {name} is the same for everybody, so it is collinear with the "
                "intercept. Take it out of --covariates."
            )
        centre, scale = float(values @ shares), most / 2 - least / 2
        x[place] = (values - centre) / scale
        unscale[[0, place], place] = -centre / scale, 1 / scale
    products = (x * shares) @ x.T
    for size, name in enumerate(terms, 2):
        spreads = np.sqrt(products.diagonal()[:size])
        if _is_flat(products[:size, :size] / np.outer(spreads, spreads)):
            raise DataError(
                f"The covariates are collinear: {name} follows from those before it. "
                "Take one of them out of --covariates."
            )
    rotation = np.linalg.inv(np.linalg.cholesky(products))
    return rotation @ x, unscale @ rotation.T


def _is_flat(matrix: Array) -> bool:
    values = np.linalg.eigvalsh(matrix)
    return not values[0] > _NEGLIGIBLE * abs(values[-1])


def _maximum(table: Array, said_yes: Array, x: Array, mass: Array) -> tuple[Array | None, _Point]:
    """Fisher scoring from 0, with steps halved while the likelihood falls. `None` if it has no top.

    It ends when the log odds stand still. The likelihood would also stand still on the way to
    infinity, and so pass off a runaway as a fit.
    """
    if_yes, if_no = np.where(said_yes, table[:, :1], table[:, 1:])
    else_yes, else_no = np.where(said_yes, table[:, 1:], table[:, :1])
    gap = if_yes - if_no

    def at(log_odds: Array) -> _Point:
        odds = np.exp(np.clip(log_odds, -300, 300))
        no = 1 / (1 + odds)
        yes = odds * no
        # Both are sums, since 1 - m would lose every digit where the design has a zero.
        given, other = if_yes * yes + if_no * no, else_yes * yes + else_no * no
        change = gap * yes * no
        ratio = change / given
        slope = mass * ratio
        return _Point(
            float(mass @ np.log(given)), slope, slope * change / other, slope * (ratio + yes - no)
        )

    beta, log_odds, moved = np.zeros(len(x)), np.zeros(len(mass)), np.inf
    point = at(log_odds)
    for _ in range(_MOST_STEPS):
        # Near the top, scoring can crawl or circle, where Newton's method takes two more steps.
        if moved > 0.1 or _is_flat(curvature := (x * point.observed) @ x.T):
            curvature = (x * point.expected) @ x.T
        if _is_flat(curvature):
            break
        step = np.linalg.solve(curvature, x @ point.slope)
        shift = step @ x
        if (moved := np.abs(shift).max()) < 1e-9:
            return beta + step, point
        floor = point.log_likelihood - 1e-13 * abs(point.log_likelihood)  # allows for rounding
        while (point := at(log_odds + shift)).log_likelihood < floor:
            step, shift = step / 2, shift / 2
        beta, log_odds = beta + step, log_odds + shift
        if np.abs(log_odds).max() > 10 * _LARGEST_LOG_ODDS:
            break
    return None, point
