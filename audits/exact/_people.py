"""How an observer's belief about one person moves, answer by answer."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, cast

import attrs
import numpy as np

from ...mechanisms import Answers, Array
from ...transcripts import Each, brief
from ._evidence import Reader, is_readable
from ._turns import Turn
from ._universe import Universe


@attrs.frozen(eq=False)
class Step:
    """One question to one person. `spent` is what they have been charged so far."""

    index: int
    round: int
    question: str
    answer: str
    spent: float
    belief: Array | None


@attrs.frozen(eq=False)
class Person:
    """One user's losses and story.

    A `belief` is the posterior over `values`, from a uniform prior, of an observer who knows
    nothing else about this person. Values that no question tells apart share one entry, so
    `prior` says where each entry started. If beliefs cannot be computed, `why_not` says why.
    """

    row: int
    realised: float | None
    joint: float | None
    compositional: float
    steps: list[Step]
    values: list[str] | None
    prior: Array | None
    why_not: str | None


Story = tuple[list[Step], list[str] | None, Array | None]


def stories(turns: Sequence[Turn], people: Array, universe: Universe | None) -> list[Story]:
    """For each of some sorted rows: the steps, and the merged values with their prior."""
    reader = None if universe is None else Reader(universe, people)
    steps: list[list[Step]] = [[] for _ in people]
    evidence: list[list[Array] | None] = [[] if reader else None for _ in people]
    paid: set[tuple[int, object]] = set()
    for turn in turns:
        positions, places = turn.find(people)
        if not len(positions):
            continue
        said, inquiry, gained = turn.reports(), turn.inquiry, None
        if reader and is_readable(turn):
            gained = reader.evidence(turn, positions, places, said)
        for at in range(len(positions)):
            position, place = int(positions[at]), int(places[at])
            own = {
                k: v.values[place] if type(v) is Each else v for k, v in inquiry.parameters.items()
            }
            answer = "sent in private" if turn.is_hidden else "not heard"
            if said is not None and (said[0] is None or said[0][place]):
                answer = brief(Answers[Any](turn.mechanism, said[1][place : place + 1]))
            spent = steps[position][-1].spent if steps[position] else 0.0
            if not turn.cost.once:
                spent += turn.cost.epsilon * turn.answers
            elif (position, turn.instance) not in paid:
                paid.add((position, turn.instance))
                spent += turn.cost.approximate[0] if turn.cost.approximate else turn.cost.epsilon
            question = brief(attrs.evolve(inquiry, parameters=own).question, 200)[1:-1]
            steps[position].append(Step(turn.index, turn.round, question, answer, spent, None))
            so_far = evidence[position]
            evidence[position] = None if gained is None or so_far is None else so_far
            if gained is not None and so_far is not None:
                so_far.append(gained[:, at])
    return [_with_beliefs(*story, universe) for story in zip(steps, evidence, strict=True)]


def _with_beliefs(
    steps: list[Step], evidence: list[Array] | None, universe: Universe | None
) -> Story:
    if evidence is None or universe is None:
        return steps, None, None
    totals = np.cumsum([np.zeros(len(universe)), *evidence], axis=0)
    cells = np.arange(len(universe))
    if len(universe) > 8:
        _, first, cells = np.unique(totals.round(9), axis=1, return_index=True, return_inverse=True)
        cells = np.argsort(np.argsort(first))[cells.ravel()]
    best = totals.max(axis=1, keepdims=True)
    weights = np.exp(totals - np.where(np.isfinite(best), best, 0.0))
    beliefs = [np.bincount(cells, row) / (row.sum() or 1.0) for row in weights]
    labels = [_label(universe, np.flatnonzero(cells == cell)) for cell in range(cells.max() + 1)]
    believed = [attrs.evolve(s, belief=b) for s, b in zip(steps, beliefs[1:], strict=True)]
    return believed, labels, beliefs[0]


def _label(universe: Universe, members: Array) -> str:
    values = [universe.values[member] for member in members[:3].tolist()]
    last = universe.values[members[-1]]
    if len(members) > 2 and isinstance(last, int | float) and (np.diff(members) == 1).all():
        return f"{_word(values[0])} to {_word(last)}"
    more = f" and {len(members) - 3:,} more" if len(members) > 3 else ""
    return ", ".join(map(_word, values)) + more


def _word(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, MappingProxyType):
        return brief(dict(cast(dict[str, Any], value)), 40)
    return brief(value, 40).strip("'") if isinstance(value, str) else brief(value, 40)
