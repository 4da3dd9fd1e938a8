"""Several numbers or answers from each user: a table's columns, or a matrix's."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from ...actors import Analyst
from ...mechanisms import Array, ParameterError


def column_names(analyst: Analyst, for_one: str) -> list[str]:
    """`for_one` is the protocol to suggest where the data is a single column."""
    if not analyst.columns:
        raise ParameterError(
            "The data must be a table or a 2-D array (--column once for each column). For a "
            f"single column, use {for_one}."
        )
    return analyst.columns


def entry(row: Any, column: str) -> Any:
    """A cell of one person's row. A matrix's columns are named by their positions."""
    return row[column if hasattr(row, "keys") else int(column)]


def as_columns(data: Any) -> Mapping[str, Array]:
    if isinstance(data, Mapping):
        return cast(Mapping[str, Array], data)
    return {str(position): column for position, column in enumerate(data.T)}


def as_matrix(data: Any) -> Array:
    return data if hasattr(data, "ndim") else np.column_stack(list(data.values()))


def column_means(data: Any, matrix: Array) -> dict[str, float]:
    return dict(zip(as_columns(data), matrix.mean(axis=0).tolist(), strict=True))
