"""A column's cells, as labels or as numbers."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from ._column import Column, Indices
from ._errors import DataFileError, excerpt
from ._numbers import Number, is_missing, is_number, parse, parse_plain


@attrs.frozen(eq=False)
class Cells:
    """One column. Row `i` holds `labels[codes[i]]`, and the label None is an empty cell.

    In a column that was read as `numeric`, rows may lack a label: use `array`.
    """

    _column: Column
    _locate: Callable[[int], str] = attrs.field(repr=False)
    # Semicolons part the cells where the comma is the decimal mark, so 1.234 may be 1234.
    _point_may_group: bool = attrs.field(repr=False)

    @property
    def labels(self) -> list[str | None]:
        return self._column.labels

    @property
    def codes(self) -> Indices:
        return self._column.codes

    @property
    def all_labelled(self) -> bool:
        return not len(self._column.figures)

    def array(self, *, whole: bool = False) -> NDArray[Any]:
        """Each row's number, as in `numbers`. An empty cell is NaN."""
        values, figures = self.numbers(whole=whole), self._column.figures
        table = np.array([math.nan if value is None else value for value in values], float)
        if values:
            rows = table.take(self.codes)
            rows[self.codes < 0] = figures
        else:
            rows = figures
        if all(_are_whole(numbers) for numbers in (table, rows[:100], rows)):
            return rows.astype(np.int64)
        return rows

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
        row = int(self._column.marked([is_wrong(label) for label in self.labels]).argmax())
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


def _are_whole(numbers: NDArray[np.float64]) -> bool:
    return bool(((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)).all())
