"""Subset selection (Ye and Barg 2018; Wang et al. 2016).

Both samplers treat all categories but the user's own alike, and draw by rejection, so the
others in a report are an exactly uniform subset. A report has no order to give the user away.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, repeat
from typing import Any, cast

import attrs
import numpy as np

from ._bits import bits_at, column_counts, overwrite, packed, tally, trimmed, unpacked
from ._checks import AnswerError, Array, check_epsilon, whole
from ._domains import Categories
from ._mixing import Mixer, row_bytes, stack_bytes
from ._oracle import Oracle, Shares, as_categories
from ._row_coins import RowCoins
from ._ticks import GRID, informative, lie_ticks, log_ratio

_MOST_MIXED = 4096  # past this, plain integers are slower than an array
_DENSE = 16  # a subset with at least one category in so many is kept as a mask of bits


@attrs.frozen(repr=False)
class SubsetSelection(Oracle[Shares]):
    """Report `size` categories, in declared order; a set with one's own is e^ε times as likely.

    By default `size` is near k / (e^ε + 1), where no oracle has a lower variance.
    """

    epsilon: float = attrs.field(converter=check_epsilon)
    categories: Categories = attrs.field(converter=as_categories)
    size: int | None = None
    _size: int = attrs.field(init=False, eq=False, alias="_size")
    _ticks: int = attrs.field(init=False, eq=False)
    """The chance that one's own category is left out."""

    report_axes = 1

    def __attrs_post_init__(self) -> None:
        k, size = len(self.categories), self.size
        if size is None:
            ideal = k / (math.exp(min(self.epsilon, 100)) + 1)
            near = sorted({max(1, math.floor(ideal)), math.ceil(ideal)})
            size = min(near, key=lambda size: attrs.evolve(self, size=size).variance())
        size = whole("size", size, most=k - 1)
        finer = (k - size) * GRID
        ticks = lie_ticks(self.epsilon, k, finer, favoured=size)
        object.__setattr__(self, "size", size)
        object.__setattr__(self, "_size", size)
        object.__setattr__(self, "_ticks", informative(ticks, k, self.epsilon, finer))

    @property
    def _is_mask(self) -> bool:
        return len(self.options) <= _DENSE * self._size

    @property
    def support_size(self) -> int:
        return self._size

    @property
    def rates(self) -> tuple[float, float]:
        k, size, out = len(self.options), self._size, self._ticks
        total = (k - 1) * GRID
        return ((size - 1) * GRID + out) / total, ((k - size) * GRID - k * out) / total

    @property
    def loss(self) -> float:
        others = len(self.options) - self._size
        return log_ratio((GRID - self._ticks) * others, self._ticks * self._size)

    @property
    def words_per_answer(self) -> int:
        # Mending takes many small steps, which long chunks share.
        return 1 + (len(self.options) // 256 if self._is_mask else self._size // 4)

    @property
    def report_bits(self) -> int:
        k = len(self.options)
        return k if self._is_mask else self._size * (k - 1).bit_length()

    def _is_inside(self, coins: RowCoins) -> Array:
        return coins.words(1)[:, 0] >= self._ticks

    def sample(self, codes: Array, coins: RowCoins) -> Array:
        draw = _draw_mask if self._is_mask else _draw_list
        return draw(codes, self._is_inside(coins), len(self.options), self._size, coins)

    def mixer(self) -> Mixer | None:
        k, size, length = len(self.options), self._size, -(-len(self.options) // 8)
        if not self._is_mask or k > _MOST_MIXED:
            return None
        blocks, bit_at = 2 + math.isqrt(k) // 2, [1 << place for place in range(k)] + [0] * k

        def noise(coins: RowCoins) -> list[Any]:
            """Each row's first bits, and the places that it tries; a few rows must draw more."""

            def tries(rows: RowCoins, block: int) -> Array:
                return rows.words(2 * blocks, block).view("<u2") & (1 << (k - 1).bit_length()) - 1

            def later(row: int) -> Iterator[int]:
                for more in count(block + blocks, blocks):
                    yield from tries(coins[row : row + 1], more)[0].tolist()

            bits, block = _first_bits(k, size, coins)
            masks = bits[:, 0].tolist() if k <= 64 else map(_as_integer, row_bytes(bits))
            drawn = tries(coins, block)
            places = row_bytes(drawn.astype(np.uint8)) if k <= 256 else drawn.tolist()
            return list(zip(masks, self._is_inside(coins).tolist(), places, count(), repeat(later)))

        def mix(code: int, noise: tuple[int, bool, Iterable[int], int, Any]) -> bytes:
            mask, is_inside, places, row, later = noise
            own = bit_at[code]
            mask = mask | own if is_inside else mask & ~own
            surplus = mask.bit_count() - size
            while surplus:
                free, left = (mask if surplus > 0 else ~mask) & ~own, abs(surplus)
                for place in places:
                    if bit := free & bit_at[place]:
                        mask, free, left = mask ^ bit, free ^ bit, left - 1
                        if not left:
                            return mask.to_bytes(length, "little")
                surplus, places = mask.bit_count() - size, cast(Iterable[int], later(row))
            return mask.to_bytes(length, "little")

        return Mixer(self.options.coder, noise, mix, stack_bytes)

    def supports(self, reports: Array, codes: Array) -> Array:
        if self._is_mask:
            return bits_at(reports, codes)
        found = np.zeros((len(reports), len(codes)), bool)
        for column in reports.T:
            found |= column[:, None] == codes
        return found

    def count(self, reports: Array) -> Array:
        k = len(self.options)
        return column_counts(reports, k) if self._is_mask else tally(reports.reshape(-1), k)

    def show(self, reports: Array) -> Array:
        if self._is_mask:
            members = np.flatnonzero(unpacked(reports, len(self.options))) % len(self.options)
            reports = members.reshape(*reports.shape[:-1], self._size)
        return self.options.decode(reports)

    def accept(self, values: Sequence[Any] | Array) -> Array:
        rule = f"A report must list {self._size:,} different categories"
        codes = self.options.encode(values) if len(values) else np.zeros((0, self._size), int)
        if codes.ndim not in (2, 3) or codes.shape[-1] != self._size:
            raise AnswerError(f"{rule}, but each of these has the shape {codes.shape[1:]}.")
        codes = np.sort(codes, axis=-1)
        for row in np.nonzero(codes[..., 1:] == codes[..., :-1])[0][:1].tolist():
            raise AnswerError(f"{rule}, but report {row:,} holds one twice.")
        if not self._is_mask:
            return codes
        bits = np.zeros((*codes.shape[:-1], len(self.options)), bool)
        np.put_along_axis(bits, codes, True, axis=-1)
        return packed(bits)


def _draw_list(codes: Array, is_inside: Array, k: int, size: int, coins: RowCoins) -> Array:
    """Draw the members independently, and draw again those that repeat."""
    blocks = -(-size // 4)

    def others(rows: Any, attempt: int) -> Array:
        lanes = coins[rows].words(2 * blocks, 1 + attempt * blocks).view("<u4")[:, :size]
        drawn = lanes // np.uint32((2**32 - 1) // (k - 1))  # the few words left over give k or more
        return np.minimum(drawn, k) + (drawn >= codes[rows, None])

    members = others(slice(None), 0)
    members[:, 0] = np.where(is_inside, codes, members[:, 0])
    rows, part, attempt = np.arange(len(codes)), members, 0
    while rows.size:
        part.sort(axis=1)
        members[rows], is_bad, attempt = part, part >= k, attempt + 1
        is_bad[:, 1:] |= part[:, 1:] == part[:, :-1]
        again = np.flatnonzero(is_bad.any(axis=1))
        rows = rows[again]
        part = np.where(is_bad[again], others(rows, attempt), part[again])
    return members.astype(np.min_scalar_type(k))


def _as_integer(mask: bytes) -> int:
    return int.from_bytes(mask, "little")


def _first_bits(k: int, size: int, coins: RowCoins) -> tuple[Array, int]:
    """Independent bits at about the right density, and the first block of coins that is left."""
    depth, words = (k.bit_length() + 1) // 2, -(-k // 64)
    # Adding a member succeeds more often than removing one, so the density rounds down.
    density, bits, block = (size << depth) // k, np.zeros((len(coins), words), "<u8"), 1
    for place in range(depth):
        if density & ((2 << place) - 1):  # a fair bit, ORed or ANDed in for each binary digit
            combine = np.bitwise_or if density >> place & 1 else np.bitwise_and
            combine(bits, coins.words(words, block), out=bits)
            block += words
    bits[:, -1] &= np.uint64((1 << (k - 1) % 64 + 1) - 1)
    return bits, block


def _draw_mask(codes: Array, is_inside: Array, k: int, size: int, coins: RowCoins) -> Array:
    """Draw independent bits, then mend their number at random."""
    bits, block = _first_bits(k, size, coins)
    overwrite(bits.view(np.uint8), codes, is_inside)
    surplus = np.bitwise_count(bits).sum(axis=1, dtype=np.int32) - size
    _mend(bits.view(np.uint8), surplus, codes, k, coins, block)
    return trimmed(bits.view(np.uint8), k)


def _mend(masks: Array, surplus: Array, codes: Array, k: int, coins: RowCoins, block: int) -> None:
    """Try uniform places, clearing or setting those that bring a row's surplus toward 0."""
    flat, rows = masks.reshape(-1), np.flatnonzero(surplus)
    lane = np.dtype("<u2" if k <= 1 << 16 else "<u4")
    is_over, left = surplus[rows] > 0, np.abs(surplus[rows])
    while rows.size:
        tries = coins[rows].words(2, block).view(lane).T.copy()
        tries &= (1 << (k - 1).bit_length()) - 1
        is_free = (tries < k) & (tries != codes[rows])
        bits = (np.uint8(1) << (tries & 7).astype(np.uint8)) * is_free
        places = np.minimum(tries >> 3, masks.shape[1] - 1) + rows * masks.shape[1]
        unwanted = ~is_over * np.uint8(255)
        for place, bit in zip(places, bits, strict=True):
            byte = flat.take(place)
            flip = ((byte ^ unwanted) & bit) * (left > 0)
            flat[place] = byte ^ flip
            left -= flip > 0
        still = np.flatnonzero(left > 0)
        rows, is_over, left, block = rows[still], is_over[still], left[still], block + 1
