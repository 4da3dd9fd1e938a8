"""The values that a datum may take, spelled out, and what each question makes of them."""

import itertools
import math
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, cast

import numpy as np

from ...actors import Question
from ...mechanisms import Array, Bounds, Categories, Randomizer, YesNo
from ...transcripts import Each, Known, pack_named, unpack_named

MOST_VALUES = 1 << 14
_GRID = 256
_MOST_CALLS = 3_000_000
_FIRST = np.zeros(1, np.int64)


class Unlistable(Exception):
    """Says why the questions cannot be worked out for every datum."""


class Universe:
    """`is_sampled` means that `values` are only a grid within bounds."""

    def __init__(self, values: Sequence[Any], is_sampled: bool = False) -> None:
        self.values, self.is_sampled = values, is_sampled
        self._codes: dict[int, Array] = {}
        self._questions: dict[int, Question[...]] = {}
        self._calls, self._failure = 0, None

    @classmethod
    def of(cls, domain: Any, columns: list[str]) -> "Universe":
        if domain is None:
            raise Unlistable("the protocol declares no domain")
        domains: dict[str, Any] = dict.fromkeys(columns, domain)
        if domain.__class__ is dict:
            domains = domain
        if not domains:
            return cls(_listed(domain, _GRID), isinstance(domain, Bounds))
        points = max(2, int(1024 ** (1 / len(domains))))
        lists = [_listed(each, points - 1) for each in domains.values()]
        if math.prod(len(values) for values in lists) > MOST_VALUES:
            raise Unlistable(f"its domain has more than {MOST_VALUES:,} values")
        rows: list[Any] = list(itertools.product(*lists))
        if list(domains) != [str(number) for number in range(len(domains))]:
            rows = [MappingProxyType(dict(zip(domains, row, strict=True))) for row in rows]
        return cls(rows, any(isinstance(each, Bounds) for each in domains.values()))

    def __len__(self) -> int:
        return len(self.values)

    def note(self, index: int, question: Question[...], mechanism: Any) -> None:
        """Work a question out while a replay stands at it: its script may change it afterwards.

        Where each user has parameters of their own, that is done for the first alone, as a check.
        """
        if self._failure or not hasattr(mechanism, "encode") or question.form.l1 is not None:
            return
        try:
            is_own = has_own_parameters(question)
            self._calls += 30 if question.form.vectorized and not is_own else len(self)
            if self._calls > _MOST_CALLS:
                raise Unlistable(
                    f"working out its questions for {len(self):,} values would take too long"
                )
            if is_own:
                known = Known()
                frozen = unpack_named(pack_named(question.parameters, known), known)
                self._questions[index] = Question(question.form, frozen)
                self._codes[index] = self._own(index, mechanism, _FIRST)
            else:
                self._codes[index] = self._answer(question, mechanism, self.values, {})
        except Unlistable as failure:
            self._failure = failure

    def codes(self, index: int, mechanism: Randomizer[Any], places: Array) -> Array:
        """The code of every value's true answer: a row for each of `places`, or one for all."""
        if self._failure:
            raise self._failure
        if index not in self._questions:
            return self._codes[index][None]
        if not np.array_equal(self._own(index, mechanism, _FIRST), self._codes[index]):
            raise Unlistable("a question reads a variable that its script changes later")
        return self._own(index, mechanism, places)

    def _own(self, index: int, mechanism: Randomizer[Any], places: Array) -> Array:
        question = self._questions[index]
        own = {
            name: _picked(value.values, places)
            for name, value in question.parameters.items()
            if type(value) is Each
        }
        answers = (self._answer(question, mechanism, [v] * len(places), own) for v in self.values)
        return np.stack(list(answers), axis=1)

    def _answer(
        self,
        question: Question[...],
        mechanism: Randomizer[Any],
        data: Sequence[Any],
        own: dict[str, Any],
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


def has_own_parameters(question: Question[...]) -> bool:
    return Each in map(type, question.parameters.values())


def _picked(values: Any, places: Array) -> Any:
    return (
        np.asarray(values[places]) if hasattr(values, "__array__") else [values[p] for p in places]
    )


def _arrays(data: Sequence[Any]) -> Any:
    if isinstance(data[0], MappingProxyType):
        return {name: np.array([row[name] for row in data]) for name in cast(Any, data[0])}
    return np.array(data)


def _listed(domain: Any, steps: int) -> Sequence[Any]:
    if isinstance(domain, YesNo):
        return [False, True]
    if isinstance(domain, Categories) and len(domain) <= MOST_VALUES:
        return domain.values
    if isinstance(domain, Bounds):
        low, high = domain.low, domain.high
        if low == int(low) and high == int(high) and high - low > 1:
            span = int(high) - int(low)
            return sorted({int(low) + span * step // steps for step in range(steps + 1)})
        return np.linspace(low, high, steps + 1).tolist()
    if isinstance(domain, Categories):
        raise Unlistable(f"its domain has more than {MOST_VALUES:,} values")
    raise Unlistable("its domain cannot be listed")
