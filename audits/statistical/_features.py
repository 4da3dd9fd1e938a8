"""Figures of an output in which a leak may show: its columns, and what can be derived from them.

These are guesses, made on runs that the final test never sees. A poor one costs power only.
"""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import cast

import attrs
import numpy as np

from ...mechanisms import Array
from ._table import ABSENT, ITEM, WORDS_BELOW, Table, as_numbers

Both = tuple[Table, Table]
"""Runs under one input, and as many under the other."""

_MOST_BLOCKS = 1024
_MOST_COLUMNS = 384
_ALL_PAIRS_UP_TO = 12
_FEW = 8


@attrs.frozen(eq=False)
class Feature:
    """A number for each run. If `is_claim`, it is 1 where `name` is true of the run, else 0."""

    name: str
    read: Callable[[Table], Array]
    is_claim: bool = False
    is_plain: bool = True
    """Whether a reader could work it out from its name."""

    def __call__(self, table: Table) -> Array:
        values = self.read(table)
        if values.dtype == bool:
            return values.view(np.uint8)
        return np.where(np.isnan(values), ABSENT, values) if values.dtype.kind == "f" else values

    def numbers(self, table: Table) -> Array:
        return as_numbers(self(table))


def column(block: str, index: int | None = None) -> Feature:
    return Feature(block.replace(ITEM, f"[{index}]"), lambda table: table.column(block, index))


def block_names(both: Both, wanted: Callable[[str], bool]) -> list[str]:
    presence = both[0].presence + both[1].presence
    return sorted(filter(wanted, presence), key=lambda name: -presence[name])[:_MOST_BLOCKS]


def columns(both: Both, names: Sequence[str]) -> list[Feature]:
    """The columns that vary, once each; of a long list, its ends and its likeliest entries."""
    found: dict[tuple[bool, int], Feature] = {}
    for name in sorted(names, key=lambda name: (".values()" in name, name.startswith("char"))):
        for index in _varying(both, name) if ITEM in name else [None]:
            one, other = both[0].column(name, index), both[1].column(name, index)
            if (key := _fingerprint(np.concatenate([one, other]))) is not None:
                found.setdefault(key, column(name, index))
    return list(found.values())


def _fingerprint(values: Array) -> tuple[bool, int] | None:
    """`None` for a constant. Two values tell the same as any two others in their places."""
    changed: Array = values != values[0]
    if not changed.any():
        return None
    is_binary = np.array_equal(values == values[changed.argmax()], changed)
    return is_binary, zlib.crc32((changed if is_binary else values).data)


def _varying(both: Both, name: str) -> list[int]:
    one, other = both[0].block(name), both[1].block(name)
    shared, width = sorted((len(one), len(other)))
    first = one[:shared, :1]
    varies = (one[:shared] != first).any(1) | (other[:shared] != first).any(1)
    indices = [*np.flatnonzero(varies).tolist(), *range(shared, width)]
    return indices if len(indices) <= _MOST_COLUMNS else _promising(both, name, width)


def _promising(both: Both, name: str, width: int) -> list[int]:
    gap = np.zeros(width)
    shared = min(len(table.block(name)) for table in both)
    for start in range(0, shared, 256):
        lines = slice(start, min(start + 256, shared))
        one, other = (table.block(name)[lines] for table in both)
        if one.dtype.kind == "f" or other.dtype.kind == "f":
            one, other = np.clip(one, -1e100, 1e100), np.clip(other, -1e100, 1e100)
        means = one.mean(1), other.mean(1)
        spreads = [
            np.sqrt(np.maximum(np.einsum("ij,ij->i", v, v, dtype=float) / v.shape[1] - m * m, 0))
            for v, m in zip((one, other), means, strict=True)
        ]
        moved = np.abs(means[0] - means[1]) + np.abs(spreads[0] - spreads[1])
        gap[lines] = moved / (spreads[0] + spreads[1] + 1e-100)
    ends = [*range(32), *range(width - 8, width)]
    return sorted({*ends, *np.argsort(-gap, kind="stable")[:88].tolist()})


def derived(both: Both, names: Sequence[str], ranked: Sequence[Feature]) -> Iterator[Feature]:
    """Guesses from the blocks `names` and from their columns, of which the best come first."""
    for feature in ranked[:32]:
        yield from _of_digits(feature, both)
    for name in [name for name in names if ITEM in name][:16]:
        yield from _of_list(name, both)
    ranked = ranked[:_MOST_COLUMNS]
    if len(ranked) < 2:
        return
    matrices = _standardised(both, ranked)
    for one, other in _related(matrices[0], matrices[1], ranked):
        yield from _of_two(one, other, both[0])
    yield _discriminant(*matrices, ranked)
    if len(odd := _telling_parity(both, ranked)) > 2:
        names = [feature.name for feature in odd[:6]] + ["…"] * (len(odd) > 6)
        yield Feature(
            f"{' + '.join(names)} is odd",
            lambda t: np.logical_xor.reduce([feature.numbers(t) % 2 == 1 for feature in odd]),
            is_claim=True,
        )


def _lowest_bit(values: Array) -> Array:
    fraction, exponent = np.frexp(np.nan_to_num(values))
    digits = np.ldexp(fraction, 53).astype(np.int64)
    lowest = np.frexp((digits & -digits).astype(np.float64))[1] + exponent - 54
    return np.where(digits == 0, 1024, lowest)


def _of_digits(feature: Feature, both: Both) -> Iterator[Feature]:
    """Noise in floats, or on a grid, leaves the input in the last digits (Mironov 2012)."""
    name, read = feature.name, feature.numbers
    seen = [np.unique(values[~np.isnan(values)]) for values in (read(t)[:512] for t in both)]
    if max(map(len, seen)) <= _FEW:
        return
    yield Feature(f"the exponent of the lowest set bit of {name}", lambda t: _lowest_bit(read(t)))
    if any((values % 1).any() for values in seen):
        yield Feature(f"the fractional part of {name}", lambda t: np.round(read(t) % 1, 9) % 1)
    for values in seen:
        if len(values) > _FEW and (step := _grid(values)) not in (0, 1):
            yield Feature(f"{name} mod {step:g}", lambda t, s=step: np.round(read(t) % s, 9) % s)
            return


def _grid(values: Array) -> float:
    """The step of a grid on which all these sorted values lie, or 0."""
    gaps = np.diff(values.astype(np.float64))
    gaps = gaps[gaps > 1e-9]
    if not len(gaps) or gaps.max() > 1e9:
        return 0
    for unit in (1e-6, float(gaps.min())):
        steps = np.round(gaps / unit)
        if steps.max() < 2**53 and np.abs(gaps / unit - steps).max() < 1e-3:
            return int(np.gcd.reduce(steps.astype(np.int64))) / (1 / unit)
    return 0


def _of_list(name: str, both: Both) -> Iterator[Feature]:
    """What survives a shuffle, and whether there was one."""
    blocks = [table.block(name) for table in both]
    if max(map(len, blocks)) < 2:
        return
    whole = name.replace(ITEM, "")
    flat = [block[:, : max(256, (1 << 21) // max(1, len(block)))].ravel() for block in blocks]
    values, one, other = tally(*flat)
    surprise = np.abs(one - other) / np.sqrt(one + other)
    for value in values[np.argsort(-surprise, kind="stable")[:4]].tolist():
        if value != ABSENT:
            spelled = Table([*both[0].batches, *both[1].batches]).spell(value)
            yield Feature(
                f"the number of items of {whole} that are {spelled}",
                lambda t, v=value: (t.block(name) == v).sum(0),
            )
    yield Feature(f"the last item of {whole}", lambda t: _last(t.block(name)))
    yield Feature(f"the number of repeats in {whole}", lambda t: _repeats(t.block(name)))
    numbers = values[values > WORDS_BELOW]
    if not len(numbers):
        return

    def total(table: Table) -> Array:
        block = _filled(table.block(name), 0)
        return block.sum(0, np.float64 if block.dtype.kind == "f" else np.int64)

    def falls(table: Table) -> Array:
        block = _filled(table.block(name), math.nan)
        return (block[1:] < block[:-1]).sum(0)

    yield Feature(f"the sum of {whole}", total)
    yield from extremes(name)
    yield Feature(f"the number of descents in {whole}", falls)
    if numbers[0] >= 0 and numbers[-1] < 2**52 and not (numbers % 1).any():  # perhaps shares
        top = int(numbers[-1])
        for modulus in sorted({2, top + 1, 1 << top.bit_length()} - {1}):
            yield Feature(f"the sum of {whole} mod {modulus}", lambda t, m=modulus: total(t) % m)
        yield Feature(
            f"the XOR of {whole}",
            lambda t: np.bitwise_xor.reduce(_filled(t.block(name), 0).astype(np.int64)),
        )


def extremes(name: str) -> Iterator[Feature]:
    """Of a block of lists."""
    whole = name.replace(ITEM, "")
    yield Feature(
        f"the largest item of {whole}", lambda t: _filled(t.block(name), -math.inf).max(0)
    )
    yield Feature(
        f"the smallest item of {whole}", lambda t: _filled(t.block(name), math.inf).min(0)
    )


def _filled(block: Array, filler: float) -> Array:
    if block.dtype.kind != "f":
        return block
    block = np.where(block > WORDS_BELOW, block, filler)
    return block if len(block) else np.full((1, int(block.shape[1])), filler)


def _last(block: Array) -> Array:
    if not len(block):
        return np.full(int(block.shape[1]), ABSENT)
    is_present = np.greater(block, ABSENT)
    return block[is_present.sum(0) - 1, np.arange(block.shape[1])]


def _repeats(block: Array) -> Array:
    ordered = np.sort(block.T, kind="stable" if block.itemsize == 1 else None)
    return ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != ABSENT)).sum(1)


def _of_two(one: Feature, other: Feature, table: Table) -> Iterator[Feature]:
    """Shared noise cancels in a difference or a ratio, and shares add up."""
    a, b = one.numbers, other.numbers
    yield Feature(f"{one.name} equals {other.name}", lambda t: one(t) == other(t), is_claim=True)
    seen = one(table)[:256], other(table)[:256]
    if all(((values == 0) | (values == 1)).all() for values in seen):
        return
    yield Feature(f"{one.name} - {other.name}", lambda t: _rounded(a(t) - b(t)))
    yield Feature(f"{one.name} + {other.name}", lambda t: _rounded(a(t) + b(t)))
    if seen[0].dtype.kind == "f" or seen[1].dtype.kind == "f":
        yield Feature(f"{one.name} / {other.name}", lambda t: _rounded(a(t) / b(t)))
    else:
        yield Feature(
            f"{one.name} XOR {other.name}", lambda t: a(t).astype(np.int64) ^ b(t).astype(np.int64)
        )


def _rounded(values: Array) -> Array:
    """Without the rounding errors that would smear an exact relation."""
    return np.round(values, 10) + 0.0 if values.dtype.kind == "f" else values


def _standardised(both: Both, features: Sequence[Feature]) -> tuple[Array, Array, Array, Array]:
    """Each input's columns about a common mean, in units of a common spread; and those two."""
    size = min(both[0].size, both[1].size, max(2048, (1 << 21) // len(features)))
    pooled = np.array(
        [np.concatenate([f.numbers(table)[:size] for table in both]) for f in features], np.float64
    )
    absent = np.isnan(pooled)
    pooled[absent] = 0
    np.clip(pooled, -1e100, 1e100, out=pooled)
    means = pooled.sum(1) / np.maximum(1, 2 * size - absent.sum(1))
    pooled -= means[:, None]
    pooled[absent] = 0
    spreads = pooled.std(1) + 1e-100
    pooled /= spreads[:, None]
    return pooled[:, :size], pooled[:, size:], means, spreads


def _related(one: Array, other: Array, ranked: Sequence[Feature]) -> list[tuple[Feature, Feature]]:
    """All pairs of a few columns; of many, those that move together, or do so under one input."""
    pairs = list(combinations(range(len(ranked) if len(ranked) <= _ALL_PAIRS_UP_TO else 4), 2))
    if len(ranked) > _ALL_PAIRS_UP_TO:
        products = one @ one.T, other @ other.T
        together = np.abs(products[0] + products[1])
        above = np.triu_indices(len(ranked), 1)
        for strength in (np.abs(products[0] - products[1]), together):
            best = np.argsort(-strength[above], kind="stable")[:_FEW]
            pairs += zip(above[0][best].tolist(), above[1][best].tolist(), strict=True)
        np.fill_diagonal(together, 0)
        partners: list[int] = together[:4].argmax(1).tolist()
        pairs += [(min(i, j), max(i, j)) for i, j in enumerate(partners)]
    return [(ranked[i], ranked[j]) for i, j in dict.fromkeys(pairs) if i != j]


def _discriminant(
    one: Array, other: Array, means: Array, spreads: Array, features: Sequence[Feature]
) -> Feature:
    """Fisher's direction: it gathers many small shifts, and cancels noise that columns share."""
    shift = one.mean(1) - other.mean(1)
    scatter = (one @ one.T + other @ other.T) / (2 * one.shape[1]) - np.outer(shift, shift) / 4
    ridge = 1e-9 if one.shape[1] >= 2 * len(features) else 1.0
    direction = cast(Array, np.linalg.solve(scatter + ridge * np.eye(len(features)), shift))
    heaviest: list[int] = np.argsort(-np.abs(direction), kind="stable").tolist()
    weights: Array = direction / spreads
    weights /= abs(weights[heaviest[0]]) or 1

    def read(table: Table) -> Array:
        total = np.zeros(table.size)
        for feature, weight, mean in zip(features, weights, means, strict=True):
            values = feature.numbers(table)
            total += weight * np.where(np.isnan(values), mean, values)
        return total

    terms = " ".join(f"{weights[i]:+.3g}·{features[i].name}" for i in heaviest[:3])
    more = f" + … ({len(features)} terms)" if len(features) > 3 else ""
    return Feature(f"the weighted sum {terms.removeprefix('+')}{more}", read, is_plain=False)


def _telling_parity(both: Both, features: Sequence[Feature]) -> list[Feature]:
    """Columns whose sum is always odd under one input and even under the other, by elimination."""
    heads = [table.head(len(features) + 32) for table in both]
    basis: dict[int, tuple[int, int]] = {}
    for index, feature in enumerate(features):
        one, other = (feature.numbers(table) % 2 == 1 for table in heads)
        # The lowest bit tells the inputs apart, and the others how each varies.
        changes = np.concatenate([[one[0] ^ other[0]], one ^ one[0], other ^ other[0]])
        bits = int.from_bytes(np.packbits(changes, bitorder="little").tobytes(), "little")
        members = 1 << index
        while pivot := basis.get(bits.bit_length()):
            bits, members = bits ^ pivot[0], members ^ pivot[1]
        if bits == 1:
            return [each for place, each in enumerate(features) if members >> place & 1]
        if bits:
            basis[bits.bit_length()] = bits, members
    return []


def tally(one: Array, other: Array) -> tuple[Array, Array, Array]:
    """The distinct values in order, and how often each array has them."""
    if one.dtype.kind != "f" and other.dtype.kind != "f" and len(one) and len(other):
        low = min(int(one.min()), int(other.min()))
        span = max(int(one.max()), int(other.max())) - low + 1
        if span <= 2:
            highs = [np.count_nonzero(values != low) for values in (one, other)]
            counts = [np.array([len(v) - k, k]) for v, k in zip((one, other), highs, strict=True)]
        elif span <= 4 * len(one):
            counts = [np.bincount(v.astype(np.intp) - low, minlength=span) for v in (one, other)]
        else:
            return tally(one.astype(np.float64), other.astype(np.float64))
        seen = np.flatnonzero(counts[0] + counts[1])
        return (seen + low).astype(np.float64), counts[0][seen], counts[1][seen]
    ordered = np.sort(np.concatenate([one, other], dtype=np.float64))
    last = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))
    values = ordered[last]
    first = np.diff(np.searchsorted(np.sort(one), values, "right"), prepend=0)
    return values, first, np.diff(last, prepend=-1) - first
