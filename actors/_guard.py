"""Enforces the model and the budgets. It reads public facts only, so a refusal leaks nothing."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..mechanisms import BudgetError, Domain, Ledger, Mechanism, Randomizer, Refusal, Rows
from ..transcripts import Each, Turns, name_of, pack, pack_named, unpack
from ..transcripts.records import Definition, Header, Query, key_of
from ._data import read_only
from ._errors import ModelError, ScriptError
from ._questions import Question
from ._seats import Seat, Usage
from ._world import Disclosure

_FROZEN = frozenset({int, float, bool, str, bytes, type(None), range, Each})


def _detached(value: Any) -> Any:
    """A question that changed its script's own list or array would hand it the datum."""
    if value.__class__ is np.ndarray:
        return read_only(value)
    if callable(value) or isinstance(value, Mechanism | Domain | Rows):
        return value
    return copy.deepcopy(value)


class Guard:
    def __init__(self, header: Header, define: Callable[[Definition], None]) -> None:
        self._header, self._define = header, define
        budget = unpack(header.budget)
        self._delta: float = budget.delta if budget else 0.0
        self._accounts = {name: Rows(range(at, at + 1)) for at, name in enumerate(header.sizes)}
        self.ledger = Ledger(header.users or len(header.sizes), budget)
        self._turns = Turns(header.model, header.users)
        self._priced: dict[Mechanism, Usage] = {}
        self._defined: set[int] = set()

    def prepare(
        self, seat: Seat, who: Rows | str, question: Question[...], mechanism: Mechanism
    ) -> Disclosure:
        """Check that this question can be put to these people through this mechanism."""
        if type(question) is not Question:
            raise ScriptError(
                f"{question!r} is not a question. Mark its function with @question, and pass it "
                "with its parameters, as in at_most(threshold=40)."
            )
        question.check()
        instance, form, sensitivity = self._instance(seat, mechanism), question.form, None
        if isinstance(who, str):
            sensitivity = question.sensitivity()
            holder, rows = who, self._rows_of(who, question, mechanism)
        elif form.l1 is not None or not isinstance(mechanism, Randomizer):
            what = mechanism if form.l1 is None else f"the question {question.name}"
            raise ModelError(
                f"{what} needs a whole table, but in a local model each user holds one row. "
                'Use a randomizer on a question about one datum, or declare model="central".'
            )
        else:
            holder, rows = None, who
        for name, value in question.parameters.items():
            if type(value) is Each and len(value.values) != len(rows):
                raise ScriptError(
                    f"each() gives {name} {len(value.values):,} values for {len(rows):,} rows."
                )
            if type(value) not in _FROZEN:
                question = Question(form, question.parameters | {name: _detached(value)})
        bounds = sensitivity and (sensitivity.l1, sensitivity.l2)
        parameters = pack_named(question.parameters)
        query = Query(
            form.name, parameters, instance.key, instance.number, 0, form.vectorized, bounds
        )
        return Disclosure(holder, rows, question, instance, sensitivity, query)

    def _rows_of(self, holder: str, question: Question[...], mechanism: Mechanism) -> Rows:
        header = self._header
        if holder not in header.sizes:
            raise ScriptError(f"{holder} holds no data, so it has nothing to release.")
        if question.form.l1 is not None and not mechanism.on_totals:
            raise ScriptError(
                f"{mechanism} works row by row, but {question.name} is about the whole table. "
                "Use NoisyCount or a @mechanism."
            )
        size = header.sizes[holder]
        by_row = not mechanism.on_totals or Each in map(type, question.parameters.values())
        if by_row and (size is None or header.counted):
            why = "would give away its size" if size is None else "needs rows, not counts"
            raise ModelError(
                f"Treating the {holder}'s rows one by one {why}. Ask for totals, with NoisyCount "
                "or a @mechanism, and without each()."
            )
        return Rows(range(size or 0))

    def _instance(self, seat: Seat, mechanism: Mechanism) -> Usage:
        instance = seat.instances.get(id(mechanism))
        if instance is not None:
            return instance
        try:
            instance = self._priced[mechanism]
        except (KeyError, TypeError):
            instance = self._price(mechanism)
        if instance.cost.once:
            number = len(seat.instances)
            instance = Usage(mechanism, instance.key, instance.cost, seat.address, number)
            seat.instances[id(mechanism)] = instance
        return instance

    def _price(self, mechanism: Any) -> Usage:
        if not isinstance(mechanism, Mechanism):
            raise ScriptError(
                f"{mechanism!r} is not a mechanism. Pass one with its parameters, as in "
                "RandomizedResponse(epsilon)."
            )
        cost = mechanism.cost(self._delta)
        definition = Definition(0, pack(mechanism), pack(cost), mechanism.is_claim)
        definition.key = key_of(definition)
        if definition.key not in self._defined:
            self._defined.add(definition.key)
            self._define(definition)
        instance = Usage(mechanism, definition.key, cost)
        with suppress(TypeError):  # an unhashable one is priced each time
            self._priced[mechanism] = instance
        return instance

    def check_turn(self, rows: Rows, round: int) -> None:
        breach = self._turns.breach(rows, round)
        if breach is None:
            return
        if self._header.model == "sequential":
            raise ModelError(
                f"user {breach.user} spoke in round {breach.earlier} and would speak again in "
                f"round {round}, but in the sequential model each user speaks once. Ask a fresh "
                'group from analyst.users.split(), or declare model="full".'
            )
        raise ModelError(
            f"user {breach.user} would speak in round {round}, after others' answers of round "
            f"{breach.earlier}, but in the noninteractive model all questions are fixed before any "
            'answer. Put them in one analyst.ask_all(), or declare model="sequential" (fresh users '
            'each round) or "full".'
        )

    def take_turn(self, rows: Rows, round: int) -> None:
        self.check_turn(rows, round)
        self._turns.note(rows, round)

    def charge(self, disclosures: Sequence[Disclosure], round: int) -> None:
        """Charge for all of them, or for none."""
        if len(disclosures) == 1:
            self._charge(disclosures[0], round)
        else:
            with self.ledger.all_or_nothing():
                for disclosure in disclosures:
                    self._charge(disclosure, round)
        for disclosure in disclosures:
            if disclosure.holder is None:
                self._turns.note(disclosure.rows, round)

    def _charge(self, disclosure: Disclosure, round: int) -> None:
        holder, instance = disclosure.holder, disclosure.instance
        rows = disclosure.rows if holder is None else self._accounts[holder]
        answers = 1 if disclosure.sensitivity else disclosure.query.width or 1
        try:
            self.ledger.charge(rows, instance.cost, answers, instance)
        except Refusal as refusal:
            who = name_of(refusal.row) if holder is None else f"everyone in {holder}'s table"
            reason = f"In round {round}, {who} {refusal} The mechanism is {instance.mechanism}."
            raise BudgetError(reason) from None
