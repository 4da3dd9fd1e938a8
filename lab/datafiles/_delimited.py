"""CSV and its kin: the encoding, the delimiter, and the rows."""

import bisect
import codecs
import csv
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from ._blocks import split_block
from ._cells import Indices, Piece, join_pieces
from ._errors import HEAD_ROWS, MAX_LINE_BYTES, DataFileError, excerpt
from ._grid import Body, Header, Row, column_piece
from ._header import find_header
from ._numbers import is_number

_DELIMITERS = ",\t;|"
_BLOCK_BYTES = 2**19  # Small enough for the processor's cache.
_DECLARATION = re.compile(rb'"?sep=([\t -~])"?[,;\t]*\n', re.IGNORECASE)


def open_text(raw: bytes, name: str, wanted: Sequence[str]) -> "TextGrid":
    """Read text with the delimiter that it declares, or else the one that fits it best."""
    text, encoding = _to_utf8(raw, name)
    grid = _choose_delimiter(text, name, wanted)
    if grid.fault:
        raise grid.fault
    if encoding == "cp1252" and not text.isascii():
        # The only encoding that any bytes may pass for, so the user should know of the guess.
        grid.notices = [
            f"{name}: read as Windows-1252. If letters look wrong, save it as UTF-8 with a BOM."
        ]
    return grid


def _choose_delimiter(text: bytes, name: str, wanted: Sequence[str]) -> "TextGrid":
    if declared := _DECLARATION.match(text):
        return TextGrid(text, name, declared[1].decode(), start=declared.end())
    grids = {delimiter: TextGrid(text, name, delimiter) for delimiter in _DELIMITERS}
    best = max(grids.values(), key=lambda grid: _fit(grid, wanted))
    # One column of numbers such as 1,5 has no semicolon to show what its commas are.
    header = find_header(grids[";"], wanted)
    if header and header.width == 1 and "," not in header.names[0]:
        with_commas = [row[0] for row in grids[";"].head[header.index :] if row and "," in row[0]]
        if with_commas and all(map(is_number, with_commas)):
            best = grids[";"]
            best.point_may_group = False
    return best


def _to_utf8(raw: bytes, name: str) -> tuple[bytes, str]:
    """The text in UTF-8, with every line ended by one line feed, and its encoding as saved."""
    import charset_normalizer

    match = charset_normalizer.from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is not None:
        raw = raw if match.encoding == "utf_8" else str(match).encode()
    if match is None or b"\0" in raw:
        raise DataFileError(
            f"{name}: this is not Excel, Parquet, or text in UTF-8, UTF-16 or Windows-1252. "
            'Unpack it if it is compressed, or save it as "CSV UTF-8".'
        )
    text = raw.removeprefix(codecs.BOM_UTF8)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text if text.endswith(b"\n") else text + b"\n", match.encoding


def _fit(grid: "TextGrid", wanted: Sequence[str]) -> tuple[bool, int, int]:
    found = find_header(grid, wanted)
    header = found or find_header(grid, ())
    if header is None or header.width == 1:
        return found is not None, 0, 0
    regular = sum(len(row) == header.width for row in grid.head[header.index :])
    # A delimiter that most rows lack is only a character in some cells of a single column.
    if header.index > 0 and 2 * regular <= sum(map(any, grid.head)) - header.index // 2:
        return found is not None, 0, 0
    return found is not None, regular, header.width


class TextGrid:
    """Delimited text. A row is known by the offset of its first byte."""

    has_schema = False
    notices: Sequence[str] = ()

    def __init__(self, text: bytes, name: str, delimiter: str, start: int = 0) -> None:
        self._text, self._delimiter = text, delimiter
        self.name = name
        self.point_may_group = delimiter == ";"
        self.head: list[Row] = []
        self.fault: DataFileError | None = None  # Matters only if this delimiter is the one.
        self._head_offsets = [start]
        try:
            for row, end in itertools.islice(self._rows(start), HEAD_ROWS):
                self.head.append(row)
                self._head_offsets.append(end)
                if end > 4 * MAX_LINE_BYTES:
                    break
        except DataFileError as fault:
            self.fault = fault

    def locate(self, index: int) -> str:
        return self._place(self._head_offsets[index])

    def _place(self, offset: int) -> str:
        line = self._text.count(b"\n", 0, offset) + 1
        return f"{self.name}, line {line}"

    def _line_end(self, offset: int) -> int:
        start = self._text.rfind(b"\n", 0, offset) + 1
        end = self._text.find(b"\n", offset, start + MAX_LINE_BYTES + 1) + 1
        if not end:
            raise DataFileError(
                f"{self._place(start)}: the line is longer than {MAX_LINE_BYTES:,} bytes. "
                "Save a table with a line for each person, and only the columns that you need."
            )
        return end

    def _rows(self, start: int) -> Iterator[tuple[Row, int]]:
        """Each row from an offset on, with the offset of its end."""
        end = start
        lines_of_row: list[str] = []

        def lines() -> Iterator[str]:
            nonlocal end
            while end < len(self._text):
                line_start, end = end, self._line_end(end)
                lines_of_row.append(self._text[line_start:end].decode())
                yield lines_of_row[-1]

        try:
            for cells in csv.reader(lines(), delimiter=self._delimiter, skipinitialspace=True):
                if len(lines_of_row) > 1 or end == len(self._text):
                    self._check_quotes(lines_of_row, cells)
                yield [cell.strip() for cell in cells], end
                lines_of_row.clear()
                start = end
        except csv.Error:
            raise DataFileError(
                f"{self._place(start)}: a quote is never closed, or a cell has over "
                f"{csv.field_size_limit():,} characters: {excerpt([lines_of_row[0].strip()])}. "
                'Close the quote, or write one that belongs to the text as "" within quotes.'
            ) from None

    def _check_quotes(self, lines: list[str], cells: Row) -> None:
        """Raise csv.Error if a stray quote has swallowed lines. Padding is no such fault."""
        if any("\n" in cell for cell in cells):
            unpadded = (re.sub('" +', '"', line) for line in lines)
            list(
                csv.reader(unpadded, delimiter=self._delimiter, skipinitialspace=True, strict=True)
            )

    def body(self, header: Header, exact: Sequence[int], glanced: Sequence[int]) -> Body:
        positions = [*exact, *glanced]
        blocks: list[list[Piece]] = []
        first_rows, block_offsets = [0], list[int]()
        row_offsets: list[Indices] = []
        misfits: list[int] = []
        start = self._head_offsets[header.index + 1]
        while start < len(self._text):
            end = self._line_end(min(start + _BLOCK_BYTES, len(self._text) - 1))
            block_offsets.append(start)
            split = split_block(
                self._text[start:end], self._delimiter, header.width, exact, glanced
            )
            if split is None:
                rows, offsets, end = self._rows_between(start, end)
                split = offsets, [column_piece(rows, position) for position in positions]
                misfits += (
                    first_rows[-1] + i for i, row in enumerate(rows) if len(row) != header.width
                )
            row_offsets.append(split[0].astype(np.int32))
            blocks.append(split[1])
            first_rows.append(first_rows[-1] + len(split[0]))
            start = end

        def offset_of(row: int) -> int:
            block = bisect.bisect_right(first_rows, row) - 1
            return block_offsets[block] + int(row_offsets[block][row - first_rows[block]])

        return Body(
            size=first_rows[-1],
            columns={at: join_pieces([b[i] for b in blocks]) for i, at in enumerate(positions)},
            misfits=misfits,
            row=lambda row: next(self._rows(offset_of(row)))[0],
            locate=lambda row: self._place(offset_of(row)),
        )

    def _rows_between(self, start: int, end: int) -> tuple[list[Row], Indices, int]:
        """The rows that begin in a block, their offsets in it, and where the last one ends."""
        rows: list[Row] = []
        offsets = [start]
        for row, row_end in self._rows(start):
            rows.append(row)
            offsets.append(row_end)
            if row_end >= end:
                break
        return rows, np.array(offsets[:-1]) - start, offsets[-1]
