"""Finds small data on which a protocol runs, since a probe makes thousands of runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import attrs
import numpy as np

from ...actors import Bound, BudgetError, DataError, Instance, Run
from ...mechanisms import Array, Bounds, Budget, Categories, Coins, ParameterError, YesNo

_SIZES = (4, 24, 200, 2000, 20_000)
_UNLIMITED = 1e12

Tables = tuple[list[Any], ...]
"""The rows of the users or the curator; or of each of two parties."""


@attrs.frozen(eq=False)
class Subject:
    """A protocol with rows that it runs on, and `pool`, other values that a row could hold.

    `refusal` is why the runtime stops this protocol; the subject then runs with no budget.
    """

    bound: Bound[Any]
    tables: Tables
    pool: list[Any]
    options: dict[str, Any]
    refusal: str | None = None
    is_shaped: bool = False
    """The rows came from a table or a 2-D array, whose columns are public."""
    is_closed: bool = False
    """No row can hold a value from outside the pool."""

    def run(self, tables: Tables, **options: Any) -> Run[Any]:
        held = tuple(map(_shaped, tables)) if self.is_shaped else tables
        data = held if held[1:] else next(iter(held))
        settings: dict[str, Any] = {"engine": "batch", **self.options, **options}
        return self.bound.run(data, **settings)


def _shaped(rows: list[Any]) -> Any:
    if rows and rows[0].__class__ is dict:
        return {name: [row[name] for row in rows] for name in rows[0]}
    return np.array(rows) if rows and rows[0].__class__ is tuple else rows


def subjects(
    bound: Bound[Any],
    data: Any,
    inputs: Sequence[Any] | None,
    options: Mapping[str, Any],
    seed: int,
) -> list[Subject]:
    """The two smallest samples that run: of `data`, or else of `inputs`, the protocol's own sample
    data, its domain, or kinds of value that are common."""
    coins, options = Coins(seed).fork("subjects"), dict(options)
    counts, failure = options.pop("counts", None), None
    for samples in _families(bound, data, counts, inputs, coins):
        found: list[Subject] = []
        for sample in samples:
            try:
                found.append(_tried(attrs.evolve(sample, options=options), seed))
            except Exception as error:
                failure = (
                    error if failure is None or not _is_guessing(bound, data, inputs) else failure
                )
            if len(found) == 2 or (found and len(found[-1].tables[0]) >= 200):
                break
        if found:
            return found
    assert failure is not None
    if _is_guessing(bound, data, inputs):
        failure.add_note("The probe had to guess at data. Give it some with --data or --inputs.")
    raise failure


def _tried(subject: Subject, seed: int) -> Subject:
    try:
        subject.run(subject.tables, seed=seed)
    except BudgetError as refusal:
        claim = refusal.transcript.budget
        if claim is None:
            raise
        unlimited = attrs.evolve(claim, epsilon=_UNLIMITED) if claim else Budget(_UNLIMITED)
        options = subject.options | {"budget": unlimited}
        subject = attrs.evolve(subject, options=options, refusal=str(refusal))
        subject.run(subject.tables, seed=seed)
    return subject


def _is_guessing(bound: Bound[Any], data: Any, inputs: Any) -> bool:
    return data is None and inputs is None and bound.protocol.plan.hooks["instance"] is None


def _families(
    bound: Bound[Any], data: Any, counts: Any, inputs: Sequence[Any] | None, coins: Coins
) -> Iterator[Iterator[Subject]]:
    if data is not None:
        yield _subsamples(bound, data, counts, coins)
    elif inputs is not None:
        yield (attrs.evolve(s, is_closed=True) for s in _drawn(bound, list(inputs), coins))
    elif bound.protocol.plan.hooks["instance"] is not None:
        yield _instances(bound, coins)
    else:
        listed = values_of(bound.domain)
        common: list[list[Any]] = [[*range(100)], [*range(1, 6)], [*range(3)], [False, True]]
        common += [[step / 8 for step in range(9)], [(a, b) for a in (0, 1) for b in (0, 1)]]
        yield from (_drawn(bound, values, coins) for values in ([listed] if listed else common))


def values_of(domain: Any) -> list[Any]:
    """Some values of a domain, its extremes among them."""
    if isinstance(domain, YesNo):
        return [False, True]
    if isinstance(domain, Categories):
        return [*domain.values[:: 1 + len(domain) // 257], domain.values[-1]]
    if isinstance(domain, Bounds):
        low, high = domain.low, domain.high
        if isinstance(low, int) and isinstance(high, int):
            return [low + (high - low) * step // 16 for step in range(17)]
        return np.linspace(low, high, 17).tolist()
    if isinstance(domain, dict):
        columns = {name: values_of(each) for name, each in cast(dict[str, Any], domain).items()}
        if all(columns.values()):
            return [{k: v[-step % len(v)] for k, v in columns.items()} for step in range(17)]
    return []


def _parties(bound: Bound[Any]) -> int:
    return 2 if bound.protocol.plan.model == "two-party" else 1


def _drawn(bound: Bound[Any], values: list[Any], coins: Coins) -> Iterator[Subject]:
    if len(values) < 2:
        raise ParameterError(f"inputs must list at least two values, not {values!r}.")
    for size in _SIZES:
        tables = [
            [values[at] for at in coins.below(len(values), size)] for _ in range(_parties(bound))
        ]
        yield Subject(bound, tuple(tables), values, {})


def _tables(bound: Bound[Any], data: Any) -> Tables:
    if _parties(bound) == 2 and not (isinstance(data, tuple | list) and len(cast(Any, data)) == 2):
        raise DataError(f"{bound.protocol.name} needs a pair of inputs, one for each party.")
    parts = cast(list[Any], data if _parties(bound) == 2 else [data])
    listed = [bound.rows(part) for part in parts]
    return tuple([dict(row) if hasattr(row, "keys") else row for row in rows] for rows in listed)


def _subsamples(bound: Bound[Any], data: Any, counts: Any, coins: Coins) -> Iterator[Subject]:
    if isinstance(data, Instance):
        given = {name: value for name, value in bound.parameters.items() if value is not None}
        bound, counts, data = bound.protocol(**{**data.parameters, **given}), data.counts, data.data
    tables, first = _tables(bound, data), data[0] if _parties(bound) == 2 else data
    is_shaped = getattr(first, "ndim", 1) > 1 or hasattr(first, "keys") or hasattr(first, "columns")
    rows, pool = min(map(len, tables)), [row for table in tables for row in table]
    ends = np.cumsum(np.ones(rows) if counts is None else np.asarray(counts, float))
    for size in _SIZES:
        if counts is not None and rows:
            picks: Array = np.digitize(coins.uniform(size), ends[:-1] / float(ends[-1]))
        elif size < rows:
            picks = np.sort(coins.permutation(rows)[:size])
        else:
            break
        yield Subject(
            bound, tuple([table[at] for at in picks] for table in tables), pool, {}, None, is_shaped
        )
    if counts is None:
        yield Subject(bound, tables, pool, {}, None, is_shaped)


def _instances(bound: Bound[Any], coins: Coins) -> Iterator[Subject]:
    for size in (*_SIZES, None):
        try:
            made = bound.instance(size, seed=coins.below(2**63))
        except ParameterError:
            if size is None:
                raise
            continue
        samples = list(_subsamples(bound, made, None, coins))
        yield from samples if size is None else samples[-1:] if made.counts is None else samples
