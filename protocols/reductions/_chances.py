"""Randomizers as tables of probabilities, and back."""

from functools import cached_property, lru_cache
from typing import Any

import attrs
import numpy as np

from ...mechanisms import (
    Array,
    AtMost,
    Categories,
    Coins,
    Mechanism,
    ParameterError,
    RandomizedResponse,
    Randomizer,
    Repeated,
    TableRandomizer,
)

ABSTAINS = "(abstains)"
_TICKS = 2**62
_MOST_CATEGORIES = 1024


@attrs.frozen(eq=False, slots=False)
class Chances:
    """`table[i, j]` is the chance that the answer with code i gives the report with code j.

    Attributes:
        inputs: The answers. Where users may abstain, `ABSTAINS` comes last and stands for `None`.
        reports: Each report in its compact form, by code.
    """

    inputs: Categories
    table: Array
    reports: Array

    @cached_property
    def odds(self) -> float:
        return widest_odds(self.table)

    @property
    def may_abstain(self) -> bool:
        return self.inputs.code(ABSTAINS) is not None


def chances_of(mechanism: Mechanism) -> Chances:
    """The law of one answer. What a mechanism remembers between answers is not in it."""
    inner: Any = mechanism
    may_abstain = isinstance(inner, AtMost) and inner.default is None
    inner = mechanism.mechanism if isinstance(mechanism, AtMost | Repeated) else mechanism  # pyright: ignore
    if type(inner) not in (RandomizedResponse, TableRandomizer):
        raise ParameterError(
            f"A reduction needs a randomizer's table of probabilities, and {mechanism!r} has none. "
            "Use RandomizedResponse or a @randomizer."
        )
    return _chances(inner, may_abstain)


@lru_cache(256)
def _chances(mechanism: RandomizedResponse[Any] | TableRandomizer, may_abstain: bool) -> Chances:
    if isinstance(mechanism, TableRandomizer):
        return Chances(
            mechanism.inputs, mechanism.probabilities, _all(mechanism, mechanism.outputs)
        )
    options, flip = mechanism.options, mechanism.flip_probability
    size = len(options)
    if size > _MOST_CATEGORIES:
        raise ParameterError(
            f"A reduction takes at most {_MOST_CATEGORIES:,} categories, not {size:,}."
        )
    table = np.where(np.eye(size, dtype=bool), 1 - flip, flip / (size - 1))
    inputs = Categories((*options, ABSTAINS)) if may_abstain else options
    table = np.vstack([table, np.full(size, 1 / size)]) if may_abstain else table
    return Chances(inputs, table, _all(mechanism, options))


def _all(mechanism: Randomizer[Any], outputs: Categories) -> Array:
    return mechanism.accept(list(outputs))


def widest_odds(table: Array) -> float:
    """e^ε for a table's ε."""
    possible = table[:, table[0] > 0]
    return float((possible.max(axis=0) / possible.min(axis=0)).max())


def draw(law: Array, count: int, coins: Coins) -> Array:
    """So many public draws of a report's code."""
    totals = law.cumsum()
    return (totals / totals[-1]).searchsorted(coins.uniform(count), "right")


def as_randomizer(
    name: str, parameters: dict[str, Any], inputs: Categories, outputs: Categories, odds: Array
) -> TableRandomizer:
    """A randomizer from relative odds, whose ε the runtime derives from the table and charges."""
    ticks = np.ceil(odds / odds.cumsum(axis=1)[:, -1:] * _TICKS).astype(np.int64)
    ticks[np.arange(len(ticks)), ticks.argmax(axis=1)] -= ticks.sum(axis=1) - _TICKS
    ticks.flags.writeable = False
    return TableRandomizer(name, parameters, inputs, outputs, ticks)


def groups_of(codes: Array) -> list[tuple[int, Array]]:
    """Each small code that occurs, with its places in order."""
    counts = np.bincount(codes)
    order = codes.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")
    ends, used = counts.cumsum(), np.flatnonzero(counts).tolist()
    return [(code, order[ends[code] - counts[code] : ends[code]]) for code in used]
