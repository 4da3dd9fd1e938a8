"""An event: the runs whose score passes a threshold. It can say what it is in plain words."""

import math
from collections import Counter
from collections.abc import Sequence

import attrs
import numpy as np

from ...mechanisms import Array
from ._codes import Coding
from ._features import Both, Feature, tally
from ._table import WORDS_BELOW, Table

_SHOWN = 3


def _keys(parts: Sequence[Coding], table: Table) -> Array:
    """One number for each combination of cells. Past 2⁵² combinations, a hash of it."""
    if len(parts) == 1:
        return parts[0](table)
    is_exact = math.prod(part.cells for part in parts) < 2**52
    keys = np.zeros(table.size, np.uint64)
    for part in parts:
        if is_exact:
            keys *= np.uint64(part.cells)
        keys += part(table)
        if not is_exact:
            keys *= np.uint64(0x9E3779B97F4A7C15)
    return (keys if is_exact else keys >> np.uint64(12)).view(np.int64)


@attrs.frozen(eq=False)
class Lookup:
    """Scores a combination of cells by the log odds with which it was seen; an unseen one by 0."""

    parts: tuple[Coding, ...]
    keys: Array
    one: Array
    other: Array

    @classmethod
    def fit(cls, parts: Sequence[Coding], both: Both) -> "Lookup":
        keys, one, other = tally(_keys(parts, both[0]), _keys(parts, both[1]))
        return cls(tuple(parts), keys.astype(np.int64), one, other)

    def __call__(self, table: Table) -> Array:
        return self.weigh(_keys(self.parts, table))

    def weigh(self, keys: Array) -> Array:
        weights = np.log((self.one + 1) / (self.other + 1))
        cells = math.prod(part.cells for part in self.parts)
        if cells <= 8 * len(keys):
            dense = np.zeros(cells)
            dense[self.keys] = weights
            return dense.take(keys)
        at = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[at] == keys, weights[at], 0)

    def tally(self, both: Both) -> tuple[Array, Array, Array]:
        """`tally` of the scores, without a score for each run."""
        keys, one, other = tally(_keys(self.parts, both[0]), _keys(self.parts, both[1]))
        scores, at = np.unique(self.weigh(keys.astype(np.int64)), return_inverse=True)
        return scores, np.bincount(at, one), np.bincount(at, other)


@attrs.frozen(eq=False)
class Evidence:
    """Adds up log odds, as if the features were independent."""

    lookups: tuple[Lookup, ...]

    def __call__(self, table: Table) -> Array:
        total = np.zeros(table.size)
        for lookup in self.lookups:
            total += lookup(table)
        return total


Scorer = Feature | Lookup | Evidence


@attrs.frozen(eq=False)
class Event:
    """The runs that score at least `threshold`, or at most that if not `is_above`.

    Attributes:
        favoured: Under which input of the pair, 0 or 1, it seemed more likely.
        merit: How telling it seemed.
        examples: Runs under that input, to describe it by.
    """

    scorer: Scorer
    threshold: float
    is_above: bool
    favoured: int
    merit: float
    examples: Table

    def holds(self, table: Table) -> Array:
        scores = self.scorer(table)
        return scores >= self.threshold if self.is_above else scores <= self.threshold

    def __str__(self) -> str:
        scorer, table = self.scorer, self.examples
        inside = self.holds(table)
        if not inside.any():
            return "a rare combination of values"
        if isinstance(scorer, Feature):
            values = np.unique(scorer(table)[inside])
            if len(values) == 1 or self.threshold <= WORDS_BELOW:
                return _is_one_of(scorer, values.tolist(), table)
            words = "" if self.is_above or values[0] > WORDS_BELOW else ", or is no number"
            side = "least" if self.is_above else "most"
            return f"{scorer.name} is at {side} {_short(self.threshold, table)}{words}"
        if isinstance(scorer, Lookup):
            return _combinations(scorer.parts, table, inside)
        parts = list(dict.fromkeys(part for lookup in scorer.lookups for part in lookup.parts))
        scores = scorer(table)
        row = int(scores.argmax() if self.is_above else scores.argmin())
        example = " and ".join(_cell(part, table, row) for part in parts[:_SHOWN])
        return (
            f"the evidence of {len(parts)} values, added up, passes a threshold "
            f"(as in a run where {example}{', …' if len(parts) > _SHOWN else ''})"
        )


def _short(value: float, table: Table) -> str:
    return f"{value:.6g}" if value % 1 and abs(value) > 1e-300 else table.spell(value)


def _is_one_of(feature: Feature, values: list[float], table: Table) -> str:
    if feature.is_claim and len(values) == 1:
        return feature.name if values[0] else f"not ({feature.name})"
    more = f" or one of {len(values) - 6:,} other values" if len(values) > 6 else ""
    return f"{feature.name} is {' or '.join(map(table.spell, values[:6]))}{more}"


def _cell(part: Coding, table: Table, row: int) -> str:
    codes = part(table)
    values = part.feature(table)[codes == codes[row]]
    low, high = float(values.min()), float(values.max())
    if low == high or low <= WORDS_BELOW:
        return _is_one_of(part.feature, np.unique(values).tolist(), table)
    return f"{part.feature.name} is from {_short(low, table)} to {_short(high, table)}"


def _combinations(parts: Sequence[Coding], table: Table, inside: Array) -> str:
    keys = _keys(parts, table)
    common = Counter(keys[inside].tolist()).most_common()
    shown = common[: _SHOWN if len(parts) <= 4 else 1]
    rows = [int((keys == key).argmax()) for key, _ in shown]
    cases = [" and ".join(_cell(part, table, row) for part in parts) for row in rows]
    if others := len(common) - len(shown):
        cases.append(f"one of {others:,} other such cases" if others > 1 else "one other such case")
    return ", or ".join(cases)
