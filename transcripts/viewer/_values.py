"""Values in fewer words than `brief` takes, for the little room that a picture has."""

from itertools import islice
from typing import Any

import numpy as np

from ...mechanisms import Answers
from .._values import Foreign
from .._wording import brief, shown_values

_ITEMS = 9  # one more than `brief` shows, so that it adds its ellipsis


class Words(str):
    """Text that shows without quotes."""

    def __repr__(self) -> str:
        return str(self)


def short(value: Any, width: int = 90, digits: int = 5) -> str:
    """One line, with numbers to so many `digits`, and about four times as many bits in full."""
    kind: type[Any] = value.__class__
    if kind in (bool, np.bool_):
        return "yes" if value else "no"
    if kind is int and -(10**9) < value < 10**9:
        return str(value)
    return brief(_shortened(value, digits, 0), width)


def _shortened(value: Any, digits: int, depth: int) -> Any:
    kind: type[Any] = value.__class__
    if kind is Answers and len(value) == 1:
        return Words(short(shown_values(value)[0], 400, digits))
    if issubclass(kind, float | np.floating):
        return Words(f"{value:.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}")
    if kind is np.ndarray and value.ndim == 1 and value.dtype == bool and len(value) > 1:
        if len(value) > 4 * digits + 4:
            return Words(f"{len(value):,} bits, {np.count_nonzero(value):,} of them 1")
        return Words("".join("01"[bit] for bit in value.tolist()))
    if depth > 2 and kind in (list, tuple, dict, np.ndarray, Foreign):
        return Words("…")
    if kind in (list, tuple) or (kind is np.ndarray and value.ndim):
        return [_shortened(item, digits, depth + 1) for item in value[:_ITEMS]]
    if kind is dict:
        return {k: _shortened(v, digits, depth + 1) for k, v in islice(value.items(), _ITEMS)}
    if kind is Foreign and value.fields:
        fields = islice(value.fields.items(), _ITEMS)
        listed = (f"{k}={brief(_shortened(v, digits, depth + 1), 60)}" for k, v in fields)
        return Words(f"{value.type_name}({', '.join(listed)})")
    return value
