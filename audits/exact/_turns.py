"""A transcript's questions, each with who was asked, what they said, and its code if at hand."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np

from ...actors import Bound, Protocol, Question, replay
from ...mechanisms import Array, AtMost, Budget, Cost, Mechanism, Memoised, Repeated, Rows
from ...transcripts import (
    Glossary,
    Inquiry,
    Packed,
    Transcript,
    TranscriptError,
    read_reports,
    records,
    unpack,
)
from ...transcripts.records import Address
from ._universe import Universe

Said = tuple[Array | None, Array]
Code = dict[int, tuple[Question[...], Mechanism]]


@attrs.define(eq=False, slots=False)
class Turn:
    """One question. Its reports stay packed until they are needed, as a run may hold many."""

    index: int
    round: int
    author: Address
    who: Rows | str
    query: records.Query
    mechanism: Any
    cost: Cost
    is_claim: bool
    glossary: Glossary
    question: Question[...] | None = None
    is_hidden: bool = False
    """Its answers went to a functionality."""
    arrived: Packed = None
    values: Packed = None
    replies: list[records.Reply] = attrs.Factory(list[records.Reply])

    @property
    def rows(self) -> Rows:
        assert isinstance(self.who, Rows)
        return self.who

    @property
    def answers(self) -> int:
        """How many answers each person gave, or would have."""
        return 1 if self.query.sensitivity else self.query.width or 1

    @property
    def instance(self) -> tuple[Address, int | None, int]:
        return self.author, self.query.instance, self.query.mechanism

    @property
    def inquiry(self) -> Inquiry:
        return self.glossary.inquiry(self.query)

    @cached_property
    def each_epsilon(self) -> float:
        """The ε of one answer alone. One with an unknown memory has only its total."""
        if self.mechanism.__class__ is Memoised:
            return self.mechanism.report_epsilon
        return self.inner.cost(0.0).epsilon if self._is_wrapped else self.cost.epsilon

    @property
    def _is_wrapped(self) -> bool:
        return self.mechanism.__class__ in (AtMost, Repeated)

    @property
    def inner(self) -> Any:
        """The mechanism that makes each single report."""
        return self.mechanism.mechanism if self._is_wrapped else self.mechanism

    @property
    def has_own_memory(self) -> bool:
        return self.cost.once and not self._is_wrapped

    @cached_property
    def _order(self) -> Array | None:
        """What sorts the rows, unless they are in order."""
        numbers = self.rows.numbers
        if isinstance(numbers, range):
            return None if numbers.step > 0 else np.arange(len(numbers))[::-1]
        return None if (numbers[1:] > numbers[:-1]).all() else np.argsort(numbers)

    def find(self, people: Array) -> tuple[Array, Array]:
        """Which of some sorted rows were asked: their positions there, and their places here."""
        numbers = self.rows.numbers
        if isinstance(numbers, range) and numbers.step == 1:
            first, last = map(int, people.searchsorted((numbers.start, numbers.stop)))
            return np.arange(first, last), people[first:last] - numbers.start
        rows, order = np.asarray(self.rows), self._order
        if len(rows) < len(people):
            positions = people.searchsorted(rows).clip(max=len(people) - 1)
            places = np.flatnonzero(people[positions] == rows)
            return positions[places], places
        places = rows.searchsorted(people, sorter=order).clip(max=len(rows) - 1)
        places = places if order is None else order[places]
        positions = np.flatnonzero(rows[places] == people)
        return positions, places[positions]

    def reports(self) -> Said | None:
        """A mask of those who were heard, or `None` for all, and a report for each one asked."""
        size, arrived, width = len(self.rows), unpack(self.arrived), self.query.width
        if arrived is not None and not (
            np.shape(arrived) == (size,) and np.asarray(arrived).dtype == bool
        ):
            raise TranscriptError("The transcript is malformed: answers do not fit those asked.")
        count = size if arrived is None else int(np.count_nonzero(arrived))
        heard = (
            None if self.values is None else read_reports(self.values, self.mechanism, count, width)
        )
        if heard is not None and arrived is None:
            return None, heard
        late = [(r.author, read_reports(r.values, self.mechanism, 1, width)) for r in self.replies]
        like = heard if heard is not None else late[0][1] if late else None
        if like is None:
            return None
        mask, reports = np.zeros(size, bool), np.zeros((size, *like.shape[1:]), like.dtype)
        if heard is not None:
            mask[arrived], reports[arrived] = True, heard
        for row, report in late:  # too late for the analyst, but the transcript shows them
            place = self.find(np.array([row]))[1]
            mask[place], reports[place] = True, report
        return mask, reports


def code_of(
    transcript: Transcript, protocol: Protocol[Any] | Bound[Any], universe: Universe | None
) -> tuple[Code, str | None]:
    """The questions and mechanisms by record, from a replay; or else why it failed."""
    code: Code = {}

    def watch(index: int, question: Question[...], mechanism: Mechanism) -> None:
        code[index] = question, mechanism
        if universe is not None:
            universe.note(index, question, mechanism)

    difference = replay(transcript, protocol, watch=watch).difference
    if difference is not None:
        return {}, f"The script is not the one that wrote this transcript. {difference}"
    return code, None


def read_turns(
    transcript: Transcript, code: Code, claim: Budget | None = None
) -> tuple[list[Turn], list[str]]:
    """The turns, and what the records get wrong about their own prices and rounds."""
    glossary, budget = Glossary(transcript.header), claim or transcript.budget
    turns: list[Turn] = []
    asks: dict[int, Turn] = {}
    prices: dict[int, Cost] = {}
    faults: dict[str, None] = {}
    heard_until = 0
    for index, deed in enumerate(transcript.deeds(glossary)):
        if isinstance(deed, (records.Ask, records.Release)):
            key = deed.query.mechanism
            stored, stored_cost = glossary.mechanism(key)
            question, mechanism = code.get(index, (None, stored))
            if key not in prices:
                is_known = isinstance(mechanism, Mechanism)
                prices[key] = (
                    mechanism.cost(budget.delta if budget else 0.0) if is_known else stored_cost
                )
            is_claim = not isinstance(mechanism, Mechanism) or mechanism.is_claim
            who = glossary.audience(deed.to if isinstance(deed, records.Ask) else deed.author)
            turn = Turn(
                index,
                deed.round,
                deed.author,
                who,
                deed.query,
                mechanism,
                prices[key],
                is_claim,
                glossary,
                question,
            )
            turns.append(turn)
            if isinstance(deed, records.Release):
                turn.values = deed.values
                continue
            asks[deed.number], turn.is_hidden = turn, deed.via is not None
            if deed.round <= heard_until:
                faults[
                    f"Record {index} claims round {deed.round}, yet follows that round's answers."
                ] = None
        elif isinstance(deed, records.Collected) and deed.number in asks:
            asks[deed.number].arrived, asks[deed.number].values = deed.arrived, deed.values
            heard_until = max(heard_until, asks[deed.number].round)
        elif isinstance(deed, records.Reply) and deed.number in asks and deed.values is not None:
            asks[deed.number].replies.append(deed)
    return turns, list(faults)[:1]
