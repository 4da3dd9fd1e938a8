"""What can be said of packed values without building them: how large, and whether alike."""

import math
from typing import Any, cast

import msgspec
import numpy as np

from ._arrays import unpack_numbers
from ._values import Packed
from .records import encode_large

_SCALAR_BYTES = 8
_TOLERANCE = 1e-9
_NEAR_ZERO = 1e-13


def public_size(packed: Packed) -> int:
    """The bytes of a public message, as it is stored."""
    return len(packed) if type(packed) is bytes else len(encode_large(packed))


def private_size(packed: Packed) -> int:
    """A size that follows from a message's shape and never from its values.

    Bytes count their length, arrays their shape and type, and every other scalar counts 8.
    """
    if isinstance(packed, bytes):
        return len(packed)
    if isinstance(packed, dict):
        return sum(map(private_size, cast(dict[str, Any], packed).values()))
    if not isinstance(packed, list):
        return _SCALAR_BYTES
    tag, *parts = cast(list[Any], packed)
    if tag == "array":
        cells = math.prod(parts[1])
        return (cells + 7) // 8 if parts[0] == "b1" else cells * int(parts[0][1:])
    if tag in ("int", "fraction", "range", "code"):
        return _SCALAR_BYTES
    return sum(map(private_size, parts[{"object": 1, "library": 1, "cells": 2}.get(tag, 0) :]))


def alike(one: Packed, other: Packed) -> bool:
    """Equality, with floats to 1e-9: their last bits may differ between machines."""
    if isinstance(one, float) and isinstance(other, float):
        both_nan = one != one and other != other
        return both_nan or math.isclose(one, other, rel_tol=_TOLERANCE, abs_tol=_NEAR_ZERO)
    if type(one) is not type(other):
        return False
    if isinstance(one, msgspec.Struct):
        return alike(msgspec.structs.astuple(one), msgspec.structs.astuple(other))
    if isinstance(one, dict):
        named = cast(dict[str, Any], one)
        return named.keys() == other.keys() and all(alike(named[k], other[k]) for k in named)
    if not isinstance(one, list | tuple):
        return one == other
    parts = cast(list[Any], one)
    if parts[:1] == ["array"] and parts[:4] == other[:4] and parts[1][0] in "fc":
        arrays = unpack_numbers(*parts[1:]), unpack_numbers(*other[1:])
        return np.allclose(*arrays, rtol=_TOLERANCE, atol=_NEAR_ZERO, equal_nan=True)
    return len(parts) == len(other) and all(map(alike, parts, other))
