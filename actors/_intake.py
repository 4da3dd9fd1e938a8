"""Takes in a run's data: who holds which rows, and what is public about them."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from ..mechanisms import ParameterError
from ..transcripts.records import MAX_USERS
from ._containers import as_data
from ._data import Data, Numbers, Table
from ._errors import DataError
from ._parsing import Domains, Holding, lists_rows, observed_values, parse
from ._plan import Plan
from ._settings import Settings

Holdings = dict[str | None, Holding]


def sources_of(plan: Plan, data: Any, settings: Settings) -> dict[str | None, Data]:
    if isinstance(data, range) and data[MAX_USERS:]:
        raise DataError(f"{data} is past the limit of {MAX_USERS:,} rows in one run.")
    if plan.model != "two-party":
        return {"curator" if plan.model == "central" else None: as_data(data)}
    pair = cast(Sequence[Any], data) if isinstance(data, tuple | list) else ()
    if len(pair) != 2 or settings.counts is not None:
        raise DataError(f"{plan.name} needs a pair of inputs, one for each party, and no counts.")
    return {"alice": as_data(pair[0]), "bob": as_data(pair[1])}


def read_from_data(
    plan: Plan, values: Mapping[str, Any], sources: Mapping[str | None, Data], missing: Any
) -> dict[str, Any]:
    wanted = [name for name in ("categories", "low", "high") if name in plan.public_parameters]
    wanted = [name for name in wanted if values.get(name) is None]
    if not wanted or len(sources) > 1:
        raise ParameterError(f"{plan.name} has no categories or bounds left to read from the data.")
    data = next(iter(sources.values()))
    columns = data.columns if isinstance(data, Table) else {"": data}
    seen = {name: observed_values(column, missing) for name, column in columns.items()}
    if not all(seen.values()):
        raise DataError(_NOBODY)
    lows, highs = ([values[end] for values in seen.values()] for end in (0, -1))
    found: dict[str, Any] = {"categories": seen, "low": lows, "high": highs}
    if not isinstance(data, Table):
        found = {"categories": seen[""], "low": lows[0], "high": highs[0]}
    return {name: found[name] for name in wanted}


_NOBODY = "The data has no rows that are filled in, and a run needs at least 1 person."


def holdings_of(
    sources: Mapping[str | None, Data], domain: Domains, settings: Settings
) -> Holdings:
    holdings: Holdings = {}
    for holder, data in sources.items():
        held = parse(data, domain, settings.counts, settings.missing, aligned=len(sources) > 1)
        if not held.size:
            raise DataError(_NOBODY)
        holdings[holder] = held if holder else held.expanded()
    return holdings


def columns_of(data: Data, domain: Domains, is_shaped: bool) -> list[str]:
    """A table's column names; a 2-D array's are "0", "1" and so on.

    They are public, so they come from a container with a shape or from a domain that enforces
    one: in a bare list of rows, one person decides whether all rows are alike.
    """
    if domain is None and not is_shaped:
        return []
    if isinstance(data, Table):
        return list(data.columns)
    has_cells = isinstance(data, Numbers) if domain is None else not lists_rows(domain)
    first = data.one(0)
    return (
        [str(cell) for cell in range(len(first))] if has_cells and first.__class__ is tuple else []
    )
