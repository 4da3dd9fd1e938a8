"""Vectors over Z₂, held as whole numbers: coordinate j is bit j."""

from typing import Any

import numpy as np

from ...mechanisms import Array, ParameterError, whole

MAX_DIMENSION = 62


def dot(x: Any, y: Any) -> Array:
    """The inner product, as booleans."""
    return (np.bitwise_count(x & y) & 1).astype(bool)


def bent(x: Any, d: int) -> Array:
    """h(x) = (low half)·(high half). Its correlation with the parity r is (-1)^h(r) 2^(-d/2)."""
    return dot(x & (1 << d // 2) - 1, x >> d // 2)


def even_dimension(d: int) -> int:
    if whole("d", d, least=2, most=MAX_DIMENSION) % 2:
        raise ParameterError(f"d must be even, not {d}. Try {d - 1} or {d + 1}.")
    return int(d)
