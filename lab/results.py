"""What a result may offer the command line, and the tables of those that offer nothing.

Every method here is optional. A result that has one gains the matching option of `deniable run`.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard, cast, runtime_checkable

import numpy as np

from ..mechanisms import LEVEL, Array, Categories, Estimate, project_onto_simplex
from ..transcripts import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Table = dict[str, list[Any]]


@runtime_checkable
class Tabular(Protocol):
    def table(self) -> Table:
        """Columns of one length. They are printed, and `--table FILE` writes them."""
        ...


@runtime_checkable
class Queryable(Protocol):
    def query(self, text: str, /) -> Any:
        """The answer to `--query TEXT`. Raises `ParameterError` if the text makes no sense."""
        ...


@runtime_checkable
class Synthesizing(Protocol):
    def synthetic(self, rows: int, seed: int | None, /) -> Mapping[str, Array]:
        """The columns of `rows` made-up people, for `--synthetic FILE`."""
        ...


@runtime_checkable
class Plottable(Protocol):
    def plot(self, axes: "Axes", truth: Any, /) -> None:
        """Draw for `--plot IMAGE`. `truth` is `None` without `--compare`."""
        ...


@runtime_checkable
class Serializable(Protocol):
    def as_json(self) -> Any:
        """What `--json` prints, in place of the result's fields."""
        ...


def offers(result: object, method: str) -> bool:
    """Whether its class has this method. A field that happens to have the name does not count."""
    return callable(getattr(type(result), method, None))


def as_json(result: Any) -> Any:
    return plain(cast(Serializable, result).as_json() if offers(result, "as_json") else result)


def is_estimates(result: object) -> TypeGuard[Mapping[Any, Estimate]]:
    values = cast(Mapping[Any, Any], result).values() if isinstance(result, Mapping) else ()
    return bool(values) and all(isinstance(value, Estimate) for value in values)


def is_grouped_estimates(result: object) -> TypeGuard[Mapping[Any, Mapping[Any, Estimate]]]:
    values = cast(Mapping[Any, Any], result).values() if isinstance(result, Mapping) else ()
    return bool(values) and all(map(is_estimates, values))


def are_shares(estimates: Mapping[Any, Estimate], domain: Any) -> bool:
    """Whether they are a whole histogram. Means, or a few shares, do not add up to 1."""
    return isinstance(domain, Categories) and list(estimates) == list(domain)


def table_of(
    result: Any, domain: Any = None, truth: Any = None, groups: Mapping[Any, int] | None = None
) -> Table | None:
    """A result as columns, with the truth where it fits beside them; `None` if it is no table.

    With `groups`, which gives the number of users in each, the result has a part for each.
    """
    if groups and all(part_of(result, name) is not None for name in groups):
        parts: dict[Any, Table] = {}
        for name, users in groups.items():
            part, own = part_of(result, name), part_of(truth, name)
            alone = {"result": [part]} | ({"truth": [own]} if np.isscalar(own) else {})
            table = table_of(part, domain, own) or alone
            parts[name] = {"users": [users] * len(next(iter(table.values())))} | table
        return _stacked("group", parts)
    if offers(result, "table"):
        table = {name: list(column) for name, column in cast(Tabular, result).table().items()}
        return table if "truth" in table else _with_truth(table, truth)
    if isinstance(result, Estimate):
        return _of_estimates([result]) | ({"truth": [truth]} if np.isscalar(truth) else {})
    if is_estimates(result):
        return _of_histogram(result, domain, truth)
    if is_grouped_estimates(result):
        return _of_groups(result, domain, truth)
    if is_estimates(entries := numbered(result)):
        return _of_histogram(entries, None, numbered(truth))
    return None


def numbered(vector: Any) -> dict[int, Any]:
    """A vector's entries by position; empty for anything else."""
    is_vector = getattr(vector, "ndim", 0) == 1 or vector.__class__ in (list, tuple)
    return dict(enumerate(cast(Iterable[Any], vector))) if is_vector else {}


def part_of(whole: Any, name: Any) -> Any:
    return cast(Mapping[Any, Any], whole).get(name) if isinstance(whole, Mapping) else None


def _of_estimates(estimates: list[Estimate]) -> Table:
    errors = [estimate.se for estimate in estimates]
    return {
        "estimate": [estimate.value for estimate in estimates],
        **({"se": errors} if any(se is not None for se in errors) else {}),
        "low": [estimate.low for estimate in estimates],
        "high": [estimate.high for estimate in estimates],
    }


def _of_histogram(estimates: Mapping[Any, Estimate], domain: Any, truth: Any) -> Table:
    is_whole = are_shares(estimates, domain)
    table = {"category" if is_whole else "item": [*estimates]} | _of_estimates(
        [*estimates.values()]
    )
    if is_whole:
        table["projected"] = project_onto_simplex(table["estimate"]).tolist()
    return _with_truth(table, truth)


def _with_truth(table: Table, truth: Any) -> Table:
    """With a column for the truth, if that maps what the first column holds to numbers."""
    names: Iterable[Any] = next(iter(table.values()), ())
    truths = [part_of(truth, name) if np.isscalar(name) else None for name in names]
    found = sum(map(np.isscalar, truths))
    return table | {"truth": truths} if found and found == len(truth) else table


def _of_groups(groups: Mapping[Any, Mapping[Any, Estimate]], domain: Any, truth: Any) -> Table:
    parts: dict[Any, Table] = {}
    for name, estimates in groups.items():
        part = _of_histogram(estimates, part_of(domain, name) or domain, part_of(truth, name))
        parts[name] = dict(zip(["category", *list(part)[1:]], part.values(), strict=True))
    return _stacked("attribute" if isinstance(domain, Mapping) else "group", parts)


def _stacked(label: str, parts: Mapping[Any, Table]) -> Table:
    """One table under the other, with each one's name in a first column."""
    if any(label in part for part in parts.values()):
        label = "by"
    rows = [
        {label: name, **dict(zip(part, cells, strict=True))}
        for name, part in parts.items()
        for cells in zip(*part.values(), strict=True)
    ]
    # A part may lack a column, so the fullest row gives their order.
    columns = dict.fromkeys(column for row in [max(rows, key=len), *rows] for column in row)
    return {column: [row.get(column) for row in rows] for column in columns}


def level_of(result: Any) -> float:
    """That of the first estimate in a result."""
    if isinstance(result, Estimate):
        return result.level
    is_mapping = isinstance(result, Mapping)
    parts = cast(Mapping[Any, Any], result) if is_mapping else numbered(result)
    return next(map(level_of, parts.values()), LEVEL)


def interval_name(result: Any) -> str:
    return f"{100 * level_of(result):.10g}% interval"
