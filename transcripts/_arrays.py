"""Arrays as bytes: booleans eight to a byte, integers at the narrowest width that fits."""

import math
from typing import Any

import numpy as np

from ..mechanisms import Array
from ._errors import TranscriptError

_MOST_PADDING = 64
_DTYPES = {
    name: np.dtype(f"<{name}")
    for name in ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c16")
}
_NAMES = {
    dtype.newbyteorder(order): name for name, dtype in _DTYPES.items() for order in ("<", ">")
}


def pack_numbers(array: Array) -> list[Any] | None:
    """`["array", dtype, shape, stored dtype, bytes]`, or `None` if it holds no plain numbers."""
    name = stored = _NAMES.get(array.dtype)
    if name is None or stored is None:
        return None
    if name == "b1":
        raw = (
            np.packbits(array).tobytes() if array.size != 1 else b"\x80" if array.item() else b"\0"
        )
        return ["array", name, list(array.shape), name, raw]
    if name[0] in "iu" and array.itemsize > 1 and array.size > 8:
        least, most = int(array.min()), int(array.max())
        stored = _NAMES[np.min_scalar_type(most if least >= 0 else min(least, -most - 1))]
    raw = array.astype(_DTYPES[stored], copy=False).tobytes()
    return ["array", name, list(array.shape), stored, raw]


def checked_size(shape: list[int]) -> int:
    """The number of cells. An empty array could otherwise claim any number of empty rows."""
    size = math.prod(shape)
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > max(size, 2**20):
        raise TranscriptError(f"An array has the shape {shape}.")
    return size


def as_text(cells: Array) -> Array:
    """Strings as numpy's text, which pads each to the longest; or as objects if that is waste."""
    if any(cell.__class__ is not str for cell in cells):
        raise TranscriptError("An array of text holds something else.")
    lengths = [len(cell) + 1 for cell in cells]
    is_lopsided = len(lengths) * max(lengths, default=0) > _MOST_PADDING * sum(lengths)
    return cells if is_lopsided else cells.astype(str)


def unpack_numbers(name: str, shape: list[int], stored: str, raw: bytes) -> Array:
    """The read-only array. It is never more than eight times as large as `raw`."""
    size = checked_size(shape)
    if name != "b1":
        array = np.frombuffer(raw, _DTYPES[stored]).astype(_DTYPES[name], copy=False)
    elif len(raw) != (size + 7) // 8:
        raise TranscriptError(f"An array of shape {shape} has {len(raw)} bytes.")
    elif size == 1:
        return np.ndarray(shape, bool, b"\1" if raw[0] else b"\0")
    else:
        array = np.unpackbits(np.frombuffer(raw, np.uint8), count=size).view(bool)
    array.flags.writeable = False
    return array.reshape(shape)
