"""Guesses at the hash behind a report that carries its own seed.

Local hashing reports a seed and a noisy hash of the input. Each alone is uniform, and no seed comes
twice, so only someone who can compute the hash learns anything. These are the usual ones.
"""

import hashlib
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import permutations, product
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ...mechanisms import Array
from ._features import Both, Feature
from ._flatten import LOW_BITS
from ._table import Table

_TRIAL_RUNS = 2048
_MOST_COLUMNS = 4
_PRIMES = (
    *(2**bits - 1 for bits in (13, 17, 19, 31, 61)),
    *(10007, 65521, 65537, 1000003, 998244353, 10**9 + 7, 10**9 + 9, 2**32 - 5, 2**32 + 15),
)

Read = Callable[[Table], Array]


class _Column(NamedTuple):
    name: str
    read: Read
    """Exact integers."""
    top: int


class _Hash(NamedTuple):
    formula: str
    """With {x} for the input."""
    compute: Callable[[Table, Any], Array]


def hash_guesses(pair: Sequence[Any]) -> Callable[[Both, Sequence[Feature]], list[Feature]]:
    """Makes the features "the report is the hash of this input", if some usual hash fits."""

    def guesses(both: Both, features: Sequence[Feature]) -> list[Feature]:
        if len(features) > 2 * _MOST_COLUMNS or not all(
            isinstance(x, Integral | str) for x in pair
        ):
            return []
        trial = both[0].head(_TRIAL_RUNS), both[1].head(_TRIAL_RUNS)
        columns = list(_integer_columns(trial, features))
        if not 1 <= len(columns) <= _MOST_COLUMNS or max(c.top for c in columns) < 64:
            return []
        report = min(columns, key=lambda column: column.top)
        seeds = [column for column in columns if column is not report]
        size = max(2, 1 + max(int(report.read(table).max()) for table in both))
        if not seeds:  # Hadamard response reports only a column in which the input has a 1
            seeds, size = columns, 2
            report = _Column("0", _zeros, 0)
        inputs = [x if isinstance(x, str) else int(x) for x in pair]
        best, found = 3.0, list[Feature]()
        for guess in _hashes(seeds, inputs, size) if report.top else _parities(seeds, inputs):
            claims = [_claim(report, guess, size, x) for x in inputs]
            own, foreign = (
                sum(int(claims[i](trial[i ^ swap]).sum()) for i in (0, 1)) for swap in (0, 1)
            )
            if (gap := abs(own - foreign) / (own + foreign + 1) ** 0.5) > best:
                best, found = gap, claims
        return found

    return guesses


def _zeros(table: Table) -> Array:
    return np.zeros(table.size, np.uint64)


def _integer_columns(trial: Both, features: Sequence[Feature]) -> Iterator[_Column]:
    named = {feature.name: feature for feature in features}
    for feature in features:
        values = np.concatenate([feature(table) for table in trial]).astype(np.float64)
        is_whole = values.min() >= -1 and values.max() <= 2.0**64 and not (values % 1).any()
        if is_whole and not feature.name.endswith(LOW_BITS):
            read = _exact(feature, named.get(feature.name + LOW_BITS))
            yield _Column(feature.name, read, int(values.max()))


def _exact(feature: Feature, low_bits: Feature | None) -> Read:
    def read(table: Table) -> Array:
        if read not in table.memo:
            rough = np.clip(feature(table).astype(np.float64), 0, 2.0**64 - 2048).astype(np.uint64)
            if low_bits:
                low = low_bits(table).astype(np.float64)
                error = (low.clip(0).astype(np.uint64) - rough).astype(np.uint32).view(np.int32)
                rough += np.where(low >= 0, error, 0).astype(np.int64).view(np.uint64)
            table.memo[read] = rough
        return table.memo[read]

    return read


def _claim(report: _Column, guess: _Hash, size: int, x: Any) -> Feature:
    def read(table: Table) -> Array:
        return (guess.compute(table, x) % size).astype(np.uint64) == report.read(table)

    formula = guess.formula.replace("{x}", repr(x))
    return Feature(f"{formula} mod {size} equals {report.name}", read, is_claim=True)


def _are_small(inputs: list[Any]) -> bool:
    return all(isinstance(x, int) and 0 <= x < 2**63 for x in inputs)


def _hashes(seeds: list[_Column], inputs: list[Any], size: int) -> Iterator[_Hash]:
    yield from _parities(seeds, inputs)
    for a, b in permutations(seeds, 2) if _are_small(inputs) else ():
        yield from _affine(a, b, size)
    for seed in seeds:
        if seed.top >= 256:
            yield from _library_hashes(seed)


def _parities(seeds: list[_Column], inputs: list[Any]) -> Iterator[_Hash]:
    """Hadamard's matrix, whose first row is often skipped."""

    def ones(seed: _Column, shift: int, table: Table, x: int) -> Array:
        return np.bitwise_count(seed.read(table) & np.uint64(x + shift)).astype(np.int64)

    for seed, shift in product(seeds, (0, 1)) if _are_small(inputs) else ():
        row = "({x} + 1)" if shift else "{x}"
        yield _Hash(f"popcount({seed.name} & {row})", partial(ones, seed, shift))


def _affine(a: _Column, b: _Column, size: int) -> Iterator[_Hash]:
    """Carter and Wegman's family, and Dietzfelbinger's multiply-add-shift."""
    line, top = f"({a.name}·{{x}} + {b.name})", max(a.top, b.top)

    def modulo(modulus: int, table: Table, x: int) -> Array:
        kind = np.uint64 if (x + 1) * (top + 1) < 2**63 else object
        return (a.read(table).astype(kind) * x + b.read(table).astype(kind)) % modulus

    def shifted(bits: int, shift: int, table: Table, x: int) -> Array:
        whole: Array = a.read(table) * np.uint64(x) + b.read(table)
        return (whole & np.uint64(2**bits - 1)) >> np.uint64(shift)

    primes = {prime for prime in _PRIMES if top < prime <= 4 * top + 4}
    for modulus in sorted(primes | {top + 1} if top < 4096 else primes):
        yield _Hash(f"{line} mod {modulus}", partial(modulo, modulus))
    for bits in (32, 64):
        if bits - 2 < top.bit_length() <= bits:
            for shift in sorted({bits // 2, max(0, bits - (size - 1).bit_length())}):
                yield _Hash(f"({line} mod 2^{bits} >> {shift})", partial(shifted, bits, shift))


def _library_hashes(seed: _Column) -> Iterator[_Hash]:
    def digest(name: str, text: str) -> int:
        return int.from_bytes(hashlib.new(name, text.encode()).digest())

    known: dict[str, Callable[[int, Any], int]] = {
        "hash(({s}, {x}))": lambda s, x: hash((s, x)),
        "hash(({x}, {s}))": lambda s, x: hash((x, s)),
        "crc32(str({x}), {s})": lambda s, x: zlib.crc32(str(x).encode(), s % 2**32),
    }
    for name in ("md5", "sha256"):
        known[f"{name}('{{s}}:{{x}}')"] = lambda s, x, n=name: digest(n, f"{s}:{x}")
    if xxhash := sys.modules.get("xxhash"):  # only what the code under audit has imported
        for name in ("xxh32", "xxh64"):
            known[f"{name}(str({{x}}), seed={{s}})"] = lambda s, x, n=name: getattr(xxhash, n)(
                str(x).encode(), seed=s
            ).intdigest()
    if mmh3 := sys.modules.get("mmh3"):
        known["mmh3.hash(str({x}), {s})"] = lambda s, x: mmh3.hash(str(x), s % 2**32)

    def each(function: Callable[[int, Any], int], table: Table, x: Any) -> Array:
        return np.array([function(s, x) for s in seed.read(table).tolist()], object)

    for formula, function in known.items():
        yield _Hash(formula.replace("{s}", seed.name), partial(each, function))
