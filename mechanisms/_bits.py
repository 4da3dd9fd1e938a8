"""Rows of bits, eight to a byte with the first in the lowest place, and parities of integers."""

import numpy as np

from ._checks import Array
from ._row_coins import RowCoins

_LOW_BITS = 56
_CHUNK_BYTES = 1 << 16


def parity(values: Array) -> Array:
    return np.bitwise_count(values) & 1


def walsh_hadamard(values: Array) -> Array:
    """out[v] = Σ (-1)^parity(u & v) values[u], along the last axis. It is exact on integers."""
    current, half = np.array(values, order="C"), values.shape[-1] // 2
    spare = np.empty_like(current)
    for _ in range(half.bit_length()):  # each pass transforms the lowest bit and makes it highest
        np.add(current[..., ::2], current[..., 1::2], out=spare[..., :half])
        np.subtract(current[..., ::2], current[..., 1::2], out=spare[..., half:])
        current, spare = spare, current
    return current


def tally(values: Array, size: int) -> Array:
    """How often each of 0..size-1 occurs. It goes in chunks, since numpy first widens them."""
    counts, step = np.zeros(size, np.int64), max(1 << 16, 4 * size)
    for start in range(0, len(values), step):
        counts += np.bincount(values[start : start + step], minlength=size)
    return counts


def packed(bits: Array) -> Array:
    return np.packbits(bits, axis=-1, bitorder="little")


def unpacked(rows: Array, width: int) -> Array:
    return np.unpackbits(rows, axis=-1, count=width, bitorder="little").view(bool)


def bits_at(rows: Array, places: Array) -> Array:
    """The bits at the same `places` of every row."""
    return (rows[:, places >> 3] >> (places & 7) & 1).astype(bool)


def overwrite(rows: Array, places: Array, bits: Array) -> None:
    """Set one bit of each row of a contiguous array."""
    flat = rows.reshape(-1)
    where: Array = np.arange(0, rows.size, int(rows.shape[1])) + (places >> 3)
    mask = np.uint8(1) << (places & 7).astype(np.uint8)
    flat[where] = flat.take(where) & ~mask | mask * bits


def column_counts(rows: Array, width: int) -> Array:
    """How many rows have each bit set."""
    length = rows.shape[1]
    abreast = max(1, 128 // length)  # numpy sums long rows far faster than short ones
    step = abreast * min(255, max(1, _CHUNK_BYTES // (abreast * length)))
    counts, whole = np.zeros(abreast * length * 8, np.int64), len(rows) // abreast * abreast
    for start in range(0, whole, step):
        bits = np.unpackbits(rows[start : min(start + step, whole)], bitorder="little")
        counts += bits.reshape(-1, len(counts)).sum(axis=0, dtype=np.uint8)
    rest = unpacked(rows[whole:], width).sum(axis=0, dtype=np.int64)
    return counts.reshape(abreast, -1).sum(axis=0)[:width] + rest


def random_bits(coins: RowCoins, width: int, ticks: int, block: int) -> Array:
    """`width` independent bits a row, each set with chance exactly ticks / 2⁶⁴.

    A bit compares a uniform 64-bit number with `ticks`. The top byte settles that 255 times in
    256, so the rest is drawn only after a tie. It uses fewer than 2·width + 32 blocks of coins.
    """
    blocks, (high, low) = -(-width // 16), divmod(ticks, 1 << _LOW_BITS)
    tops = coins.words(2 * blocks, block).view(np.uint8).reshape(-1)
    bits, ties = tops < high, np.flatnonzero(tops == high)
    rows = ties // (16 * blocks)
    rests = coins[rows].words(1, ties - rows * (16 * blocks) + (block + blocks))[:, 0]
    bits[ties] = rests >> (64 - _LOW_BITS) < low
    return trimmed(packed(bits).reshape(len(coins), 2 * blocks), width)


def trimmed(rows: Array, width: int) -> Array:
    """The first `width` bits, contiguous, with the spare ones of the last byte cleared."""
    rows = np.ascontiguousarray(rows[:, : -(-width // 8)])
    if width % 8:
        rows[:, -1] &= (1 << width % 8) - 1
    return rows
