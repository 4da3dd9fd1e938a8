"""A file's columns, as the data that one protocol takes.

A file holds only text. The protocol's domain says whether "007" is a label or a number.
"""

import math
import re
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal, cast

import attrs
import numpy as np

from ..actors import Bound, Coded, DataError, ModelError, Options
from ..mechanisms import (
    AnswerError,
    Bounds,
    BudgetError,
    Categories,
    Domain,
    ParameterError,
    YesNo,
)
from ._questions import expects_booleans
from .datafiles import (
    ORDINARY,
    Cells,
    DataFileError,
    Layout,
    Sheet,
    is_missing,
    name_key,
    read_table,
)
from .parameters import guess

Shape = Literal["column", "table", "unknown"]
_ZERO_PADDED = re.compile(r"0[0-9]+")
_MANY_LABELS = 1000
_BOOLEANS = Categories([False, True])


@attrs.frozen(eq=False)
class Input:
    """`.run` takes `data` and `options`. `notices` say how the sheet's cells were understood."""

    data: Any
    options: Options
    notices: list[str]
    sheet: Sheet
    protocol: str
    shape: Shape

    @contextmanager
    def explaining(self) -> Generator[None]:
        """Restate a run's complaints about the data in terms of the file."""
        names = list(self.sheet.columns)
        try:
            yield
        except (ModelError, BudgetError, OSError):
            raise
        except Exception as error:
            if self.shape == "column" and isinstance(self.data, Mapping):
                raise _one_column_only(self.protocol, names) from None
            fault = error
            if isinstance(error, DataError) and error.row is not None:
                column = error.column or (names[0] if len(names) == 1 else None)
                place = self.sheet.locate(error.row) + (f", column {column!r}" if column else "")
                fault = DataFileError(f"{place}: {error.reason}")
            if self.shape == "table" and len(names) == 1:
                fault.add_note(f"{self.protocol} takes several columns, but got only {names[0]}.")
            elif self.shape == "unknown" and not isinstance(error, ParameterError):
                fault.add_note(_what_a_datum_was(names, isinstance(self.data, Mapping)))
            for notice in self.sheet.notices:  # a guess about the file may be the cause
                fault.add_note(notice)
            raise fault from None


def read_input(
    bound: Bound[Any],
    source: str,
    columns: Sequence[str] = (),
    *,
    counts: str | None = None,
    missing: str | None = None,
    categories_from_data: bool = False,
    layout: Layout = ORDINARY,
    multi: str | None = None,
) -> Input:
    """Read what `bound` needs. With no `columns`, those that its domain names, or else all."""
    domain = None if categories_from_data else bound.domain
    wanted = columns or (list(domain) if isinstance(domain, dict) else ())
    if isinstance(domain, dict):
        numeric = [column for column, held in domain.items() if isinstance(held, Bounds)]
    else:
        numeric = isinstance(domain, Bounds)
    sheet = read_table(
        source, wanted, counts=counts, numeric=numeric, layout=layout, domain=domain, multi=multi
    )
    return input_from(
        sheet, bound, missing, chosen=bool(columns), categories_from_data=categories_from_data
    )


def input_from(
    sheet: Sheet, bound: Bound[Any], missing: Any, *, chosen: bool, categories_from_data: bool
) -> Input:
    """`chosen` says that the user named the sheet's columns. `missing` may be as it was typed."""
    name, cells = bound.protocol.name, sheet.columns
    domain = None if categories_from_data else bound.domain
    if isinstance(domain, dict):
        declared = {name_key(column): column for column in domain}
        cells = {declared.get(name_key(column), column): held for column, held in cells.items()}
        domains, shape = {column: domain.get(column) for column in cells}, "table"
    else:
        domains, shape = dict.fromkeys(cells, domain), _shape_of(bound)
    is_pair = bound.protocol.plan.model == "two-party" and not isinstance(domain, dict)
    if is_pair and len(cells) != 2:
        raise ParameterError(
            f"{name} needs two columns, Alice's and then Bob's, but got {len(cells)} "
            f"({_listed(list(cells))}). Give --column twice."
        )
    if not is_pair and len(cells) > 1 and shape == "column" and not chosen:
        raise _one_column_only(name, list(cells))
    undeclared = [] if categories_from_data else [c for c in cells if domains[c] is None]
    yes_no = [column for column in undeclared if _is_yes_no(cells[column])]
    as_booleans = yes_no if yes_no and expects_booleans(bound.protocol) else []
    domains |= dict.fromkeys(as_booleans, _BOOLEANS)
    table = {column: _column(held, domains[column]) for column, held in cells.items()}
    if is_pair:
        data, shape = tuple(table.values()), "column"
    else:
        data = table if len(table) != 1 or shape == "table" else next(iter(table.values()))
    if domain is None and not categories_from_data and isinstance(missing, str):
        missing = _like_the_cells(missing, has_booleans=bool(as_booleans))
    options = Options(
        counts=sheet.counts, missing=missing, categories_from_data=categories_from_data
    )
    notices = [_how_yes_no_arrives(name, yes_no, bool(as_booleans))] if yes_no else []
    return Input(data, options, notices, sheet, name, shape)


def _is_yes_no(cells: Cells) -> bool:
    return any(cells.labels) and bool(_booleans(cells.labels)) and cells.typed() == cells.labels


def _like_the_cells(text: str, *, has_booleans: bool) -> Any:
    value = guess(text)
    if not isinstance(value, bool | str):
        return value
    return bits[0] if has_booleans and (bits := _booleans([text])) else text


def _how_yes_no_arrives(protocol: str, names: Sequence[str], as_booleans: bool) -> str:
    opening = f"{protocol} gets the yes/no answers in {_listed(names)} as"
    if as_booleans:
        return f"{opening} True and False."
    return (
        f'{opening} text, and "no" is true in an `if`. For True and False, '
        "annotate a question's datum with bool, or declare the domain YesNo()."
    )


def _shape_of(bound: Bound[Any]) -> Shape:
    """What a protocol takes, to judge by its own sample data."""
    try:
        sample = bound.instance(64, seed=0).data
    except Exception:  # it makes none, or none so small
        return "unknown"
    if isinstance(sample, Mapping):
        return "table"
    rows: Any = sample.values if isinstance(sample, Coded) else sample
    with suppress(TypeError, LookupError):
        return "column" if np.isscalar(rows[0]) else "table"
    return "unknown"


def _column(cells: Cells, domain: Domain | None) -> Any:
    if isinstance(domain, Bounds) and not cells.all_labelled:
        return cells.array(whole=_is_whole(domain))
    values = _values(cells, domain)
    if len(values) > _MANY_LABELS and {*map(type, values)} in ({int}, {float}, {float, type(None)}):
        with suppress(OverflowError):  # the runtime checks an array at once, and labels one by one
            kind = int if int in (type(values[0]), type(values[1])) else float
            return np.array(values, kind)[cells.codes]
    return Coded([math.nan if value is None else value for value in values], cells.codes)


def _values(cells: Cells, domain: Domain | None) -> Sequence[Any]:
    labels = cells.labels
    if isinstance(domain, Bounds):
        return cells.numbers(whole=_is_whole(domain))
    if isinstance(domain, YesNo):
        named = {name_key(spelling) for spelling in (domain.yes, domain.no) if spelling}
        return [None if x and is_missing(x) and name_key(x) not in named else x for x in labels]
    if isinstance(domain, Categories):
        values = cast(Sequence[Any], domain.values)
        if len(values) == 2 and set(values) == {False, True} and (bits := _booleans(labels)):
            return bits
        are_numbers = isinstance(values, range) or {*map(type, values)} <= {int, float}
        return cells.typed() if are_numbers else labels
    if domain is not None or any(label and _ZERO_PADDED.fullmatch(label) for label in labels):
        return labels
    return cells.typed()


def _is_whole(bounds: Bounds) -> bool:
    return type(bounds.low) is int and type(bounds.high) is int


def _booleans(labels: Sequence[str | None]) -> list[bool | None] | None:
    try:
        return [None if label is None else YesNo().parse(label) for label in labels]
    except AnswerError:
        return None


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + (", …" if names[12:] else "")


def _one_column_only(protocol: str, names: Sequence[str]) -> ParameterError:
    return ParameterError(
        f"{protocol} takes one column, but got {len(names)}: {_listed(names)}. "
        "Choose one with --column NAME."
    )


def _what_a_datum_was(names: Sequence[str], is_table: bool) -> str:
    if is_table:
        return (
            f"Each datum was a row of {len(names)} columns ({_listed(names)}). "
            "If the protocol takes one value, choose it with --column NAME."
        )
    return (
        f"Each datum was one value, from the column {names[0]}. "
        "If the protocol takes a row, give --column once for each of its columns."
    )
