"""Split regular stretches of delimited text with numpy, with no Python work for each row.

Only a shortcut: whatever it accepts, it reads as the csv module does, and it declines the rest.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ._cells import Indices, Piece, piece_of
from ._totals import TOTAL_OPENINGS

_NEWLINE, _QUOTE = b'\n"'
_MAX_WORDS = 8
_BYTE_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def _openings_to_read() -> NDArray[np.bool_]:
    """By a cell's first two bytes: whether its first byte alone cannot stand for it."""
    table = np.ones((256, 256), bool)
    table[:, ord("#") : ord("~")] = False
    for opening in TOTAL_OPENINGS:
        for first in (opening[0], opening[0].upper()):
            table[[ord(opening[1]), ord(opening[1].upper())], ord(first)] = True
    return table.ravel()


_OPENINGS_TO_READ = _openings_to_read()


def split_block(
    block: bytes, delimiter: str, width: int, exact: Sequence[int], glanced: Sequence[int]
) -> tuple[Indices, list[Piece]] | None:
    """The offsets of a block's rows and its columns, unless a row or a quote is irregular."""
    padded = block + bytes(8 * _MAX_WORDS)
    data = np.frombuffer(padded, np.uint8, len(block))
    row_ends = data == _NEWLINE
    cell_ends = data == ord(delimiter)
    cell_ends |= row_ends
    if b'"' in block:
        is_quote = data == _QUOTE
        quotes = np.flatnonzero(is_quote)
        may_adjoin = cell_ends | is_quote
        if len(quotes) % 2 or not (
            may_adjoin[quotes[::2] - 1].all() and may_adjoin[quotes[1::2] + 1].all()
        ):
            return None
        outside = ~np.logical_xor.accumulate(is_quote)
        row_ends &= outside
        cell_ends &= outside
    ends = np.flatnonzero(cell_ends)
    last_ends = ends[width - 1 :: width]
    if len(ends) != width * np.count_nonzero(row_ends) or not row_ends[last_ends].all():
        return None
    row_starts = np.concatenate([[0], last_ends[:-1] + 1])

    pieces: list[Piece] = []
    for position in (*exact, *glanced):
        starts = ends[position - 1 :: width] + 1 if position else row_starts
        sizes = ends[position::width] - starts
        if position in glanced:
            if b'"' in block:
                quoted = data[starts] == _QUOTE
                openings = _overlapping(padded, "<u2")[starts + quoted]
                cut = ~_OPENINGS_TO_READ[openings] & (sizes > 2 * quoted)
                starts = starts + (quoted & cut)
            else:
                cut = ~_OPENINGS_TO_READ[_overlapping(padded, "<u2")[starts]] & (sizes > 0)
            sizes[cut] = 1
        texts, indices = _distinct_cells(padded, starts, sizes)
        if b'"' in block:
            texts = [t[1:-1].replace('""', '"') if t.startswith('"') else t for t in texts]
        pieces.append((texts, indices))
    return row_starts, pieces


def _overlapping(padded: bytes, dtype: str) -> NDArray[np.uint64]:
    """The integer that starts at each byte."""
    return np.ndarray((len(padded) - 7,), dtype, padded, strides=(1,))


def _distinct_cells(padded: bytes, starts: Indices, sizes: Indices) -> Piece:
    longest = int(sizes.max())
    if longest > 8 * _MAX_WORDS:
        spans = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        return piece_of([padded[start:end].decode() for start, end in spans])
    # A cell is a few 64-bit words, filled up with the zero bytes that text never holds.
    window = _overlapping(padded, "<u8")
    words = [
        window[offset:][starts] & _BYTE_MASKS.take(sizes - offset, mode="clip")
        for offset in range(0, max(longest, 1), 8)
    ]
    twins = _find_twins(words)
    distinct = np.flatnonzero(twins == np.arange(len(twins)))
    index_of = np.empty(len(twins), np.int32)
    index_of[distinct] = np.arange(len(distinct))
    # Lone carriage returns are gone by now, so one can part the texts for a single decoding.
    parting = np.full(len(distinct), ord("\r"), np.uint64)
    packed = np.column_stack([*(word[distinct] for word in words), parting]).astype("<u8")
    texts = packed.tobytes().translate(None, b"\0").decode().split("\r")[:-1]
    indices = index_of.take(twins)
    return texts, indices.astype(np.int8) if len(texts) < 128 else indices


def _find_twins(words: list[NDArray[np.uint64]]) -> Indices:
    """For each cell, a cell equal to it that is its own twin.

    Cells that share a hash slot take its last holder. Those that differ from it stay single,
    which only leaves a repeated text for `join_pieces` to merge.
    """
    hashes = words[0] * _GOLDEN_RATIO
    for word in words[1:]:
        hashes = (hashes ^ (hashes >> np.uint64(32)) ^ word) * _GOLDEN_RATIO
    slots = (hashes >> np.uint64(48)).view(np.int64)
    own = np.arange(len(slots))
    holders = np.empty(2**16, np.intp)
    holders[slots] = own
    twins = holders.take(slots)
    for word in words:
        differs = word.take(twins) != word
        if differs.any():
            twins[differs] = own[differs]
    return twins
