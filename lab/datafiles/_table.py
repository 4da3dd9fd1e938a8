"""From a file's name to its people's columns."""

import contextlib
import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from pathlib import Path

import attrs
import numpy as np
from numpy.typing import NDArray

from ._cells import Cells, keep_rows
from ._delimited import open_text
from ._errors import DataFileError
from ._excel import open_workbook
from ._grid import Grid, Header
from ._header import choose_grid, name_key, positions_of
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
    source: str | Path, columns: Sequence[str] = (), *, counts: str | None = None
) -> Sheet:
    """Read columns from a CSV, TSV, Excel or Parquet file.

    Args:
        source: A local file, or "-" for standard input. Its content decides the format.
        columns: Names, in any case. Without them, all named columns but `counts` are read.
        counts: The column that says how many people each row stands for.
    """
    wanted = [*columns, *([] if counts is None else [counts])]
    keys = [name_key(column) for column in wanted]
    if "" in keys:
        raise DataFileError(f"{source}: a column's name cannot be empty. Give one from the header.")
    if len(set(keys)) < len(keys):
        twice = next(column for i, column in enumerate(wanted) if keys[i] in keys[:i])
        raise DataFileError(f"{source}: the column {twice!r} is asked for twice. Name it once.")
    raw, name = _read_bytes(source)
    with _open_grids(raw, name, wanted) as grids:
        grid, header = choose_grid(grids, wanted, name)
        if not columns:
            columns = [column for column in header.names if name_key(column) not in ("", *keys)]
        return _read_sheet(grid, header, columns, counts)


def _read_bytes(source: str | Path) -> tuple[bytes, str]:
    if str(source) == "-":
        return sys.stdin.buffer.read(), "standard input"
    try:
        return Path(source).read_bytes(), str(source)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise DataFileError(
            f"{source}: cannot read it ({reason}). Give a local file, or - for standard input."
        ) from None


@contextlib.contextmanager
def _open_grids(raw: bytes, name: str, wanted: Sequence[str]) -> Generator[Iterable[Grid]]:
    if raw.startswith(b"PAR1") and b"\0" in raw:
        with open_parquet(raw, name) as grid:
            yield [grid]
    elif raw.startswith(_WORKBOOK_SIGNATURES):
        yield open_workbook(raw, name)
    else:
        yield [open_text(raw, name, wanted)]


def _read_sheet(grid: Grid, header: Header, columns: Sequence[str], counts: str | None) -> Sheet:
    positions = positions_of(columns, header, grid)
    count_position = None if counts is None else positions_of([counts], header, grid)[0]
    wanted = positions if count_position is None else [*positions, count_position]
    # The sieve also needs the columns in which a total's label or a surplus cell would stand.
    named = len(header.names)
    label_columns = range(0 if counts is None else min(named, 4))
    overflow = [named] if header.width > named else []
    exact = list(dict.fromkeys([*wanted, *label_columns, *overflow]))
    body = grid.body(header, exact, glanced=[] if 0 in exact else [0])
    sieve = Sieve(grid, header, body, count_position)
    sieve.sift(wanted)
    kept, locate_in_body = sieve.kept, body.locate

    def locate(row: int) -> str:
        return locate_in_body(int(np.flatnonzero(kept)[row]))

    def people(position: int) -> Cells:
        cells = body.columns[position] if kept.all() else keep_rows(body.columns[position], kept)
        column = header.names[position]
        return Cells(
            cells.labels,
            cells.codes,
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
