"""Searches runs for a rare event that gives an input away.

The main search wants the best bound, and beside an honest signal a few dozen give-aways promise
less than the bulk does. This one asks only what could refute the claim. Its events are so simple
that all the learning runs can serve to pick them. They too are tested on fresh runs.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ._events import Event
from ._features import Both, Feature, block_names, columns, extremes, tally
from ._table import ITEM

_BLATANT = 2.0
"""By so much the loss of the events that are sought exceeds the claim."""


@np.errstate(all="ignore")
def give_away(
    both: Both, epsilon: float, delta: float, wanted: Callable[[str], bool]
) -> Event | None:
    """The value or tail of a column that looks most like a blatant leak.

    Its merit is the log likelihood ratio of that against a loss of just `epsilon`, so under a true
    claim a given event or tail reaches a merit of m with a chance of about e⁻ᵐ at most.
    """
    names = block_names(both, wanted)
    lists = [name for name in names if ITEM in name][:16]
    features = [*columns(both, names), *(each for name in lists for each in extremes(name))]
    events = (event for each in features for event in _events(each, both, epsilon, delta))
    return max(events, key=lambda event: event.merit, default=None)


def _events(feature: Feature, both: Both, epsilon: float, delta: float) -> Iterator[Event]:
    values, *counts = tally(feature(both[0]), feature(both[1]))
    gain = math.log1p(math.exp(-epsilon)) - math.log1p(math.exp(-epsilon - _BLATANT))
    excused = gain * delta * both[0].size
    for favoured, table in enumerate(both):
        evidence = gain * counts[favoured] - (_BLATANT - gain) * counts[1 - favoured]
        if evidence.max() <= excused / len(values):
            continue
        for is_above in (True, False):
            order = slice(None, None, -1 if is_above else 1)
            tails = np.cumsum(evidence[order])
            at = int(tails.argmax())
            threshold, merit = float(values[order][at]), float(tails[at]) - excused
            yield Event(feature, threshold, is_above, favoured, merit, 0.0, table)
        value, merit = float(values[evidence.argmax()]), float(evidence.max()) - excused
        name = f"{feature.name} is {table.spell(value)}"
        equals = Feature(name, lambda t, v=value: feature(t) == v, is_claim=True)
        yield Event(equals, 1, True, favoured, merit, 0.0, table)
