"""Takes the noise out of measured parities, by fitting models to them. It sees released values.

Real tables are far more regular than noise, so a model that fits the measurements roughly is
closer to the truth than they are. Where the measurements are sharper than the model, they win.
"""

import math
from math import comb

import numpy as np

from ....mechanisms import Array, Coins
from ._mixture import Evidence, fit, mixture_moments, scattered
from ._subsets import (
    by_level,
    count_sets,
    level,
    places_within,
    sets_of,
    signs,
)

_MAX_EVIDENCE = 1_100_000  # three-way parities of 128 columns
_FITS, _COMPONENTS = 4, 80
_MAX_JOINT_COLUMNS, _MAX_JOINT_TERMS = 16, 800
_TYPICAL_TERMS = (3.0, 0.3, 0.05, 0.02)  # the size of a log-linear term of 1, 2, 3 or more columns
_RESOLUTIONS = (1.0, 0.025, 0.001)  # the noise below which the models follow it, by k
_SHARPEST = 1e-12  # no model fits closer than this variance


def fitted_width(d: int, k: int) -> int:
    """The widest parities that a mixture can be fitted to in seconds."""
    return max(j for j in range(1, k + 1) if j == 1 or d * count_sets(d, j - 1) <= _MAX_EVIDENCE)


def fit_mixture(measured: Array, variances: list[float], d: int, coins: Coins) -> Array:
    """The mean of each column's χ in each component. Several fits are pooled, as each is erratic.

    `variances[j]` is that of the measured parities of j columns.
    """
    width = fitted_width(d, len(variances) - 1)
    evidence = _evidence(measured, variances[: width + 1], d)
    centre = np.arctanh(np.clip(measured[level(d, 1)], -0.98, 0.98))[:, None]
    starts = [centre + 0.7 * scattered(coins, d, _COMPONENTS) for _ in range(_FITS)]
    bonus = min(120, 440 / math.sqrt(d))
    fits = [fit(at, evidence, steps=150, rate=0.2, bonus=bonus, portable=False) for at in starts]
    return np.tanh(np.hstack(fits).astype(float))


def _evidence(measured: Array, variances: list[float], d: int) -> Evidence:
    width = len(variances) - 1
    rests = np.full((count_sets(d, width - 1), max(1, width - 1)), d)
    means, precisions = np.zeros((2, d, len(rests)))
    for j in range(1, width + 1):
        rests[level(d, j - 1), : j - 1] = sets_of(d, j - 1)
        sets = sets_of(d, j)
        places = places_within(sets, d)
        for at in range(j):
            entries = sets[:, at], places[:, -1 - (1 << at)]
            means[entries] = measured[level(d, j)]
            precisions[entries] = 1 / max(variances[j], _SHARPEST)
    return Evidence(rests, means, precisions)


def smoothed(measured: Array, variances: list[float], mixture: Array, k: int) -> Array:
    """The best guess at the mean of each parity of up to k columns, measured or not."""
    d = len(mixture)
    moments = mixture_moments(mixture, k)
    if d <= _MAX_JOINT_COLUMNS and len(moments) == len(measured) <= _MAX_JOINT_TERMS:
        moments = (moments + _log_linear(measured, variances, d)) / 2
    # James and Stein: keep as much of the misfit as noise does not explain. But the models follow
    # sharp measurements, noise and all, and then little of the misfit is noise.
    resolution = _RESOLUTIONS[min(len(variances) - 1, len(_RESOLUTIONS)) - 1]
    unfollowed = variances[-1] / (variances[-1] + resolution**2)
    for j in range(1, len(variances)):
        misfit = measured[level(d, j)] - moments[level(d, j)]
        spread, noise = float(np.mean(misfit**2)), unfollowed * variances[j]
        if spread > noise:
            moments[level(d, j)] += (1 - noise / spread) * misfit
    return moments


def _log_linear(measured: Array, variances: list[float], d: int) -> Array:
    """The parities of p(x) ∝ exp Σ θ_T χ_T(x), fitted by Gauss-Newton with a normal prior on θ."""
    widths = range(1, len(variances))
    masks = np.concatenate([(1 << sets_of(d, j)).sum(axis=1) for j in widths])
    sizes = [_TYPICAL_TERMS[min(j, len(_TYPICAL_TERMS)) - 1] for j in widths]
    prior = np.repeat(sizes, [comb(d, j) for j in widths]) ** -2.0
    precisions, wanted = 1 / np.maximum(by_level(d, variances)[1:], _SHARPEST), measured[1:]
    left, right = signs(d // 2), signs(d - d // 2)

    def all_moments(theta: Array) -> Array:
        terms = np.zeros((len(left), len(right)))
        terms.flat[masks] = theta
        logs = left @ terms @ right
        sums = (left @ np.exp(np.maximum(logs - logs.max(), -200)) @ right).ravel()
        return sums / sums[0]

    def loss(theta: Array, moments: Array, weights: Array) -> float:
        return float(weights @ (moments[masks] - wanted) ** 2 + prior @ theta**2)

    theta = np.zeros(len(masks))
    theta[:d] = np.arctanh(np.clip(wanted[:d], -0.95, 0.95))
    moments, products = all_moments(theta), masks[:, None] ^ masks
    for trust in np.minimum(1, np.geomspace(min(1, 100 / precisions.max()), 16, 12)):
        weights, fitted = trust * precisions, moments[masks]
        slopes: Array = (moments[products] - np.outer(fitted, fitted)) * np.sqrt(weights)
        gradient: Array = slopes @ (np.sqrt(weights) * (fitted - wanted)) + prior * theta
        step: Array = np.linalg.solve(slopes @ slopes.T + np.diag(prior), gradient)
        for trial in (theta - step / 2**halvings for halvings in range(12)):
            found = all_moments(trial)
            if loss(trial, found, weights) < loss(theta, moments, weights):
                theta, moments = trial, found
                break
    return np.concatenate([[1.0], moments[masks]])
