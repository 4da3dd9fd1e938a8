"""Online learners. Each guesses the share of people in a cell, from released values alone."""

import math

import numpy as np

from ....mechanisms import Array, Coins, ParameterError
from ._mixture import Evidence, fit, mixture_moments, portable_tanh, scattered
from ._queries import Cell
from ._subsets import bits_of, parity_sums

MAX_JOINT_COLUMNS = 22
_COMPONENTS = 64


class JointWeights:
    """Multiplicative weights over all 2^d rows: Hardt and Rothblum, FOCS 2010.

    With a `step` it is the textbook's, which moves that far once. Without, it goes over every
    measurement twice and moves in proportion to the error, which needs far fewer of them.
    """

    def __init__(self, d: int, step: float | None) -> None:
        if d > MAX_JOINT_COLUMNS:
            raise ParameterError(
                f"pmw keeps a weight for each of the 2^{d} possible rows, and its limit is "
                f"{MAX_JOINT_COLUMNS} columns. Use fewer, or the method online."
            )
        self._step, self._weights, self._total = step, np.ones((2,) * d), 2.0**d
        self._measured: list[tuple[Array, float]] = []

    def _inside(self, cell: Cell) -> Array:
        where = [slice(None)] * self._weights.ndim
        for column, value in zip(*cell, strict=True):
            where[-1 - column] = slice(int(value), value + 1)
        return self._weights[tuple(where)]

    def predict(self, cell: Cell) -> float:
        return float(self._inside(cell).sum()) / self._total

    def correct(self, cell: Cell, share: float) -> None:
        self._measured.append((self._inside(cell), min(max(share, 0), 1)))
        for inside, wanted in self._measured[-1:] if self._step else 2 * self._measured:
            mass = float(inside.sum())
            error = wanted - mass / self._total
            factor = math.exp(math.copysign(self._step, error) if self._step else 2 * error)
            inside *= factor
            self._total += mass * (factor - 1)
            if not 1e-3 < self._total < 1e3:  # a running total loses digits as it shrinks
                self._weights /= self._weights.sum()
                self._total = 1.0

    def moments(self, k: int) -> Array:
        shares = self._weights.ravel() / self._weights.sum()
        return parity_sums(bits_of(self._weights.ndim), shares, k)


class MixtureLearner:
    """A mixture of products, refitted to all tables measured so far.

    Its guesses become questions, so every machine must make the same ones: the fit is portable.
    """

    def __init__(self, d: int, coins: Coins) -> None:
        self._theta = 0.5 * scattered(coins, d, _COMPONENTS)
        self._rests: dict[tuple[int, ...], int] = {}
        self._sums: dict[tuple[int, int], tuple[float, float]] = {}
        self._adopt()

    def _adopt(self) -> None:
        self._means = portable_tanh(self._theta)
        self._chances = [((1 + means) / 2, (1 - means) / 2) for means in self._means]

    def predict(self, cell: Cell) -> float:
        chances = math.prod(self._chances[c][value] for c, value in zip(*cell, strict=True))
        return math.fsum(np.asarray(chances).tolist()) / _COMPONENTS

    def correct_table(self, columns: tuple[int, ...], measured: Array, variance: float) -> None:
        """Learn from the measured mean of each parity of these columns, all of one variance."""
        precision = 1 / max(float(f"{variance:.3g}"), 1e-12)  # its last bits may not be portable
        for mask, mean in enumerate(measured.tolist()):
            members = [column for at, column in enumerate(columns) if mask >> at & 1]
            for column in members:
                rest = tuple(other for other in members if other != column)
                entry = column, self._rests.setdefault(rest, len(self._rests))
                total, weight = self._sums.get(entry, (0.0, 0.0))
                self._sums[entry] = total + mean * precision, weight + precision
        evidence = self._evidence()
        self._theta = fit(self._theta, evidence, steps=30, rate=0.03, bonus=10, portable=True)
        self._adopt()

    def _evidence(self) -> Evidence:
        d, width = len(self._theta), max(1, *map(len, self._rests))
        rests = np.array([rest + (d,) * (width - len(rest)) for rest in self._rests])
        means, precisions = np.zeros((2, d, len(rests)))
        entries = tuple(np.array([*self._sums]).T)
        totals, weights = np.array([*self._sums.values()]).T
        means[entries], precisions[entries] = totals / weights, weights
        return Evidence(rests, means, precisions)

    def moments(self, k: int) -> Array:
        return mixture_moments(self._means, k)
