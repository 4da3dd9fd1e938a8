"""From a file's name to its people's columns."""

import contextlib
import io
import sys
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import attrs
import numpy as np
from numpy.typing import NDArray

from ...mechanisms import Domain
from ._cells import Cells
from ._delimited import open_text
from ._errors import DataFileError
from ._excel import open_workbook
from ._grid import Body, Grid, Header, Reading
from ._header import choose_grid, name_key, positions_of
from ._layout import ORDINARY, Layout
from ._numbers import sways_decimal_mark
from ._parquet import open_parquet
from ._strays import Sieve

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MAX_PEOPLE = 2**63 - 1


@attrs.frozen(eq=False)
class Sheet:
    """The wanted columns of a file, without the rows that are not people."""

    columns: dict[str, Cells]
    counts: NDArray[np.int64] | None
    notices: list[str]
    _locate: Callable[[int], str] = attrs.field(repr=False)

    def locate(self, row: int) -> str:
        """Where a data row, counted from 0, stands: "survey.csv, line 17". Slow."""
        return self._locate(row)


def read_table(
    source: str | Path,
    columns: Sequence[str] = (),
    *,
    counts: str | None = None,
    numeric: bool | Collection[str] = False,
    layout: Layout = ORDINARY,
    domain: Domain | Mapping[str, Domain] | None = None,
    multi: str | None = None,
) -> Sheet:
    """Read columns from a CSV, TSV, Excel or Parquet file.

    Args:
        source: A local file, or "-" for standard input. Its content decides the format.
        columns: Names, in any case. Without them, all named columns but `counts` are read.
        counts: The column that says how many people each row stands for.
        numeric: The columns, or True for all, whose texts are not needed: only `Cells.array`.
        layout: The reading options.
        domain: What the columns may hold, for all or by name. A value of it is never taken
            for a name, a total or a note.
        multi: Joins the filled cells of a question that has a column for each option.
            Without it, a person who fills several is refused.
    """
    wanted = [*columns, *([] if counts is None else [counts])]
    keys = [name_key(column) for column in wanted]
    if "" in keys:
        raise DataFileError(f"{source}: a column's name cannot be empty. Give one from the header.")
    if len(set(keys)) < len(keys):
        twice = next(column for i, column in enumerate(wanted) if keys[i] in keys[:i])
        raise DataFileError(f"{source}: the column {twice!r} is asked for twice. Name it once.")
    with _open_file(source) as (file, name), _open_grids(file, name, wanted) as grids:
        grid, header = choose_grid(grids, wanted, name)
        if not columns:
            columns = [column for column in header.names if name_key(column) not in ("", *keys)]
        numeric = columns if numeric is True else numeric or ()
        return _read_sheet(grid, header, columns, counts, numeric)


@contextlib.contextmanager
def _open_file(source: str | Path) -> Generator[tuple[BinaryIO, str]]:
    """A file that can be read twice, which a pipe cannot, and its name."""
    if str(source) == "-":
        yield io.BytesIO(sys.stdin.buffer.read()), "standard input"
        return
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(Path(source).open("rb"))
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise DataFileError(
                f"{source}: cannot read it ({reason}). Give a local file, or - for standard input."
            ) from None
        yield file if file.seekable() else io.BytesIO(file.read()), str(source)


@contextlib.contextmanager
def _open_grids(file: BinaryIO, name: str, wanted: Sequence[str]) -> Generator[Iterable[Grid]]:
    opening = file.read(2**16)
    file.seek(0)
    if opening.startswith(b"PAR1") and b"\0" in opening:
        with open_parquet(file.read(), name) as grid:
            yield [grid]
    elif opening.startswith(_WORKBOOK_SIGNATURES):
        yield open_workbook(file.read(), name)
    else:
        yield [open_text(file, name, wanted)]


def _read_body(grid: Grid, header: Header, exact: Sequence[int], numeric: Collection[int]) -> Body:
    readings: dict[int, Reading] = {at: "numbers" if at in numeric else "text" for at in exact}
    readings.setdefault(0, "glance")
    body = grid.body(header, readings)
    # Figures took the point for the decimal mark. If other cells cast doubt, texts must decide.
    for column in body.columns.values():
        if len(column.figures) and any(map(sways_decimal_mark, filter(None, column.labels))):
            return _read_body(grid, header, exact, ())
    return body


def _read_sheet(
    grid: Grid, header: Header, columns: Sequence[str], counts: str | None, numeric: Collection[str]
) -> Sheet:
    positions = positions_of(columns, header, grid)
    count_position = None if counts is None else positions_of([counts], header, grid)[0]
    wanted = positions if count_position is None else [*positions, count_position]
    # The sieve also needs the columns in which a total's label or a surplus cell would stand.
    named = len(header.names)
    label_columns = range(0 if counts is None else min(named, 4))
    overflow = [named] if header.width > named else []
    exact = list(dict.fromkeys([*wanted, *label_columns, *overflow]))
    numeric_keys = set[str]() if grid.point_may_group else set(map(name_key, numeric))
    as_figures = [at for at in positions if name_key(header.names[at]) in numeric_keys]
    body = _read_body(grid, header, exact, as_figures)
    sieve = Sieve(grid, header, body, count_position)
    sieve.sift(wanted)
    kept, locate_in_body = sieve.kept, body.locate

    def locate(row: int) -> str:
        return locate_in_body(int(np.flatnonzero(kept)[row]))

    def people(position: int) -> Cells:
        column = header.names[position]
        cells = body.columns[position]
        return Cells(
            cells.keep(kept),
            lambda row: f"{locate(row)}, column {column!r}",
            grid.point_may_group,
        )

    return Sheet(
        {header.names[position]: people(position) for position in positions},
        None if count_position is None else _to_counts(people(count_position), grid.name),
        sieve.notices,
        locate,
    )


def _to_counts(cells: Cells, name: str) -> NDArray[np.int64]:
    values = cells.numbers(whole=True)
    wrong = {
        label
        for label, value in zip(cells.labels, values, strict=True)
        if value is None or value % 1 or not 0 <= value <= _MAX_PEOPLE
    }
    if wrong:
        raise cells.refusal(
            wrong.__contains__, "is not a count. Write a whole number of people, 0 or more."
        )
    counts = np.array(values, np.int64)[cells.codes]
    if counts.sum(dtype=float) >= _MAX_PEOPLE:
        raise DataFileError(f"{name}: the counts add up to over 2⁶³. Is this the right column?")
    return counts
