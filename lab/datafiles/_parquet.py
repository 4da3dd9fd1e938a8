"""Parquet, through duckdb.

duckdb reads patterns and URLs into file names, so it sees only a private copy under a plain
name. Columns are chosen by position, so no text of the user's ever enters SQL.
"""

import contextlib
import glob
import tempfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ._column import Column, Piece, join_pieces
from ._errors import HEAD_ROWS, DataFileError
from ._grid import Body, Header, Reading, Row

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@contextlib.contextmanager
def open_parquet(raw: bytes, name: str) -> Generator["ParquetGrid"]:
    import duckdb

    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "table.parquet")
        copy.write_bytes(raw)
        config: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": folder,
        }
        try:
            with duckdb.connect(config=config) as database:
                database.execute("SET enable_progress_bar = false")
                yield ParquetGrid(database, copy, name)
        except duckdb.Error as error:
            reason = str(error).splitlines()[0].replace(str(copy), name)
            raise DataFileError(
                f"{name}: this cannot be read as Parquet ({reason}). Write or copy it again."
            ) from None


def _top_level_names(schema: Iterator[tuple[str, int | None]], count: int) -> Row:
    """Parquet lists its tree of fields depth first, each with its number of children."""
    names: Row = []
    for _ in range(count):
        name, children = next(schema)
        names.append(name.strip())
        _top_level_names(schema, children or 0)
    return names


class ParquetGrid:
    has_schema = True
    point_may_group = False
    notices: Sequence[str] = ()

    def __init__(self, database: "DuckDBPyConnection", path: Path, name: str) -> None:
        self._database = database
        self.name = name
        literal = "'" + glob.escape(str(path)).replace("'", "''") + "'"
        self._file = f"read_parquet({literal}, hive_partitioning = false)"
        # The schema has the names as written, where a query would rename duplicates.
        schema = iter(
            database.execute(f"SELECT name, num_children FROM parquet_schema({literal})").fetchall()
        )
        self.head = [_top_level_names(schema, next(schema)[1]), *self._rows(0, HEAD_ROWS)]

    def _rows(self, first: int, count: int) -> list[Row]:
        query = f"SELECT COLUMNS(*)::VARCHAR FROM (FROM {self._file} LIMIT {count} OFFSET {first})"
        rows = self._database.execute(query).fetchall()
        return [[(cell or "").strip() for cell in row] for row in rows]

    def locate(self, index: int) -> str:
        return f"{self.name}, row {index}" if index else self.name

    def _column(self, position: int) -> Column:
        run = self._database.execute
        run(
            "CREATE OR REPLACE TABLE cells AS "
            f"SELECT coalesce(#{position + 1}::VARCHAR, '') AS cell FROM {self._file}"
        )
        run("CREATE OR REPLACE TABLE labels AS SELECT DISTINCT cell FROM cells ORDER BY cell")
        labels = [label for (label,) in run("SELECT cell FROM labels").fetchall()]
        pairs = run(
            "SELECT cells.rowid AS row, labels.rowid AS code FROM cells JOIN labels USING (cell)"
        ).fetchnumpy()
        codes = np.empty(len(pairs["row"]), np.int32)
        codes[np.asarray(pairs["row"])] = pairs["code"]
        return join_pieces([Piece(labels, codes)])

    def body(self, header: Header, readings: Mapping[int, Reading]) -> Body:
        columns = {at: self._column(at) for at, reading in readings.items() if reading != "glance"}
        return Body(
            size=len(next(iter(columns.values())).codes),
            columns=columns,
            misfits=[],
            row=lambda row: self._rows(row, 1)[0],
            locate=lambda row: self.locate(row + 1),
        )
