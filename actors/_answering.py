"""Puts a question to rows of data. What it returns is private until a mechanism has hidden it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..mechanisms import AnswerError, Array, Rows
from ..transcripts import Each
from ._containers import as_data
from ._data import Data, Numbers, combined, distinct, read_only
from ._errors import DEVICE_FAULTS, ScriptError
from ._questions import Question, datum

Encode = Callable[[Sequence[Any] | Array], Array]


class Answerer:
    """Answers for many rows at once: a plain question runs once for each distinct value."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self._latest: tuple[object, list[Any], Callable[[Array], Array]] | None = None

    def codes(self, rows: Rows, question: Question[...], encode: Encode) -> Array:
        data, form, parameters = self.data, question.form, question.parameters
        if form.vectorized:
            return encode(self._vectorized(rows.selector, len(rows), question, slice(None)))
        if Each in map(type, parameters.values()):
            return self._dealt_out(rows, question, encode)
        if len(rows.numbers) == 1:
            return encode([form.function(data.one(int(rows.numbers[0])), **parameters)])
        if form is datum.form and isinstance(data, Numbers):
            with suppress(AnswerError):  # its categories may be whole rows
                return encode(data.array[rows.selector])
        values, spread = self._distinct(rows)
        return spread(encode([form.function(value, **parameters) for value in values]))

    def _distinct(self, rows: Rows) -> tuple[list[Any], Callable[[Array], Array]]:
        key = rows.numbers
        latest = self._latest
        if latest is None or not (
            latest[0] is key or (type(key) is type(latest[0]) is range and key == latest[0])
        ):
            codes, bound = self.data.coded
            positions, spread = distinct(codes[rows.selector], bound)
            latest = self._latest = key, self.data.plain(rows[positions].selector), spread
        return latest[1:]

    def _dealt_out(self, rows: Rows, question: Question[...], encode: Encode) -> Array:
        own = dealt(question)
        codes, bound = self.data.coded
        parts = [(codes[rows.selector], bound), *(column.coded for column in own.values())]
        positions, spread = distinct(*combined(parts))
        values = self.data.plain(rows[positions].selector)
        settings = zip(*(column.plain(positions) for column in own.values()), strict=True)
        function, common = question.form.function, question.parameters
        answers = [
            function(value, **common | dict(zip(own, setting, strict=True)))
            for value, setting in zip(values, settings, strict=True)
        ]
        return spread(encode(answers))

    def _vectorized(
        self, rows: slice | Array, size: int, question: Question[...], positions: slice
    ) -> Array:
        parameters = {
            name: read_only(np.asarray(value.values[positions])) if type(value) is Each else value
            for name, value in question.parameters.items()
        }
        is_all = isinstance(rows, slice) and size == len(self.data)
        arrays = self.data.whole if is_all else self.data.arrays(rows)
        returned = question.form.function(arrays, **parameters)
        if hasattr(returned, "mask") and hasattr(returned, "filled"):
            raise ScriptError(f"{question.name} returns a masked array. Everybody needs an answer.")
        answers: Array = np.asarray(returned)
        if answers.shape[:1] != (size,):
            raise ScriptError(
                f"The vectorized question {question.name} must return one answer for each row, "
                f"but gave the shape {answers.shape} for {size:,} rows."
            )
        return answers

    def one_by_one(self, rows: Rows, question: Question[...]) -> Callable[[int, Any], Any]:
        """The function with which each of these devices answers, from its row and its datum."""
        function, common = question.form.function, question.parameters
        if not (question.form.vectorized or _each(question)):
            return lambda _, value: function(value, **common)
        places = {row: place for place, row in enumerate(rows)}
        if question.form.vectorized:
            return lambda row, _: self._vectorized(
                slice(row, row + 1), 1, question, slice(places[row], places[row] + 1)
            )[0]
        own = dealt(question)
        return lambda row, value: function(
            value, **common | {name: column.one(places[row]) for name, column in own.items()}
        )

    def alone(self, row: int, question: Question[...], place: int, encode: Encode) -> Array:
        """One row's answer, under the parameters of whoever is at `place` among those asked."""
        own = {name: Each(values[place : place + 1]) for name, values in _each(question)}
        narrowed = Question[...](question.form, question.parameters | own)
        return self.codes(Rows(range(row, row + 1)), narrowed, encode)

    def first_failure(
        self, rows: Rows, question: Question[...], encode: Encode
    ) -> tuple[int, BaseException] | None:
        """The lowest row on which the question fails. Both engines report this same error."""
        numbers = np.asarray(rows)
        places = np.argsort(numbers)
        if not _each(question):
            _, first = np.unique(self.data.coded[0][numbers[places]], return_index=True)
            places = places[np.sort(first)]
        for place, row in zip(places.tolist(), numbers[places].tolist(), strict=True):
            try:
                self.alone(row, question, place, encode)
            except DEVICE_FAULTS as error:
                return row, error
        return None


def _each(question: Question[...]) -> list[tuple[str, Sequence[Any] | Array]]:
    return [(name, v.values) for name, v in question.parameters.items() if type(v) is Each]


def dealt(question: Question[...]) -> dict[str, Data]:
    """The parameters that differ from row to row."""
    return {name: as_data(values) for name, values in _each(question)}
