"""Many runs' outputs as named blocks of numbers.

Whatever is no number (None, text, NaN) is stood for by a float below every real output, so one
comparison serves all values.
"""

import hashlib
import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import attrs
import numpy as np

from ...mechanisms import Array

ABSENT = -math.inf
WORDS_BELOW = -(2.0**1000)
NEGATIVE_ZERO = -5e-324
"""-0.0 equals 0.0 and yet shows, so it is moved to the nearest float."""
ITEM = "\0"
"""Marks, in the name of a block of lists, where an item's index goes."""


def code_of_word(word: str) -> float:
    digest = hashlib.blake2b(word.encode(errors="backslashreplace"), digest_size=6).digest()
    return WORDS_BELOW * (1 + (1 + int.from_bytes(digest)) / 2**49)


def as_numbers(values: Array) -> Array:
    """Values fit for arithmetic: wide integers, or floats with NaN for all that is no number."""
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    return np.where((values > WORDS_BELOW) & (values < math.inf), values, math.nan)


@attrs.frozen(eq=False)
class Block:
    """A value, or a padded list of them, for each of `rows`; `None` is every row."""

    rows: Array | None
    values: Array


@attrs.frozen(eq=False)
class Batch:
    size: int
    blocks: dict[str, Block]
    words: dict[float, str]

    @property
    def nbytes(self) -> int:
        return sum(block.values.nbytes + 256 for block in self.blocks.values())


class Table:
    """Batches end to end, or the `chosen` rows of that. Blocks are put together when asked for."""

    def __init__(self, batches: Sequence[Batch], chosen: Array | slice | None = None) -> None:
        self.batches = tuple(batches)
        self._total = sum(batch.size for batch in batches)
        self._chosen = slice(0, self._total) if chosen is None else chosen
        rows = self._chosen
        self.size: int = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        self.memo: dict[Any, Array] = {}

    def head(self, size: int) -> "Table":
        return self if size >= self.size else self._span(0, size)

    def split(self, size: int) -> tuple["Table", "Table"]:
        """The first `size` rows, as those to fit on and those to select on.

        Telling rare events apart takes more runs than thinking of them, so a large fit gives way.
        """
        fit = max(min(size // 2, 1 << 14), size // 4)
        return self._span(0, fit), self._span(fit, size)

    def _span(self, start: int, stop: int) -> "Table":
        if not isinstance(self._chosen, slice):
            return Table(self.batches, self._chosen[start:stop])
        start, stop = start + self._chosen.start, stop + self._chosen.start
        ends = list(accumulate(batch.size for batch in self.batches))
        first, last = bisect_right(ends, start), bisect_left(ends, stop)
        skipped = ends[first - 1] if first else 0
        return Table(self.batches[first : last + 1], slice(start - skipped, stop - skipped))

    @cached_property
    def presence(self) -> Counter[str]:
        """How many rows have each block."""
        counts: Counter[str] = Counter()
        for batch in self.batches:
            counts.update({name: len(block.values) for name, block in batch.blocks.items()})
        return counts

    def block(self, name: str) -> Array:
        """A value for each row; for lists, an array with a line for each index."""
        if name not in self.memo:
            self.memo[name] = self._assemble(name)[..., self._chosen]
        return self.memo[name]

    def column(self, name: str, index: int | None = None) -> Array:
        block = self.block(name)
        if index is None:
            return block
        return block[index] if index < len(block) else np.full(self.size, ABSENT)

    def _assemble(self, name: str) -> Array:
        blocks = [batch.blocks.get(name) for batch in self.batches]
        found = [block for block in blocks if block is not None]
        shapes = {block.values.shape[1:] for block in found}
        shape = max(shapes, default=(0,) if ITEM in name else ())
        if len(shapes) == 1 and self._total == sum(len(block.values) for block in found):
            kind = np.result_type(*{block.values.dtype for block in found})
            whole = np.empty((*shape, self._total), kind)
        else:
            whole = np.full((*shape, self._total), ABSENT)
        start = 0
        for batch, block in zip(self.batches, blocks, strict=True):
            if block is not None:
                rows = (
                    slice(start, start + batch.size) if block.rows is None else start + block.rows
                )
                whole[(*map(slice, block.values.shape[1:]), rows)] = block.values.T
            start += batch.size
        return whole

    def spell(self, value: float) -> str:
        """A value as the output had it."""
        if value == ABSENT:
            return "absent"
        if value <= WORDS_BELOW:
            words = (batch.words[value] for batch in self.batches if value in batch.words)
            return next(words, "one particular text")
        if value == NEGATIVE_ZERO:
            return "-0.0"
        return str(int(value)) if abs(value) < 2**53 and value == int(value) else repr(float(value))
