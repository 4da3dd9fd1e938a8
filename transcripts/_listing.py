"""The values that a datum may take, in the order in which a transcript's tables list them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import Any

import attrs
import numpy as np

from ..mechanisms import Bounds, Categories, YesNo
from ._values import Foreign, unpack
from .records import Header, RowForm

_STEPS = 256
_GRID_POINTS = 1024


@attrs.frozen(eq=False)
class Listing:
    """Every combination of the columns' values, with the last column changing fastest.

    Attributes:
        axes: Each column's values. A datum that is a single value has one axis.
        is_complete: False if some column lies between `Bounds`, and so has only a grid of values.
    """

    form: RowForm
    names: Sequence[str]
    axes: list[Sequence[Any]]
    is_complete: bool

    @classmethod
    def of(cls, header: Header) -> "Listing | None":
        """`None` if the run has no domain, or one that gives no values, as `Text` does.

        Nor can objects of an author's class be listed: a transcript holds only stand-ins for them.
        """
        domain, names = unpack(header.domain), header.columns
        domains: dict[str, Any] = dict.fromkeys(names or [""], domain)
        if domain.__class__ is dict:
            domains, names = domain, list(domain)
        points = max(2, int(_GRID_POINTS ** (1 / max(1, len(domains)))))
        axes = [_values(each, points - 1 if names else _STEPS) for each in domains.values()]
        is_numbered = names == [str(number) for number in range(len(names))]
        form = header.row_form or ("value" if not names else "tuple" if is_numbered else "mapping")
        if form == "irregular" or not (axes and all(axes)) or (form == "value") == bool(names):
            return None
        return cls(form, names, axes, not any(type(each) is Bounds for each in domains.values()))

    @property
    def size(self) -> int:
        """It may be far too large to count to."""
        return math.prod(map(len, self.axes))

    def with_grids_of(self, kind: type[float]) -> "Listing":
        """The same, with the points of each grid as `float` or as `int`."""
        axes = [[*map(kind, axis)] if isinstance(axis, list) else axis for axis in self.axes]
        return attrs.evolve(self, axes=axes)

    def __iter__(self) -> Iterator[Any]:
        if self.form == "value":
            return iter(self.axes[0])
        return map(self.row, itertools.product(*self.axes))

    def __getitem__(self, place: int) -> Any:
        cells: list[Any] = []
        for axis in reversed(self.axes):
            place, cell = divmod(place, len(axis))
            cells.append(axis[cell])
        return self.row(cells[::-1])

    def row(self, cells: Sequence[Any]) -> Any:
        """The datum with these cells, as a question gets it."""
        if self.form == "mapping":
            return MappingProxyType(dict(zip(self.names, cells, strict=True)))
        return tuple(cells) if self.form == "tuple" else cells[0]


def _is_foreign(value: Any) -> bool:
    kind: type[Any] = value.__class__
    return kind is Foreign or (kind in (tuple, frozenset) and any(map(_is_foreign, value)))


def _values(domain: Any, steps: int) -> Sequence[Any]:
    if isinstance(domain, YesNo):
        return (False, True)
    if isinstance(domain, Categories):
        values = domain.values
        return () if isinstance(values, tuple) and any(map(_is_foreign, values)) else values
    if not isinstance(domain, Bounds):
        return ()
    return _grid(domain.low, domain.high, steps)


@lru_cache(64, typed=True)
def _grid(low: float, high: float, steps: int) -> Sequence[float]:
    if low == int(low) and high == int(high) and high - low > 1:
        span = int(high) - int(low)
        return sorted({int(low) + span * step // steps for step in range(steps + 1)})
    return np.linspace(low, high, steps + 1).tolist()
