"""Read columns from CSV, TSV, Excel and Parquet files, as people really save them."""

from ._cells import Cells
from ._errors import DataFileError
from ._header import name_key
from ._layout import ORDINARY, Layout
from ._numbers import is_missing
from ._table import Sheet, read_table

__all__ = [
    "ORDINARY",
    "Cells",
    "DataFileError",
    "Layout",
    "Sheet",
    "is_missing",
    "name_key",
    "read_table",
]
