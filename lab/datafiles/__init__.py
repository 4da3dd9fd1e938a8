"""Read columns from CSV, TSV, Excel and Parquet files, as people really save them."""

from ._cells import Cells
from ._errors import DataFileError
from ._table import Sheet, read_table

__all__ = ["Cells", "DataFileError", "Sheet", "read_table"]
