"""Iterative Bayesian update: expectation-maximisation of the reports' likelihood.

It is post-processing, so it costs no privacy. Its shares are never negative, but they are
biased and come with no intervals. Sums avoid BLAS, so that a replay stops at the same step.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._answers import Answers
from ._base import NoAnswersError
from ._bits import tally
from ._checks import Array, ParameterError
from ._oracle import Oracle
from ._window import BoundedMean

Linear = Callable[[Array], Array]
_MOST_STEPS = 10_000
_MOST_CELLS = 2**25


def bayesian_update(answers: Answers[Any]) -> Array:
    """The shares under which a frequency oracle's reports are likeliest, in declared order.

    For `BoundedMean` they are the shares of its steps + 1 points, smoothed after each update
    as in the square-wave method (Li et al. 2020).
    """
    mechanism, reports = answers.mechanism, answers.reports
    if not len(reports):
        raise NoAnswersError("There are no answers to fit shares to, and at least 1 is needed.")
    if reports.ndim == 1 + mechanism.report_axes:
        if isinstance(mechanism, BoundedMean):
            return _fit_windows(mechanism, reports)
        if isinstance(mechanism, Oracle):
            return _fit_supports(mechanism, reports)
    raise ParameterError(
        f"bayesian_update takes single answers by a frequency oracle or BoundedMean, not {answers}."
    )


def check_update(oracle: Oracle[Any], reports: int) -> None:
    """Refuse a `bayesian_update` of so many reports if it would take too much time and memory."""
    size = len(oracle.options)
    kinds = min(reports, 2 ** min(oracle.report_bits, 64))
    if oracle.support_size != 1 and kinds * size > _MOST_CELLS:
        raise ParameterError(
            f"The Bayesian update would weigh {kinds:,} reports against {size:,} categories, past "
            f"its limit of {_MOST_CELLS:,} pairs. Use the grr oracle, or the projected shares, "
            "which are about as accurate."
        )


def _fit_supports(oracle: Oracle[Any], reports: Array) -> Array:
    size, base, gap = len(oracle.options), math.exp(-oracle.loss), -math.expm1(-oracle.loss)
    if oracle.support_size == 1:
        return _fit(oracle.count(reports), size, np.asarray, np.asarray, base, gap, 1e-7)
    check_update(oracle, len(reports))
    kinds, counts = np.unique(reports, axis=0, return_counts=True)
    support = oracle.supports(kinds, np.arange(size)).astype(float)
    return _fit(
        counts,
        size,
        lambda shares: np.einsum("rv,v->r", support, shares),
        lambda weights: np.einsum("rv,r->v", support, weights),
        base,
        gap,
        1e-7,
    )


def _fit_windows(mechanism: BoundedMean, reports: Array) -> Array:
    window = mechanism.window

    def window_sums(values: Array, margin: int = 0) -> Array:
        sums = np.concatenate([np.zeros(margin + 1), values, np.zeros(margin)]).cumsum()
        return sums[window:] - sums[:-window]

    return _fit(
        tally(reports, mechanism.outputs),
        mechanism.steps + 1,
        lambda shares: window_sums(shares, window - 1),
        window_sums,
        *mechanism.rates,
        tolerance=1e-3 / len(reports),
        smooth=_smoothed,
    )


def _smoothed(shares: Array) -> Array:
    padded = np.concatenate([shares[:1], shares, shares[-1:]])
    return padded[:-2] + 2 * shares + padded[2:]


def _fit(
    counts: Array,
    size: int,
    forward: Linear,
    backward: Linear,
    base: float,
    gap: float,
    tolerance: float,
    smooth: Linear = np.asarray,
) -> Array:
    """The chances of the reports are base + gap·forward(shares); `backward` is its transpose."""
    seen, shares, before = counts / counts.sum(), np.full(size, 1 / size), -math.inf
    for _ in range(_MOST_STEPS):
        chances = base + gap * forward(shares)
        likelihood = float((seen * np.log(chances)).sum())
        if abs(likelihood - before) < tolerance:
            break
        weights, before = seen / chances, likelihood
        shares = smooth(shares * (base * weights.sum() + gap * backward(weights)))
        shares /= shares.sum()
    return shares
