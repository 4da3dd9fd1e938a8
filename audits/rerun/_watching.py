"""The view test, on the caller's data if there is any."""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

import attrs

from ...actors import Bound
from ...mechanisms import Coins, ParameterError
from ..statistical import view_test
from ._neighbours import neighbours
from ._recording import Recording
from ._subjects import Given, Subject, Tables, replaced, subjects
from ._terms import Claim, Effort, Ruling, spent_in

_MOST_ROWS = 2000
_MOST_TRIES = 64
_ALL_ALIKE = "one and the same output"

Observers = Sequence[int | str] | None


def watch(
    bound: Bound[Any], observers: Observers, given: Given, asked: Claim, effort: Effort
) -> Ruling:
    name, pairs, claim = bound.protocol.name, None, bound.budget
    for option, value in given.options.items():
        if option != "counts" and value is not None and value is not False:
            raise ParameterError(f"The view test takes no {option}. Leave that option out.")
    if given.data is not None or given.inputs is not None:
        recording = Recording(_subject(bound, observers, given, effort.seed), effort.seed)
        bound = recording.subject.bound
        claim = bound.budget or spent_in(recording.transcript)
        pairs = list(_pairs(recording, observers, is_secure=claim is None))
        if not pairs:
            raise ParameterError(
                "The view test found no row to change. Give --data or --inputs with at least two "
                "values, and with a row that no observer holds."
            )
    if asked.over(claim) != claim:
        own = f"its own claim, {claim}" if claim else "what its output shows, or what it spends"
        raise ParameterError(
            f"The view test holds {name} to {own}, and takes no other. Leave out the claim, "
            "or declare it in the protocol with budget=."
        )
    finding = view_test(bound, pairs=pairs, observers=observers, **effort.keywords)
    if _ALL_ALIKE in finding.tried:
        finding = attrs.evolve(finding, tried=f"{finding.tried} Try more --users, or --data.")
    return Ruling(finding, claim)


def _subject(bound: Bound[Any], observers: Observers, given: Given, seed: int) -> Subject:
    """The data as given, or a sample if it is long; of inputs, the fewest rows that will do."""
    plan = bound.protocol.plan
    if plan.hooks["leaks"] is not None:
        raise ParameterError(
            f"{plan.name} declares a leak, so the view test must choose inputs that agree on it. "
            "Leave out --data, --users and --inputs, or call view_test with pairs of your own."
        )
    found = subjects(bound, given, seed)
    if given.data is not None:
        first = next(found)
        rest = takewhile(lambda each: not each.is_padded and each.size <= _MOST_ROWS, found)
        return [first, *rest][-1]
    last_row = max((actor for actor in observers or () if isinstance(actor, int)), default=0)
    first = next(found)
    return first if first.size > last_row + 1 else next(found, first)


def _pairs(
    recording: Recording, observers: Observers, *, is_secure: bool
) -> Iterator[tuple[Any, Any]]:
    """Against an ε, neighbours. A secure protocol must hide any change that its output does."""
    subject, watching = recording.subject, set(observers or ())
    parties = ("alice", "bob") if len(subject.tables) > 1 else ("",)
    for table, rows in enumerate(subject.tables):
        if parties[table] in watching:
            continue
        changes = neighbours(subject, recording.transcript, Coins(recording.seed))
        hidden = (each for each in changes if each.table == table and each.row not in watching)
        others = (each.tables for each in islice(hidden, _MOST_TRIES))
        runnable = (tables for tables in others if _runs(recording, tables))
        found = list(islice(runnable, 4 if is_secure else 2))
        free = [row for row in range(len(rows)) if row not in watching]
        for order in (free[::-1], free[1:] + free[:1]) if is_secure else ():
            source = dict(zip(free, order, strict=True))
            moved = [rows[source.get(row, row)] for row in range(len(rows))]
            tables = replaced(subject.tables, table, moved)
            found += [tables] if repr(moved) != repr(rows) and _runs(recording, tables) else []
        yield from ((subject.data(subject.tables), subject.data(tables)) for tables in found)


def _runs(recording: Recording, tables: Tables) -> bool:
    try:
        return not recording.subject.run(tables, seed=recording.seed).skipped
    except Exception:
        return False
