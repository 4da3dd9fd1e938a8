"""A feature's values, cut into a few cells whose counts can be compared."""

import math
from collections.abc import Iterator

import attrs
import numpy as np

from ...mechanisms import Array
from ._features import Both, Feature, tally
from ._table import WORDS_BELOW, Table


@attrs.frozen(eq=False)
class Coding:
    """Cell i holds the values from edge i - 1 up to, and without, edge i."""

    feature: Feature
    edges: Array

    @property
    def cells(self) -> int:
        return len(self.edges) + 1

    def __call__(self, table: Table) -> Array:
        if self not in table.memo:
            values, kind = self.feature(table), np.min_scalar_type(self.cells)
            # In Python's integers, since the span of two int64 may not fit one.
            if values.dtype.kind != "f" and (span := int(values.max()) - int(values.min())) < 4096:
                low = int(values.min())
                cell_of = np.searchsorted(self.edges, np.arange(low, low + span + 1), "right")
                table.memo[self] = cell_of.astype(kind).take(values.astype(np.intp) - low)
            else:
                table.memo[self] = np.searchsorted(self.edges, values, "right").astype(kind)
        return table.memo[self]


def codings(feature: Feature, both: Both) -> Iterator[tuple[Coding, Array, Array]]:
    """Ways to cut a feature, with each input's counts: by value if values repeat, and by rank."""
    values, one, other = tally(feature(both[0]), feature(both[1]))
    total = both[0].size + both[1].size
    bins = int(min(32, max(4, math.sqrt(total) / 4)))
    if len(values) < 2:
        return
    choices: list[Array] = []
    if len(values) <= max(bins, total // 4):
        choices.append(_around(values))
    if len(values) > bins:
        tails = 2.0 ** -np.arange(math.log2(bins) + 1, math.log2(total / 8))
        shares = np.concatenate([np.arange(1, bins) / bins, tails, 1 - tails])
        ranks = values[np.searchsorted(np.cumsum(one + other), shares * total)]
        repeated = np.flatnonzero(one + other >= 4)
        surprise = np.abs(one - other)[repeated] / np.sqrt((one + other)[repeated])
        odd = repeated[np.argsort(-surprise, kind="stable")[: min(8, int((surprise > 3).sum()))]]
        atoms = np.append(values[odd], values[one + other >= total / bins])
        choices.append(np.unique(np.concatenate([ranks, _around(atoms), [WORDS_BELOW]])))
    for edges in choices:
        cell = np.searchsorted(edges, values, "right")
        counts = [np.bincount(cell, weights, len(edges) + 1) for weights in (one, other)]
        yield Coding(feature, edges), counts[0], counts[1]


def _around(values: Array) -> Array:
    """Edges that give each value a cell of its own."""
    return np.unique(np.append(values, np.nextafter(values, math.inf)))


def dependence(one: Array, other: Array) -> float:
    """How far two histograms' χ² is above chance, in standard deviations."""
    seen = one + other > 0
    freedom = max(1, int(seen.sum()) - 1)
    chi_square = float(((one - other)[seen] ** 2 / (one + other)[seen]).sum())
    return (chi_square - freedom) / math.sqrt(2 * freedom)
