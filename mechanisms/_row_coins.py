"""Coins that depend only on the key, the question and the row.

Both engines must write the same transcript, so no draw here may depend on the order of calls
or on how rows are grouped. Block b of row r is AES(key, (r, b) XOR tweak), with both halves
little-endian; the tweak names the question.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._checks import Array
from ._rows import Numbers, as_array, select

WORD = np.dtype("<u8")
ENTRY_SHIFT = 40  # the entries of a vector answer are rows of their own, above all real rows
_HALF = (1 << 64) - 1


class RowCoins:
    """An endless supply of private 64-bit words for each of some rows."""

    __slots__ = ("_encrypt", "_rows", "_tweak")

    def __init__(
        self, encrypt: Callable[[Any], bytes | memoryview], tweak: int, rows: Numbers
    ) -> None:
        self._encrypt, self._tweak, self._rows = encrypt, tweak, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: slice | Array) -> "RowCoins":
        return RowCoins(self._encrypt, self._tweak, select(self._rows, index))

    def entries(self, width: int) -> "RowCoins":
        """Independent coins for `width` entries of every row, row by row."""
        rows = as_array(self._rows)[:, None] | np.arange(width) << ENTRY_SHIFT
        return RowCoins(self._encrypt, self._tweak, rows.ravel())

    def words(self, count: int, block: int | Array = 0) -> Array:
        """A read-only uint64 array with `count` words a row, two to a block, from `block` on.

        The same call gives the same words: use later blocks for further draws. `block` may
        be an int64 array, which gives each row its own.
        """
        size, blocks = len(self._rows), (count + 1) // 2
        if size == blocks == 1 and isinstance(block, int):
            # Building one counter in numpy would cost ten times the cipher.
            counter = (int(self._rows[0]) | block << 64) ^ self._tweak
            return np.ndarray((1, count), WORD, self._encrypt(counter.to_bytes(16, "little")))
        counters = np.empty((size, blocks, 2), WORD)
        rows = as_array(self._rows).view(np.uint64)
        counters[:, :, 0] = (rows ^ np.uint64(self._tweak & _HALF))[:, None]
        if isinstance(block, int):
            numbers = np.arange(block, block + blocks, dtype=WORD)
        else:
            numbers = np.add.outer(block, np.arange(blocks)).view(np.uint64)
        counters[:, :, 1] = numbers ^ (self._tweak >> 64)
        stream = self._encrypt(counters.reshape(-1).view(np.uint8))
        return np.ndarray((size, 2 * blocks), WORD, stream)[:, :count]
