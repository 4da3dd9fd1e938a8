"""Find the header among title rows, and the wanted columns in it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from .._spelling import near_names
from ._errors import HEAD_ROWS, MAX_COLUMNS, DataFileError, excerpt
from ._grid import Grid, Header, Row, extent, filled
from ._numbers import is_number

NOTE = re.compile(
    r"(#|\*+|//|†|©)\s|\*+[a-z]+ |\(?\d+ (rows?|records?)\b|end of (report|file|data)"
    r"|(data )?(sources?|notes?|quelle|fuente|fonte|hinweis)\s*:"
    r"|(generated|exported|downloaded|printed|created|last updated)(:| (on|at|by|from)\b| \d)",
    re.IGNORECASE,
)


def name_key(name: str) -> str:
    """What is left of a name without its case, spacing and way of composing accents."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").casefold().split())


def find_header(grid: Grid, wanted: Sequence[str]) -> Header | None:
    """The first row that holds the wanted names and is neither a title nor a person."""
    rows = grid.head[:1] if grid.has_schema else grid.head
    keys = set(map(name_key, wanted))
    usual_extent = _commonest(extent(row) for row in rows if any(row))
    holders = [i for i, row in enumerate(rows) if any(row) and keys <= set(map(name_key, row))]
    if keys:
        holders = [i for i in holders if not _is_person(rows, i, keys)]
    if not holders:
        return None
    index = next((i for i in holders if not _is_title(rows, i, usual_extent)), holders[0])
    names = rows[index][: extent(rows[index])]
    if len(names) > MAX_COLUMNS:
        raise DataFileError(
            f"{grid.locate(index)}: {len(names):,} columns, but at most {MAX_COLUMNS:,} are "
            "read. Save only the columns that you need."
        )
    # Some programs end each row with a delimiter, but not the header; some do the reverse.
    below = [row for row in rows[index + 1 :] if any(row)]
    widths = [len(row) for row in below if extent(row) <= len(names) <= len(row)]
    width = _commonest([len(rows[index]), *widths])
    return Header(index, names, width)


def _commonest(sizes: Iterable[int]) -> int:
    return max(Counter(sizes).most_common(1), default=(0, 0))[0]


def _is_person(rows: Sequence[Row], index: int, keys: set[str]) -> bool:
    """Whether the wanted names are merely values here, as when "male" is asked for."""
    row = rows[index]
    if index == 0 or filled(rows[index - 1]) < filled(row):
        return False
    if any(map(is_number, row)):
        return True
    as_full_above = sum(filled(above) >= filled(row) for above in rows[:index])
    if filled(row) > 1 and as_full_above > 1:
        return True
    position = next(i for i, cell in enumerate(row) if name_key(cell) in keys)
    return any(row[position] in below[position : position + 1] for below in rows[index + 1 :])


def _is_title(rows: Sequence[Row], index: int, usual_extent: int) -> bool:
    row, below = rows[index], rows[index + 1 :]
    rival = next((other for other in below if extent(other) >= usual_extent), None)
    if rival is None:
        return False
    if NOTE.match(row[0]) and filled(row) < max(usual_extent, 2):
        return True
    if filled(row) == 1 < min(usual_extent, filled(rival)):
        return True
    if any(map(is_number, rival)):
        return False
    if rival is below[0] and filled(row) < filled(rival) and "" in row[1 : extent(row)]:
        return True  # Names of groups of columns, in merged cells.
    set_apart = not all(map(any, below[:4]))
    if set_apart and (any(cell[:1].isdigit() for cell in row) or row[0].endswith(":")):
        return True
    return 2 * filled(row) <= filled(rival) or (not any(below[0]) and " " in row[0])


def choose_grid(grids: Iterable[Grid], wanted: Sequence[str], name: str) -> tuple[Grid, Header]:
    """The first grid that holds the wanted columns."""
    names: list[str] = []
    for grid in grids:
        if header := find_header(grid, wanted):
            return grid, header
        if header := find_header(grid, ()):
            names += filter(None, header.names)
    if not names:
        raise DataFileError(
            f"{name}: the file is empty, or has no header in its first {HEAD_ROWS} rows. It "
            "needs a row of column names, and then a row for each person."
        )
    spelling = {name_key(known): known for known in names}
    unknown = next((column for column in wanted if name_key(column) not in spelling), None)
    if unknown is None:
        raise DataFileError(f"{name}: no one sheet holds all of {excerpt(wanted)}. Join them.")
    guesses = " or ".join(excerpt([spelling[k]]) for k in near_names(name_key(unknown), spelling))
    listed = ", ".join(excerpt([known]) for known in list(spelling.values())[:20])
    raise DataFileError(
        f"{name}: no column is called {unknown!r}. "
        + (f"Did you mean {guesses}? " if guesses else "")
        + f"Its columns are {listed}"
        + (f" and {len(spelling) - 20:,} more." if len(spelling) > 20 else ".")
    )


def positions_of(wanted: Sequence[str], header: Header, grid: Grid) -> list[int]:
    places: dict[str, list[int]] = {}
    for position, name in enumerate(header.names):
        places.setdefault(name_key(name), []).append(position)
    for name in wanted:
        first, *others = places[name_key(name)]
        if others:
            raise DataFileError(
                f"{grid.locate(header.index)}: columns {first + 1} and {others[0] + 1} are both "
                f"called {name!r}. Rename one of them."
            )
    return [places[name_key(name)][0] for name in wanted]
