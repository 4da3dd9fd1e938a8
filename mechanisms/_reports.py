"""Checks of numbers that come from outside: true answers, and reports made elsewhere."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._checks import AnswerError, Array


def numbers(values: Sequence[Any] | Array, shape: tuple[int, ...], rule: str) -> Array:
    """A numeric array without NaN, with an item of this `shape`, or a vector of them, a row."""
    if not len(values):
        return np.zeros((0, *shape), np.int64)
    try:
        array: Array = np.asarray(values)
        if array.dtype == object and not any(isinstance(v, str | bytes) for v in array.flat):
            array = array.astype(float)  # None becomes NaN
    except (ValueError, TypeError, OverflowError):
        raise AnswerError(f"{rule}, but these differ in length or are no numbers.") from None
    if array.dtype.kind not in "biuf":
        raise AnswerError(f"{rule}, not {values[0]!r}.")
    leading = array.ndim - len(shape)
    if leading not in (1, 2) or array.shape[leading:] != shape:
        raise AnswerError(f"{rule}, but each of these has the shape {array.shape[1:]}.")
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise AnswerError(f"{rule}, not NaN or None.")
    return array


def whole_numbers(
    values: Sequence[Any] | Array, shape: tuple[int, ...], bounds: int | Sequence[int], rule: str
) -> Array:
    """`numbers` that are whole, from 0 to below `bounds`, which may differ along the last axis."""
    array = numbers(values, shape, rule)
    wrong = (array < 0) | (array >= np.asarray(bounds))
    if array.dtype.kind == "f":
        wrong |= array != np.floor(array)
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        raise AnswerError(f"{rule}, but report {place[0]:,} holds {array[place].item()!r}.")
    return array.astype(np.min_scalar_type(int(np.max(bounds)) - 1))
