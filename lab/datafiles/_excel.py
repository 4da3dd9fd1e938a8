"""Workbooks, through calamine."""

import datetime
import io
from collections.abc import Iterator, Mapping, Sequence

from ._column import join_pieces, piece_of
from ._errors import HEAD_ROWS, DataFileError
from ._grid import Body, Header, Reading, Row

_MAX_CELLS = 10**8


def open_workbook(raw: bytes, name: str) -> Iterator["SheetGrid"]:
    """The worksheets in order, hidden ones last."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        sheets = [s for s in workbook.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        for about in sorted(sheets, key=lambda s: s.visible != SheetVisibleEnum.Visible):
            sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=False)
            place = f"{name}, sheet {about.name!r}"
            if sheet.height * sheet.width > _MAX_CELLS:
                raise DataFileError(
                    f"{place}: the sheet spans over {_MAX_CELLS:,} cells. Save it as CSV."
                )
            yield SheetGrid(sheet.to_python(), place, first_row=(sheet.start or (0, 0))[0] + 1)
    except CalamineError as error:
        raise DataFileError(
            f"{name}: this cannot be opened as a workbook ({error}). Unpack it if it is an "
            "archive, or save it again as .xlsx or CSV, without a password."
        ) from None


def _text(value: object) -> str:
    """A cell as it would stand in a CSV file."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value).strip()


class SheetGrid:
    has_schema = False
    point_may_group = False
    notices: Sequence[str] = ()

    def __init__(self, values: Sequence[Sequence[object]], name: str, first_row: int) -> None:
        self._values, self._first_row = values, first_row
        self.name = name
        self.head = [self._row(index) for index in range(min(len(values), HEAD_ROWS))]

    def _row(self, index: int) -> Row:
        return [_text(value) for value in self._values[index]]

    def locate(self, index: int) -> str:
        return f"{self.name}, row {self._first_row + index}"

    def body(self, header: Header, readings: Mapping[int, Reading]) -> Body:
        first = header.index + 1
        rows = self._values[first:]
        return Body(
            size=len(rows),
            columns={
                at: join_pieces([piece_of([_text(row[at]) for row in rows])]) for at in readings
            },
            misfits=[],
            row=lambda row: self._row(first + row),
            locate=lambda row: self.locate(first + row),
        )
