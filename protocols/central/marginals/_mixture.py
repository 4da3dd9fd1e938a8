"""A mixture of product distributions, fitted to noisy means of parities.

Component c makes the columns independent, and gives χ_i the mean tanh(θ_ic). So nothing of size
2^d is ever built. The fit is Adam on χ²/2 less a bonus for entropy, and it is chaotic: a change in
a last bit grows. A `portable` fit uses only operations that IEEE 754 defines to the last bit, and
so takes the same path on every machine.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....mechanisms import Array, Coins
from ._subsets import product_sums

_DECAY = 0.9  # for both of Adam's averages: the usual 0.999 stalls on correlated columns


class Evidence(NamedTuple):
    """Noisy means of χ_T. Entry (i, e) is about T = {i} ∪ `rests[e]`, for every i in T.

    Attributes:
        rests: Sets of columns, padded with the number of columns.
        precisions: One over the variance; 0 where nothing was measured.
    """

    rests: Array
    means: Array
    precisions: Array


def scattered(coins: Coins, d: int, components: int) -> Array:
    """Nearly standard normal starting values, made without a logarithm or a cosine."""
    return (coins.uniform((d, components)) - coins.uniform((d, components))) * math.sqrt(6)


def portable_tanh(x: Array) -> Array:
    """tanh to within 10⁻³, by repeated squaring."""
    power = 1 / (1 + np.abs(x) / 256)
    for _ in range(9):
        power *= power
    return np.copysign((1 - power) / (1 + power), x)


def _portable_product(left: Array, right: Array) -> Array:
    """`left @ right`, rounded first to so few bits that the order of additions cannot matter."""
    bits = (52 - len(right).bit_length()) // 2
    a, b = (bits - math.frexp(float(np.abs(side).max()))[1] for side in (left, right))
    return np.rint(np.ldexp(left, a)) @ np.rint(np.ldexp(right, b)) * math.ldexp(1, -a - b)


def fit(
    theta: Array, evidence: Evidence, *, steps: int, rate: float, bonus: float, portable: bool
) -> Array:
    """Better parameters, starting from `theta`, which has a row for each column."""
    tanh: Callable[[Array], Array] = portable_tanh if portable else np.tanh
    product: Callable[[Array, Array], Array] = _portable_product if portable else np.matmul
    kind = np.float64 if portable else np.float32
    theta, (d, components) = theta.astype(kind), theta.shape
    unit = 1 / max(float(evidence.precisions.max()), bonus)  # keeps squares inside float32
    means, precisions = evidence.means.astype(kind), (evidence.precisions * unit).astype(kind)
    first, *others = evidence.rests.T
    padded: Array = np.ones((d + 1, components), kind)
    drift, power, unseen = np.zeros_like(theta), np.zeros_like(theta), 1.0
    for step in range(1, steps + 1):
        u = padded[:d] = tanh(theta)
        rests: Array = padded.take(first, axis=0)
        for columns in others:
            rests *= padded.take(columns, axis=0)
        misfit = product(u / components, rests.T)
        misfit -= means
        misfit *= precisions
        gradient = (1 - u * u) * (bonus * unit * theta + product(misfit, rests))
        drift += (1 - _DECAY) * (gradient - drift)
        power += (1 - _DECAY) * (gradient * gradient - power)
        unseen *= _DECAY
        length = rate * min(1, 2 * (1 - step / steps) + 0.02) / math.sqrt(1 - unseen)
        theta -= length * drift / (np.sqrt(power) + 1e-12)
    return theta


def mixture_moments(means: Array, k: int) -> Array:
    """The mean of each parity of up to k columns, given each column's mean in each component."""
    return product_sums(means.T, np.ones(len(means.T)) / len(means.T), k)


def draw_rows(means: Array, rows: int, coins: Coins) -> Array:
    """Yes/no columns drawn from the mixture with these `means`. Components take equal turns."""
    components = means.shape[1]
    chosen = coins.permutation(components)[coins.permutation(rows) % components]
    return np.stack([coins.uniform(rows) < (1 - column[chosen]) / 2 for column in means])
