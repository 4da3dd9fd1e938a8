"""Several numbers or answers from each user: a table's columns, or a matrix's."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from ...actors import Analyst
from ...mechanisms import Array, ParameterError, whole


def column_names(analyst: Analyst, width: int | None, parameter: str) -> list[Any]:
    """A table's names, or else the positions in a row of this public width."""
    names: list[Any] = analyst.columns
    if width is not None:
        width = whole(parameter, width, most=2**20)
    if names and width not in (None, len(names)):
        raise ParameterError(f"{parameter} is {width}, but the table has {len(names)} columns.")
    if not names and width is None:
        raise ParameterError(
            f"Give a table (--column once for each column), or say with {parameter}= how many "
            "values each row of the array holds."
        )
    return names or list(range(width or 0))


def as_matrix(data: Any) -> Array:
    if isinstance(data, Mapping):
        return np.column_stack(list(cast(Mapping[str, Array], data).values()))
    return data.reshape(len(data), -1)


def column_means(data: Any, matrix: Array) -> dict[Any, float]:
    names: Any = cast(Any, data) if isinstance(data, Mapping) else range(matrix.shape[1])
    return dict(zip(names, matrix.mean(axis=0).tolist(), strict=True))
