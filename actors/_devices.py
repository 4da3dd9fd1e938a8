"""The devices: the only place where data meets questions and private coins.

All rows that answer one question are randomized together, whichever engine gathered them.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from msgspec.structs import astuple

from ..mechanisms import RAGGED, AnswerError, Array, Coins, Randomizer, Rows, encode_bits
from ..transcripts import pack, unpack
from ..transcripts.records import Address, encode
from ._answering import Answerer, Encode
from ._errors import DEVICE_FAULTS, ScriptError
from ._parsing import Holding
from ._world import DeviceError, Disclosure

_ONLY_ROW = Rows(range(1))


class Devices:
    """`holdings` maps the curator or each party to its rows, and `None` to those of the users."""

    def __init__(self, holdings: dict[str | None, Holding], coins: Coins) -> None:
        self.holdings, self.coins = holdings, coins
        self.answerers = {holder: Answerer(held.data) for holder, held in holdings.items()}
        self._tables_asked = {holder: count() for holder in holdings}
        self._shapes: dict[object, tuple[int, tuple[int, ...]]] = {}

    def key_of(self, address: Address) -> bytes:
        """The key of an actor's private coins. It says nothing about anyone else's."""
        return self.coins.fork(encode(("actor", address))).bytes(16)

    def consult(
        self, disclosure: Disclosure, gathered: Sequence[Any] | BaseException | None = None
    ) -> None:
        """Fill in the true answers: those that users' tasks `gathered`, or else computed here."""
        holder, mechanism = disclosure.holder, disclosure.instance.mechanism
        try:
            if disclosure.sensitivity is not None:
                disclosure.exact = self._about_the_table(disclosure)
                disclosure.query.width = (
                    np.size(disclosure.exact) if np.ndim(disclosure.exact) else 0
                )
                return
            if holder is None or not mechanism.on_totals:
                assert isinstance(mechanism, Randomizer)
                encoder, axes = mechanism.encode, 1 + mechanism.code_axes
            else:
                encoder, axes = encode_bits, 1
            codes = self._codes(disclosure, encoder, gathered)
            if codes.ndim > axes:
                if codes.ndim > axes + 1 or not codes.shape[1]:
                    raise AnswerError(RAGGED)
                disclosure.query.width = codes.shape[1]
            if holder is None:
                self._check_shape(disclosure, codes.shape[1:], encoder)
        except DeviceError:
            raise
        except DEVICE_FAULTS as error:
            raise DeviceError(error, holder or disclosure.rows) from None
        is_total = holder is not None and mechanism.on_totals
        disclosure.exact = self._total(codes, holder) if is_total else codes

    def _codes(self, disclosure: Disclosure, encoder: Encode, gathered: Any) -> Array:
        answerer = self.answerers[disclosure.holder]
        rows = Rows(range(len(answerer.data))) if disclosure.holder else disclosure.rows
        try:
            if gathered is None:
                return answerer.codes(rows, disclosure.question, encoder)
            if isinstance(gathered, BaseException):
                raise gathered
            return encoder(gathered)
        except DEVICE_FAULTS:
            failure = answerer.first_failure(rows, disclosure.question, encoder)
            if failure is None:
                raise
        raise DeviceError(failure[1], disclosure.holder or failure[0])

    def _check_shape(self, disclosure: Disclosure, shape: tuple[int, ...], encoder: Encode) -> None:
        """A length that follows the data would leak through the transcript, one user at a time.

        So when it changes, whoever answered first must now give the new length too.
        """
        question = disclosure.question
        code = getattr(question.form.function, "__code__", question.form)  # alike for closures
        first = self._shapes.get(code)
        if first is None:
            self._shapes[code] = disclosure.rows[0], shape
        elif first[1] != shape:
            try:
                again = self.answerers[None].alone(first[0], question, 0, encoder)
            except Exception:
                return  # this question was never meant for that user
            if again.shape[1:] != shape:
                raise AnswerError(RAGGED)

    def _total(self, bits: Array, holder: str | None) -> int | Array:
        counts = self.holdings[holder].counts
        if bits.ndim == 1:
            return int(np.count_nonzero(bits) if counts is None else counts[bits].sum())
        return bits.sum(axis=0, dtype=np.int64) if counts is None else counts @ bits

    def _about_the_table(self, disclosure: Disclosure) -> int | Array:
        question, holding = disclosure.question, self.holdings[disclosure.holder]
        parameters, counts = dict(question.parameters), holding.counts
        if question.form.takes_coins:
            number = next(self._tables_asked[disclosure.holder])
            parameters["coins"] = self.coins.fork(encode(("table", disclosure.holder, number)))
        if question.form.takes_counts:
            parameters["counts"] = holding.weights
        elif counts is not None:
            raise ScriptError(
                f"The rows have counts, so the question {question.name} must take `counts` too."
            )
        exact = np.asarray(question.form.function(holding.data.whole, **parameters))
        if exact.dtype.kind not in "biu" or exact.ndim > 1:
            raise AnswerError(
                f"{question.name} must return an integer, or a vector of them: noise is discrete."
            )
        return exact.astype(np.int64) if exact.ndim else int(exact)

    def randomize(self, disclosure: Disclosure, author: Address, number: int) -> Any:
        instance, holder, rows = disclosure.instance, disclosure.holder, disclosure.rows
        mechanism, label = (
            instance.mechanism,
            encode((author, number, holder, astuple(disclosure.query)[:7])),
        )
        exact, disclosure.exact = disclosure.exact, None
        try:
            if holder is not None and mechanism.on_totals:
                if holder not in instance.counters:
                    instance.counters[holder] = mechanism.counter(self._own_coins(disclosure))
                counter, known = instance.counters[holder], dict[str, Any]()
                released = counter(exact, disclosure.sensitivity, self.coins.fork(label))
                return unpack(pack(released, known), known)  # cut loose from the mechanism's state
            is_own = type(instance.author) is int  # one user's instance needs room for one user
            sampler = instance.samplers.get(holder)
            if sampler is None:
                assert isinstance(mechanism, Randomizer)
                size = 1 if is_own else len(self.holdings[holder].data)
                sampler = mechanism.sampler(size, self._own_coins(disclosure))
                instance.samplers[holder] = sampler
            coins = self.coins.for_rows(rows.numbers, label)
            reports = sampler(exact, _ONLY_ROW if is_own else rows, coins)
        except DEVICE_FAULTS as error:
            raise DeviceError(error, holder or rows) from None
        reports.setflags(write=False)
        return reports

    def _own_coins(self, disclosure: Disclosure) -> Coins:
        instance = disclosure.instance
        name = "instance", instance.author, instance.number, instance.key, disclosure.holder
        return self.coins.fork(encode(name))
