"""A column as its distinct texts and a code for each row."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from ._errors import DataFileError, excerpt
from ._numbers import Number, is_missing, is_number, parse, parse_plain

Indices = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]
Piece = tuple[list[str], Indices]  # Some rows of a column: texts, and indices into them.


def _locate_by_count(row: int) -> str:
    return f"row {row + 1}"


@attrs.frozen(eq=False)
class Cells:
    """One column. Row `i` holds `labels[codes[i]]`, and the label None is an empty cell."""

    labels: list[str | None]
    codes: Indices
    _locate: Callable[[int], str] = attrs.field(default=_locate_by_count, repr=False)
    # Semicolons part the cells where the comma is the decimal mark, so 1.234 may be 1234.
    _point_may_group: bool = attrs.field(default=False, repr=False)

    def typed(self) -> list[int | float | str | None]:
        """The labels as ints if all are whole, as floats if all are numbers, else unchanged."""
        values = self._read(whole=False)
        if values is None or all(value is None for value in values):
            return list(self.labels)
        return list(values)

    def numbers(self, *, whole: bool = False) -> list[int | float | None]:
        """The labels as numbers, refusing any that is none.

        With `whole`, the caller expects no fractions, so that 1,234 is not ambiguous.
        """
        values = self._read(whole=whole)
        if values is None:
            raise self.refusal(
                lambda label: not is_missing(label) and not is_number(label or ""),
                "is not a number. Write a plain number there, or leave the cell empty.",
            )
        return values

    def refusal(self, is_wrong: Callable[[str | None], bool], complaint: str) -> DataFileError:
        """An error about the first row whose label is wrong."""
        wrong = np.array([is_wrong(label) for label in self.labels], bool)
        row = int(wrong[self.codes].argmax())
        label = self.labels[int(self.codes[row])]
        value = "an empty cell" if label is None else excerpt([label])
        return DataFileError(f"{self._locate(row)}: {value} {complaint}")

    def _read(self, *, whole: bool) -> list[Number | None] | None:
        if not self._point_may_group and (plain := parse_plain(self.labels)) is not None:
            return plain
        by_point, by_comma = self._read_with("."), self._read_with(",")
        if by_point is None and by_comma is None:
            if all(is_missing(label) or is_number(label or "") for label in self.labels):
                raise self.refusal(
                    lambda label: not is_missing(label) and parse(label or "", ".") is None,
                    "has a decimal comma or points between thousands, unlike other numbers in "
                    "its column. Write them all one way.",
                )
            return None
        if by_point is None or by_comma is None or by_point == by_comma:
            return by_point or by_comma
        has_comma = any("," in label for label in self.labels if label)
        if not has_comma and not self._point_may_group:
            return by_point
        if whole:
            return by_comma if self._point_may_group else by_point
        raise self.refusal(
            lambda label: parse(label or "", ".") != parse(label or "", ","),
            "is ambiguous: its mark may part thousands or decimals. Save the column without "
            "thousands separators, or with other than three decimal places.",
        )

    def _read_with(self, decimal_mark: str) -> list[Number | None] | None:
        values: list[Number | None] = []
        for label in self.labels:
            values.append(parse(label or "", decimal_mark))
            if values[-1] is None and not is_missing(label):
                return None
        if any(isinstance(value, float) for value in values):
            return [None if value is None else float(value) for value in values]
        return values


def join_pieces(pieces: Sequence[Piece]) -> Cells:
    """Make one column of its pieces, with each trimmed text listed once."""
    labels = [text.strip() or None for texts, _ in pieces for text in texts]
    renumbered = np.arange(len(labels), dtype=np.int32)
    # Sorting hashes shows that millions of labels all differ sooner than a dict would.
    hashes = np.sort(np.fromiter(map(hash, labels), np.int64, len(labels)))
    if (hashes[1:] == hashes[:-1]).any():
        code_of: dict[str | None, int] = {}
        renumbered[:] = [code_of.setdefault(label, len(code_of)) for label in labels]
        labels = list(code_of)
    codes = np.empty(sum(len(indices) for _, indices in pieces), np.int32)
    row = first_label = 0
    for texts, indices in pieces:
        codes[row : row + len(indices)] = renumbered[first_label:].take(indices)
        row, first_label = row + len(indices), first_label + len(texts)
    return Cells(labels, codes)


def piece_of(texts: Sequence[str]) -> Piece:
    index_of: dict[str, int] = {}
    indices = np.array([index_of.setdefault(text, len(index_of)) for text in texts], np.int32)
    return list(index_of), indices


def keep_rows(cells: Cells, kept: Mask) -> Cells:
    """Drop rows, and the labels that only they held."""
    codes = cells.codes[kept]
    used = np.zeros(len(cells.labels), bool)
    used[codes] = True
    if used.all():
        return Cells(cells.labels, codes)
    labels = [label for label, is_used in zip(cells.labels, used.tolist(), strict=True) if is_used]
    return Cells(labels, (np.cumsum(used, dtype=np.int32) - 1)[codes])


def rows_with(cells: Cells, codes: Sequence[int]) -> Indices:
    if not codes:
        return np.empty(0, np.intp)
    chosen = np.zeros(len(cells.labels), bool)
    chosen[codes] = True
    return np.flatnonzero(chosen[cells.codes])
