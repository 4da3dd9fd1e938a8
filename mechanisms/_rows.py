"""A group of rows, held as a range where it can be, so that "everyone" costs nothing."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Self, cast, overload

import numpy as np

from ._checks import Array, ParameterError

Numbers = range | Array


class Rows(Sequence[int]):
    """Row numbers, in a fixed order. It indexes like a numpy array and iterates like a list."""

    __slots__ = ("numbers",)
    numbers: Numbers

    def __init__(self, numbers: Iterable[int]) -> None:
        if type(numbers) is range:
            self.numbers = numbers
        elif isinstance(numbers, Rows):
            self.numbers = numbers.numbers
        elif _is_frozen(numbers):
            self.numbers = cast(Array, numbers)
        else:
            array: Array = np.array(numbers if isinstance(numbers, Sized) else list(numbers))
            if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
                raise ParameterError(f"Users are named by their row numbers, not by {numbers!r}.")
            self.numbers = array.astype(np.int64, copy=False)
            self.numbers.flags.writeable = False

    def _like(self, numbers: Numbers) -> Self:
        return type(self)(numbers)

    @property
    def selector(self) -> slice | Array:
        """What to index a per-row array with; a slice makes a view."""
        numbers = self.numbers
        if type(numbers) is range and numbers.step > 0:
            return slice(numbers.start, max(numbers.start, numbers.stop), numbers.step)
        return as_array(numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[int]:
        numbers = self.numbers
        return iter(numbers if isinstance(numbers, range) else numbers.tolist())

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | Array) -> Self: ...
    def __getitem__(self, index: int | slice | Sequence[int] | Array) -> int | Self:
        if isinstance(index, int | np.integer):
            return int(self.numbers[index])
        numbers = select(self.numbers, index)
        if not isinstance(numbers, range):
            numbers.setflags(write=False)  # it is new, or a view of ours: no need for a copy
        return self._like(numbers)

    def __contains__(self, row: object) -> bool:
        return row in self.numbers

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(as_array(self.numbers), dtype=dtype, copy=copy or None)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Rows | range | list):
            return NotImplemented
        return np.array_equal(self, cast(Any, other))

    __hash__ = None  # pyright: ignore[reportAssignmentType]

    def __repr__(self) -> str:
        numbers = self.numbers
        shown = numbers if isinstance(numbers, range) else np.array2string(numbers, threshold=8)
        return f"{type(self).__name__}({shown})"


def _is_frozen(numbers: Any) -> bool:
    """True for row numbers that nobody can change, not even through the array that they view."""
    if numbers.__class__ is not np.ndarray or numbers.dtype != np.int64 or numbers.ndim != 1:
        return False
    owner = numbers if numbers.base is None else numbers.base
    return owner.__class__ is np.ndarray and not owner.flags.writeable


def as_array(numbers: Numbers) -> Array:
    if isinstance(numbers, range):
        return np.arange(numbers.start, numbers.stop, numbers.step, dtype=np.int64)
    return numbers


def select(numbers: Numbers, index: slice | Sequence[int] | Array) -> Numbers:
    """`numbers[index]` by numpy's rules, without spelling out a long range."""
    if isinstance(index, slice):
        return numbers[index]
    positions: Array = np.asarray(index) if len(index) else np.zeros(0, np.int64)
    if not isinstance(numbers, range) or positions.dtype == bool:
        return as_array(numbers)[positions]
    if positions.size and not -len(numbers) <= positions.min() <= positions.max() < len(numbers):
        raise IndexError(f"An index is out of range for a group of {len(numbers):,}.")
    if positions.size and positions.min() < 0:
        positions = positions % len(numbers)
    rows = positions.astype(np.int64, casting="same_kind")
    rows *= numbers.step
    rows += numbers.start
    return rows
