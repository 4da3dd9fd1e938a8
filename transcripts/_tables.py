"""Writes tables as CSV, Parquet or JSON lines, a batch at a time and in one atomic step.

DuckDB turns each batch into a file beside the target, so memory does not grow with the table.
"""

import errno
import glob
import os
import re
import shutil
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np

from ..mechanisms import Array, ParameterError
from ._outputs import replacing
from ._wording import plain

_FORMATS = {".csv": "csv", ".parquet": "parquet", ".jsonl": "json"}
TABLE_SUFFIXES = tuple(_FORMATS)
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "temp_directory": "",
    "threads": 1,  # more would hold finished rows back in memory, to keep their order
}


class Labels(NamedTuple):
    """A column whose row `i` holds `values[codes[i]]`, each something that JSON can hold."""

    values: Sequence[Any]
    codes: Array


class Indices(NamedTuple):
    """A column of whole numbers, in which -1 stands for an empty cell."""

    numbers: Array


Batch = Mapping[str, Array | Labels | Indices]


def write_table(columns: Mapping[str, Sequence[Any] | Array], path: str | os.PathLike[str]) -> int:
    """Write columns of one length as .csv, .parquet or .jsonl, and return the number of rows."""
    if len({len(column) for column in columns.values()}) != 1:
        raise ParameterError("A table needs one or more columns, all of one length.")
    return write_batches([{str(name): _column(cells) for name, cells in columns.items()}], path)


def _column(cells: Sequence[Any] | Array) -> Array | Labels:
    if isinstance(cells, np.ndarray) and cells.ndim == 1:
        if cells.dtype.kind in "biuf":
            return np.ascontiguousarray(cells)
        if cells.dtype.kind == "U":
            labels, codes = np.unique(cells, return_inverse=True)
            return Labels(labels.tolist(), codes)
    values: list[Any] = list(map(plain, cast(Any, cells)))
    kinds: set[Any] = {value.__class__ for value in values}
    if kinds == {bool} or (kinds == {int} and max(abs(value) for value in values) < 2**63):
        return np.array(values)
    if float in kinds and kinds <= {int, float, type(None)}:
        return np.array(values, np.float64)
    if kinds == {int, type(None)} and max(abs(value or 0) for value in values) < 2**63:
        return np.ma.masked_array([v or 0 for v in values], [v is None for v in values])
    return Labels(values, np.arange(len(values)))


def write_batches(batches: Iterable[Batch], path: str | os.PathLike[str], mode: int = 0o666) -> int:
    """Write one or more batches that have the same columns, and return the number of rows."""
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise ParameterError(f"A table's name must end in {', '.join(_FORMATS)}, not {path}.")
    with replacing(path) as draft:
        draft.touch(mode)
        if not mode & 0o077:
            draft.parent.chmod(0o700)  # the parts are as private as the whole
        with _connection(path) as database:
            parts: list[str] = []
            rows = 0
            for batch in batches:
                header = f", HEADER {not parts}" if suffix == ".csv" else ""
                parts.append(os.path.join(draft.parent, f"{len(parts)}{suffix}"))
                query = _selection(database, batch, suffix)
                rows += _copy(database, query, parts[-1], _FORMATS[suffix] + header)
                if suffix != ".parquet":
                    _move_to_end(parts[-1], draft)
            if suffix == ".parquet" and len(parts) == 1:
                _move_to_end(parts[0], draft)
            elif suffix == ".parquet":  # its files cannot be joined end to end
                names = ", ".join(_literal(glob.escape(part)) for part in parts)
                query = f"FROM read_parquet([{names}], hive_partitioning = false)"
                _copy(database, query, str(draft), "parquet")
            return rows


@contextmanager
def _connection(target: str | os.PathLike[str]) -> Generator[Any]:
    import duckdb

    try:
        with duckdb.connect(config=_SETTINGS) as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except duckdb.IOException as error:
        # DuckDB gives no error number, and names a file that the user has never heard of.
        known = [code for code in errno.errorcode if f": {os.strerror(code)}" in str(error)]
        code, reason = (known[0], os.strerror(known[0])) if known else (errno.EIO, str(error))
        raise OSError(code, reason, os.fspath(target)) from None
    except duckdb.OutOfMemoryException:
        raise MemoryError from None
    except RuntimeError as error:
        if isinstance(error.__cause__, KeyboardInterrupt):  # as DuckDB reports a Ctrl-C
            raise error.__cause__ from None
        if str(error) == "Query interrupted":  # some releases drop the cause
            raise KeyboardInterrupt from None
        raise


def _copy(database: Any, query: str, path: str, form: str) -> int:
    statement = f"COPY ({query}) TO {_literal(path)} (FORMAT {form}, USE_TMP_FILE false)"
    return database.execute(statement).fetchall()[0][0]


def _move_to_end(part: str, whole: Path) -> None:
    with open(part, "rb") as source, whole.open("ab") as sink:
        shutil.copyfileobj(source, sink, 1 << 20)
    os.unlink(part)


def _selection(database: Any, batch: Batch, suffix: str) -> str:
    arrays: dict[str, Array] = {}
    selected: list[str] = []
    for position, (name, column) in enumerate(batch.items()):
        source = f"c{position}"
        if isinstance(column, Labels):
            arrays[source], source = column.codes, _look_up(column.values, source, suffix)
        elif isinstance(column, Indices):
            arrays[source], source = column.numbers, f"nullif({source}, -1)"
        elif isinstance(column, np.ma.MaskedArray):
            masked: Any = column
            arrays[source], arrays[f"m{position}"] = masked.data, masked.mask
            source = f"CASE WHEN NOT m{position} THEN {source} END"
        else:
            arrays[source] = column
            if column.dtype.kind == "f":
                source = f"CASE WHEN isfinite({source}) THEN {source} END"
        heading = _as_text(name, suffix == ".csv").replace('"', '""')
        selected.append(f'{source} AS "{heading}"')
    database.register("batch", arrays)
    return f"SELECT {', '.join(selected)} FROM batch"


def _look_up(values: Sequence[Any], codes: str, suffix: str) -> str:
    """SQL for the value of each code. One JSON text reaches DuckDB far sooner than a list does."""
    is_json = suffix == ".jsonl"
    if not is_json:
        values = [None if v is None else _as_text(v, suffix == ".csv") for v in values]
    kind = "JSON" if is_json else "VARCHAR"
    position = "1" if len(values) == 1 else f"{codes}::BIGINT + 1"  # a constant costs nothing
    return f"from_json({_literal(_json(values))}, '[\"{kind}\"]')[{position}]"


def _as_text(value: Any, for_spreadsheets: bool) -> str:
    if not isinstance(value, str):
        return _json(value)
    is_formula = for_spreadsheets and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
