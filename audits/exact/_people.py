"""How an observer's belief about one person moves, answer by answer."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, cast, overload

import attrs
import numpy as np

from ...mechanisms import Answers, Array
from ...transcripts import Each, brief, printable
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
    steps: Sequence[Step]
    values: list[str] | None
    prior: Array | None
    why_not: str | None


class _Steps(Sequence[Step]):
    """Puts a step into words only when it is read, as one person may have answered 10⁵ times."""

    def __init__(self) -> None:
        self._asked: list[tuple[Turn, int, float]] = []
        self._paid: set[object] = set()
        self.evidence: list[Array] | None = []
        self.beliefs: Array | None = None

    def add(self, turn: Turn, place: int, gain: Array | None) -> None:
        cost, spent = turn.cost, self._asked[-1][2] if self._asked else 0.0
        if not cost.once:
            spent += cost.epsilon * turn.answers
        elif turn.instance not in self._paid:
            self._paid.add(turn.instance)
            spent += cost.approximate[0] if cost.approximate else cost.epsilon
        self._asked.append((turn, place, spent))
        if gain is None:
            self.evidence = None
        elif self.evidence is not None:
            self.evidence.append(gain)

    def __len__(self) -> int:
        return len(self._asked)

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> list[Step]: ...
    def __getitem__(self, index: int | slice) -> Step | list[Step]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        turn, place, spent = self._asked[index]
        inquiry, said = turn.inquiry, turn.reports()
        own = {k: v.values[place] if type(v) is Each else v for k, v in inquiry.parameters.items()}
        question = printable(attrs.evolve(inquiry, parameters=own).question)
        answer = "sent in private" if turn.is_hidden else "not heard"
        if said is not None and (said[0] is None or said[0][place]):
            answer = brief(Answers[Any](turn.mechanism, said[1][place : place + 1]))
        belief = None if self.beliefs is None else self.beliefs[index]
        return Step(turn.index, turn.round, question, answer, spent, belief)


Story = tuple[Sequence[Step], list[str] | None, Array | None]


def stories(turns: Sequence[Turn], people: Array, universe: Universe | None) -> list[Story]:
    """For each of some sorted rows: the steps, and the merged values with their prior."""
    reader = None if universe is None else Reader(universe, people)
    steps = [_Steps() for _ in people]
    for turn in turns:
        positions, places = turn.find(people)
        gains = None
        if len(positions) and reader and is_readable(turn):
            gains = reader.evidence(turn, positions, places, turn.reports())
        for at in range(len(positions)):
            steps[int(positions[at])].add(
                turn, int(places[at]), None if gains is None else gains[:, at]
            )
    return [_with_beliefs(story, universe) for story in steps]


def _with_beliefs(steps: _Steps, universe: Universe | None) -> Story:
    if steps.evidence is None or universe is None:
        return steps, None, None
    totals = np.cumsum([np.zeros(len(universe)), *steps.evidence], axis=0)
    first = cells = np.arange(len(universe))
    if len(universe) > 8:
        _, first, cells = np.unique(totals.round(9), axis=1, return_index=True, return_inverse=True)
        first, cells = np.sort(first), np.argsort(np.argsort(first))[cells.ravel()]
    best = totals.max(axis=1, keepdims=True)
    weights = np.exp(totals[:, first] - np.where(np.isfinite(best), best, 0.0)) * np.bincount(cells)
    beliefs = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1.0)
    steps.beliefs, steps.evidence = beliefs[1:], None
    members = np.split(np.argsort(cells, kind="stable"), np.bincount(cells).cumsum()[:-1])
    return steps, [_label(universe, group) for group in members], beliefs[0]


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
