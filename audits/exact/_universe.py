"""The values that a datum may take, and what each question makes of them: its table of codes."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from types import MappingProxyType
from typing import Any, cast

import numpy as np

from ...actors import Question
from ...actors.lowlevel import has_each
from ...mechanisms import Array, Randomizer
from ...transcripts import Each, Known, Listing, pack_named, unpack_named
from ._turns import Turn

MOST_VALUES = 1 << 14
"""The most values on which the audit runs code. A recorded table may be of any length."""
FEW_VALUES = 8
"""So many values are always shown one by one."""
_MOST_CALLS = 3_000_000
_ROWS_A_CALL = 4096
_FIRST = np.zeros(1, np.int64)


class Unlistable(Exception):
    """Says why a question cannot be worked out for every datum."""


class Universe:
    """Collects tables, and then merges the values that none of them tells apart.

    Attributes:
        is_sampled: The values are only a grid within bounds.
        cells: After `merge`, the merged value that stands for each of `values`.
    """

    def __init__(self, listing: Listing | None, values: Sequence[Any] | None = None) -> None:
        """`values` stand in for those of the transcript's own `listing`."""
        self._listing = listing
        self.values: Any = listing if values is None else values
        self.is_sampled = values is None and not self.values.is_complete
        self._size: int = self.values.size if values is None else len(values)
        self._tables: list[Array] = []
        self._numbers: dict[object, int] = {}
        self._personal: dict[int, tuple[Question[...], Randomizer[Any]]] = {}
        self._calls = 0

    def __len__(self) -> int:
        """The number of values that are told apart."""
        return self._size

    @property
    def is_small(self) -> bool:
        return self._size <= MOST_VALUES

    @property
    def too_large(self) -> str:
        return f"its domain has more than {MOST_VALUES:,} values"

    def recorded(self, codes: Array) -> int:
        """Take in a table of the transcript, and give its number."""
        return self._add(codes if self.values is self._listing else codes[self._places])

    @cached_property
    def _places(self) -> Array:
        """Where the recorded tables list each of the values that were given."""
        listing, places = cast(Listing, self._listing), np.zeros(self._size, np.int64)
        try:
            for column, axis in enumerate(listing.axes):
                key = listing.names[column] if listing.form == "mapping" else column
                cells = self.values if listing.form == "value" else [v[key] for v in self.values]
                where = {cell: place for place, cell in enumerate(axis)}
                places = places * len(axis) + [where[cell] for cell in cells]
        except (AttributeError, LookupError, TypeError):
            raise Unlistable("some of the given values are not in the run's domain") from None
        return places

    def worked_out(self, question: Question[...], mechanism: Randomizer[Any]) -> int:
        """Tabulate a question now, since its script may change it later, and give its number.

        Where each user has parameters of their own, that is done for the first alone, as a check.
        """
        if not self.is_small:
            raise Unlistable(self.too_large)
        is_own = has_each(question)
        self._calls += 30 if question.form.vectorized and not is_own else self._size
        if self._calls > _MOST_CALLS:
            raise Unlistable(
                f"working out its questions for {self._size:,} values would take too long"
            )
        if not is_own:
            return self._add(_answer(question, mechanism, self._spelled_out, {}))
        known = Known()
        frozen = Question[...](
            question.form, unpack_named(pack_named(question.parameters, known), known)
        )
        self._tables.append(self._own(frozen, mechanism, _FIRST)[0])
        self._personal[len(self._tables) - 1] = frozen, mechanism
        return len(self._tables) - 1

    @cached_property
    def _spelled_out(self) -> list[Any]:
        return [*self.values]

    def _add(self, codes: Array) -> int:
        key = codes.dtype, codes.shape, codes.tobytes()
        if key not in self._numbers:
            self._numbers[key] = len(self._tables)
            self._tables.append(codes)
        return self._numbers[key]

    def merge(self) -> None:
        """Call it once, when all tables are in."""
        self.cells = np.arange(self._size)
        if self._tables and self._size > FEW_VALUES and not self._personal:
            raw = [np.ascontiguousarray(t).reshape(len(t), -1).view(np.uint8) for t in self._tables]
            firsts, self.cells = alike_rows(np.hstack(raw))
            self._tables, self._size = [table[firsts] for table in self._tables], len(firsts)

    def codes(self, turn: Turn, places: Array) -> Array:
        """The code of every value's true answer: a row for each of `places`, or one for all."""
        first: int = turn.tables.item(0)
        if turn.is_personal:
            question, mechanism = self._personal[first]
            if not np.array_equal(self._own(question, mechanism, _FIRST)[0], self._tables[first]):
                raise Unlistable("a question reads a variable that its script changes later")
            return self._own(question, mechanism, places)
        if len(turn.tables) == 1:
            return self._tables[first][None]
        numbers, which = np.unique(turn.tables[turn.owners(places)], return_inverse=True)
        tables = np.stack([self._tables[int(number)] for number in numbers])
        return tables if len(tables) == 1 else tables[which]

    def _own(self, question: Question[...], mechanism: Randomizer[Any], places: Array) -> Array:
        answers: list[Array] = []
        step = max(1, _ROWS_A_CALL // max(1, len(places)))
        for start in range(0, len(self._spelled_out), step):
            values = self._spelled_out[start : start + step]
            own = {
                name: _picked(value.values, np.tile(places, len(values)))
                for name, value in question.parameters.items()
                if type(value) is Each
            }
            data = [*chain.from_iterable([value] * len(places) for value in values)]
            codes = _answer(question, mechanism, data, own)
            answers.append(codes.reshape(len(values), len(places), *codes.shape[1:]))
        return np.ascontiguousarray(np.concatenate(answers).swapaxes(0, 1))


def as_bytes(rows: Array) -> list[bytes]:
    raw = np.ascontiguousarray(rows)
    return raw.view(np.dtype((np.void, raw.shape[1] * raw.itemsize))).ravel().tolist()


def alike_rows(rows: Array) -> tuple[Array, Array]:
    """Where each distinct row first comes, and for every row the place of its own among those."""
    seen: dict[bytes, int] = {}
    labels = np.array([seen.setdefault(row, len(seen)) for row in as_bytes(rows)])
    return np.unique(labels, return_index=True)[1], labels


def _answer(
    question: Question[...], mechanism: Randomizer[Any], data: Sequence[Any], own: dict[str, Any]
) -> Array:
    function, parameters = question.form.function, question.parameters
    try:
        if question.form.vectorized:
            arrays = {name: np.asarray(values) for name, values in own.items()}
            return mechanism.encode(np.asarray(function(_arrays(data), **parameters | arrays)))
        lists = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in own.items()}
        return mechanism.encode(
            [
                function(value, **parameters | {k: v[at] for k, v in lists.items()})
                for at, value in enumerate(data)
            ]
        )
    except Exception as error:
        raise Unlistable(f"{question.name} fails on a value of the domain ({error})") from None


def _picked(values: Any, places: Array) -> Any:
    return (
        np.asarray(values[places]) if hasattr(values, "__array__") else [values[p] for p in places]
    )


def _arrays(data: Sequence[Any]) -> Any:
    if isinstance(data[0], MappingProxyType):
        return {name: np.array([row[name] for row in data]) for name in cast(Any, data[0])}
    return np.array(data)
