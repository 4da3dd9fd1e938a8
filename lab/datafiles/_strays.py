"""Tell people from the other rows below a header, in any format.

Whole rows are costly to fetch, so the columns at hand nominate suspects and only those are
fetched. No row is dropped without a notice, but for empty ones at the end.
"""

import re
from collections.abc import Sequence

import numpy as np

from ._column import Column, Indices, Mask
from ._errors import DataFileError, excerpt
from ._grid import Body, Grid, Header, Row, extent, filled
from ._header import NOTE, name_key
from ._numbers import is_missing, is_number, only_digits_and
from ._totals import is_total_label, is_weak_total_label, sums_the_rest

_SUBHEADING = re.compile(r".+\?|\(.+\)|\[.+\]|\{.+\}|:?[-=]{3,}:?|(Open-Ended )?Response")
_MAX_FOOTER_ROWS = 50


class Sieve:
    """Marks the rows that are people in `kept`, and explains the others in `notices`."""

    def __init__(self, grid: Grid, header: Header, body: Body, counts: int | None) -> None:
        self._grid, self._header, self._body, self._counts = grid, header, body, counts
        self._sample = [row for row in grid.head[header.index + 1 :] if any(row)]
        self._words = {position: _words(cells) for position, cells in body.columns.items()}
        self.kept: Mask = np.ones(body.size, bool)
        self.notices = list(grid.notices)

    def sift(self, wanted: Sequence[int]) -> None:
        if any(map(any, self._grid.head[: self._header.index])):
            place = self._grid.locate(self._header.index)
            self.notices.append(f"{place}: took this as the header, and skipped the rows above.")
        empty = np.empty(0, np.intp)
        if not self._grid.has_schema:
            empty = self._empty_rows()
            self.kept[empty] = False
            if len(self._header.names) > 1 or self._is_double_spaced():
                self._skip(empty[empty < self._last_kept()], "an empty row")
                empty = empty[:0]
            self._skip_second_headers(wanted)
        self._skip_footer(wanted)
        self._skip_inner_totals(wanted)
        self._refuse_misfits()
        # In a table of one column, an empty row is how a person's empty cell is saved.
        if len(empty) and len(unanswered := empty[empty < self._last_kept()]):
            self.kept[unanswered] = True
            self._notify(unanswered, "took an empty row as a person with an empty cell")

    def _skip(self, rows: Sequence[int] | Indices, what: str) -> None:
        if len(rows):
            self.kept[rows] = False
            self._notify(rows, f"skipped {what}")

    def _notify(self, rows: Sequence[int] | Indices, what: str) -> None:
        cells = self._body.row(int(rows[0]))
        shown = f": {excerpt(cells)}" if any(cells) else ""
        more = f" (and {len(rows) - 1:,} more below)" if len(rows) > 1 else ""
        self.notices.append(f"{self._body.locate(int(rows[0]))}: {what}{shown}{more}.")

    def _empty_rows(self) -> Indices:
        columns = self._body.columns.values()
        if not all(None in cells.labels for cells in columns):
            return np.empty(0, np.intp)
        blanks = [cells.codes == cells.labels.index(None) for cells in columns]
        suspects = np.flatnonzero(np.logical_and.reduce(blanks))
        misfits, all_read = set(self._body.misfits), len(columns) == self._header.width
        return np.array(
            [
                index
                for index in suspects.tolist()
                if (all_read and index not in misfits) or not any(self._body.row(index))
            ],
            np.intp,
        )

    def _is_double_spaced(self) -> bool:
        """Whether an empty row follows every row, the header too, as after a doubled line end."""
        return self._body.size > 3 and not self.kept[::2].any()

    def _last_kept(self) -> int:
        from_end = int(self.kept[::-1].argmax()) if self.kept.any() else self._body.size
        return self._body.size - 1 - from_end

    def _skip_second_headers(self, wanted: Sequence[int]) -> None:
        keys = [name_key(name) for name in self._header.names]
        suspects: set[int] = set()
        for position in wanted:
            codes = [c for c, word in self._words[position] if name_key(word) in keys]
            suspects.update(self._body.columns[position].rows_with(codes).tolist())
        repeats: list[int] = []
        for index in sorted(suspects):
            row_keys = [name_key(cell) for cell in self._body.row(index) if cell]
            if sorted(row_keys) == sorted(filter(None, keys)):
                if row_keys != list(filter(None, keys)):
                    raise DataFileError(
                        f"{self._body.locate(index)}: a second header puts the columns in another "
                        f"order: {excerpt(self._body.row(index))}. Give both parts one order."
                    )
                repeats.append(index)
        self._skip(repeats, "a repeat of the header")
        self._sample = [row for row in self._sample if name_key(row[0]) != keys[0] or not keys[0]]
        # Survey tools put up to two rows of questions, units or codes under the names.
        for index in np.flatnonzero(self.kept[:10])[:2].tolist():
            if not self._is_subheading(self._body.row(index)):
                break
            self._skip([index], "a second header row")
            self._sample = self._sample[1:]

    def _is_subheading(self, row: Row) -> bool:
        if len(self._header.names) == 1:  # Nothing tells a lone "(years)" from "(refused)".
            return False
        cells = [(position, cell) for position, cell in enumerate(row) if not is_missing(cell)]
        if not cells or any(is_number(cell) or is_total_label(cell) for _, cell in cells):
            return False
        below = self._sample[2:]
        if any(cell in other[at : at + 1] for at, cell in cells for other in self._sample[1:]):
            return False
        if all(_SUBHEADING.fullmatch(cell) for _, cell in cells):
            return True
        # One word among numbers is as likely a person's typing slip, so it takes a second sign.
        words = sum(not re.match(r"\W*\d", cell) and _is_numeric(below, at) for at, cell in cells)
        marked = any(_SUBHEADING.fullmatch(cell) for _, cell in cells)
        novel = any(_is_categorical(below, at) for at, _ in cells)
        return words > 1 or (words == 1 and (marked or novel or "" in row))

    def _skip_footer(self, wanted: Sequence[int]) -> None:
        for _ in range(_MAX_FOOTER_ROWS):
            index = self._last_kept()
            if index < 0:
                return
            row = self._body.row(index)
            if self._is_last_total(index, row, wanted):
                self._skip([index], "a totals row")
            elif not self._grid.has_schema and self._is_note(index, row):
                self._skip([index], "a note or an incomplete row at the end")
            else:
                return

    def _is_note(self, index: int, row: Row) -> bool:
        if len(row) < len(self._header.names):
            return True
        position, text = next((at, cell) for at, cell in enumerate(row) if cell)
        column = [other[position] for other in self._sample if other != row and other[position:]]
        if text in column or is_number(text) or is_missing(text):
            return False
        if NOTE.match(text) and not any(map(NOTE.match, column)):
            return True
        if filled(row) > 1:
            return False
        words = len(text.split())
        is_prose = words >= 3 + max((len(cell.split()) for cell in column), default=words)
        set_apart = index > 0 and not any(self._body.row(index - 1))
        out_of_place = _is_numeric(self._sample[:-1], position)
        if len(self._header.names) == 1:
            return is_prose or (words > 2 and (set_apart or out_of_place))
        return is_prose or set_apart or out_of_place or words > 3

    def _is_last_total(self, index: int, row: Row, wanted: Sequence[int]) -> bool:
        if not any(row):
            return False
        position, label = next(
            ((at, cell) for at, cell in enumerate(row) if cell and not is_number(cell)), (0, "")
        )
        adds_up = self._adds_up([index], self.kept, wanted, labelled=bool(label) or "" in row)
        if not is_total_label(label):
            if adds_up and label and self._counts is not None:
                self._notify([index], "counted a last row that equals the sum of all the others")
            return adds_up and not label
        if adds_up or self._is_shaped_like_total(row, position):
            return True
        is_category = any(label in other[position:][:1] for other in self._sample[:-1])
        if cells := self._body.columns.get(position):
            codes = [code for code, word in self._words[position] if word == label]
            is_category = self.kept[cells.rows_with(codes)].sum() > 1
        if is_category or is_weak_total_label(label):
            return False
        if self._counts is not None and self._adds_up([index], self.kept, wanted) is False:
            raise DataFileError(
                f"{self._body.locate(index)}: {excerpt(row)} looks like a totals row, but is not "
                "the sum of the counts above. Delete the row, or rename it if it is a category."
            )
        return True

    def _is_shaped_like_total(self, row: Row, position: int) -> bool:
        """Whether only figures go with the label, and it or a gap stands where no person's does."""
        if any(cell and not is_number(cell) for cell in row[position + 1 :]):
            return False
        others = [other for other in self._sample if not any(map(is_total_label, other))]
        return _is_numeric(others, position) or any(
            not cell and len(others) > 1 and all(any(other[at : at + 1]) for other in others)
            for at, cell in enumerate(row)
        )

    def _adds_up(
        self,
        rows: Sequence[int] | Indices,
        rest: Mask,
        wanted: Sequence[int],
        *,
        labelled: bool = True,
    ) -> bool:
        # Small sums match by chance, so a row with no label or gap needs more terms.
        least_terms = 2 if labelled else 10
        positions = wanted if self._counts is None else [self._counts]
        return any(
            sums_the_rest(self._body.columns[at], rows, rest, least_terms) for at in positions
        )

    def _skip_inner_totals(self, wanted: Sequence[int]) -> None:
        # "Total" goes first, because its sum includes a real category called "All".
        for weak in (False, True):
            suspects = {at: self._rows_labelled(at, weak=weak) for at in self._body.columns}
            suspects = {at: rows for at, rows in suspects.items() if len(rows)}
            if not suspects:
                continue
            rest = self.kept.copy()
            rest[np.concatenate(list(suspects.values()))] = False
            for position, rows in suspects.items():
                fetched = (self._body.row(int(index)) for index in rows)
                if self._adds_up(rows, rest, wanted) or all(
                    self._is_shaped_like_total(row, position) for row in fetched
                ):
                    self._skip(rows[self.kept[rows]], "a totals row")
                elif len(rows) == 1 or self._counts is not None:
                    self._notify(rows, "counted as data a row that is labelled like a total")

    def _rows_labelled(self, position: int, *, weak: bool) -> Indices:
        codes = [
            code
            for code, word in self._words[position]
            if is_total_label(word) and is_weak_total_label(word) == weak
        ]
        rows = self._body.columns[position].rows_with(codes)
        return rows[self.kept[rows]]

    def _refuse_misfits(self) -> None:
        named = len(self._header.names)
        suspects = [index for index in self._body.misfits if self.kept[index]]
        if overflow := self._body.columns.get(named):
            rows = overflow.rows_with([c for c, label in enumerate(overflow.labels) if label])
            # A column that most rows fill has merely lost its name.
            if 2 * len(rows) <= self.kept.sum():
                suspects += rows[self.kept[rows]][:1].tolist()
        if suspects:
            row = self._body.row(min(suspects))
            size = extent(row) if len(row) == self._header.width else len(row)
            expected = named if len(row) == self._header.width else self._header.width
            advice = "Put quotes around a cell that holds the delimiter"
            raise DataFileError(
                f"{self._body.locate(min(suspects))}: this row has {size:,} "
                f"cell{'s' * (size != 1)} where the table has {expected:,}: {excerpt(row)}. "
                f"{advice if size > expected else 'Add the missing cells'}, or delete the row."
            )


def _words(cells: Column) -> list[tuple[int, str]]:
    """The labels that might be words, with their codes."""
    if only_digits_and(b"+-.,eE", cells.labels):
        return []
    return [(code, label) for code, label in enumerate(cells.labels) if label]


def _is_categorical(rows: Sequence[Row], position: int) -> bool:
    cells = [row[position] for row in rows if position < len(row)]
    return 2 * len(set(cells)) <= len(cells) and not _is_numeric(rows, position)


def _is_numeric(rows: Sequence[Row], position: int) -> bool:
    """Whether a column holds numbers, allowing for a totals row or a note."""
    cells = [row[position] for row in rows if position < len(row) and not is_missing(row[position])]
    numbers = sum(map(is_number, cells))
    return numbers >= 2 and numbers >= 0.8 * len(cells)
