"""Takes data from whatever holds it: lists, numpy, pandas, polars or Arrow.

Those libraries are known by their objects and never imported. Their nulls become NaN, which is
how an empty cell is spelled from here on.
"""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, cast

import numpy as np

from ..mechanisms import Array, Rows
from ._data import Coded, Data, Numbers, Table
from ._errors import DataError


def as_data(source: Any) -> Data:
    if isinstance(source, Data):
        return source
    if isinstance(source, Rows):
        return Numbers(np.asarray(source))
    library = source.__class__.__module__.partition(".")[0]
    if library in ("pandas", "polars", "pyarrow"):
        names = getattr(source, "column_names", None) if library == "pyarrow" else None
        if names is None and source.__class__.__name__ == "DataFrame":
            names = list(source.columns)
        if names is None:
            return _FRAME_COLUMNS[library](source)
        if len(set(names)) < len(names):
            raise DataError(f"The table has two columns of one name: {names}.")
        return _table({name: source[name] for name in names})
    if isinstance(source, Mapping):
        return _table(cast(Mapping[Any, Any], source))
    if isinstance(source, range) and max(abs(source.start), abs(source.stop)) < 2**62:
        return Numbers(np.arange(source.start, source.stop, source.step))
    if getattr(source, "ndim", 0) and np.ndarray in source.__class__.__mro__:
        return _array(cast(Array, source))
    if isinstance(source, (str, bytes, Set, np.ndarray)) or not isinstance(source, Iterable):
        raise DataError(
            "data must be a sequence, an array, or a column or table with a row for each person, "
            f"not a {cast(object, source).__class__.__name__}."
        )
    return _sequence(list(cast(Iterable[Any], source)))


def _table(columns: Mapping[Any, Any]) -> Table:
    table = {str(name): as_data(column) for name, column in columns.items()}
    if len({len(column) for column in table.values()}) != 1:
        lengths = {name: len(column) for name, column in table.items()}
        raise DataError(f"A table needs one or more columns of one length, not {lengths}.")
    return Table(table)


def _array(array: Array) -> Data:
    if isinstance(array, np.ma.MaskedArray):
        return _array(cast(Any, array).astype(object).filled(math.nan))
    if array.dtype.names:
        return _table({name: array[name] for name in array.dtype.names})
    if array.dtype.kind in "biuf" and array.itemsize <= 8:
        return Numbers(np.asarray(array))
    return _sequence(array.tolist() if array.ndim == 1 else list(map(tuple, array.tolist())))


def _sequence(values: list[Any]) -> Data:
    kinds: set[type[Any]] = set(map(type, values))
    if any(issubclass(kind, np.generic) for kind in kinds):
        return _sequence([v.item() if isinstance(v, np.generic) else v for v in cast(Any, values)])
    if len(kinds) == 1 and kinds <= {bool, int, float}:
        try:
            return Numbers(np.array(values, next(iter(kinds))))
        except OverflowError:
            pass  # integers past 64 bits stay Python's
    if kinds == {dict} and values[0] and all(row.keys() == values[0].keys() for row in values):
        return _table({name: [row[name] for row in values] for name in values[0]})
    # 1, 1.0 and True are equal as keys, yet a question may tell them apart.
    keys = values if len(kinds) <= 1 else list(zip(map(type, values), values, strict=True))
    try:
        code_of: dict[Any, int] = dict.fromkeys(keys, 0)
    except TypeError:
        return Coded(list(values), np.arange(len(values)))
    code_of.update(zip(list(code_of), range(len(code_of)), strict=True))
    codes = np.fromiter(map(code_of.__getitem__, keys), np.min_scalar_type(len(code_of)), len(keys))
    return Coded(list(code_of) if keys is values else [value for _, value in code_of], codes)


def _with_nulls(values: Sequence[Any], codes: Array) -> Coded:
    """A dictionary-encoded column in which the code -1 stands for null."""
    if codes.min(initial=0) >= 0:
        return Coded(values, codes)
    return Coded([*values, math.nan], np.where(codes < 0, len(values), codes.astype(np.int64)))


def _pandas(column: Any) -> Data:
    if column.dtype.__class__.__module__.startswith("numpy") and column.dtype.kind in "biuf":
        return _array(column.to_numpy())
    if column.dtype == object:
        return _array(np.where(column.isna(), math.nan, column.to_numpy()))
    codes, values = column.factorize()
    return _with_nulls(values.tolist(), codes)


def _polars(column: Any) -> Data:
    if column.dtype.is_numeric() and not column.null_count():
        return _array(column.to_numpy())
    return _listed(column.to_list())


def _arrow(column: Any) -> Data:
    column = column.combine_chunks() if hasattr(column, "chunks") else column
    if str(column.type).startswith(("int", "uint", "float", "double")) and not column.null_count:
        return _array(column.to_numpy())
    if column.type.num_fields:
        return _listed(column.to_pylist())
    encoded = column.dictionary_encode()
    codes = encoded.indices.cast("int64").fill_null(-1).to_numpy()
    return _with_nulls(encoded.dictionary.to_pylist(), codes).compacted()


def _listed(values: list[Any]) -> Data:
    return _sequence([math.nan if v is None else v for v in values] if None in values else values)


_FRAME_COLUMNS = {"pandas": _pandas, "polars": _polars, "pyarrow": _arrow}
