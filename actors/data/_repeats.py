"""Finds the equal rows of a long array without making a Python value of each."""

import numpy as np

from ...mechanisms import Array, Coins

_CHUNK = 1 << 14
_SLOT_BITS = 22


_MIX = np.uint64(0x9E3779B97F4A7C15)


def equal_rows(words: Array) -> tuple[Array, Array]:
    """Some rows, and for every row the place among them of one that equals it.

    A hash table proposes a row and a comparison confirms it, so a collision only adds a row.
    """
    multipliers = Coins(0).words(words.shape[1]) | np.uint64(1)
    table, codes = np.zeros(1 << _SLOT_BITS, np.intp), np.empty(len(words), np.intp)
    firsts, known, start = np.zeros(1, np.intp), words[:1], 0
    while start < len(words):
        part = words[start : start + max(_CHUNK, len(firsts))]
        hashes = np.einsum("rw,w->r", part, multipliers) if words.shape[1] > 1 else part[:, 0]
        slots = (hashes * _MIX >> 64 - _SLOT_BITS).view(np.int64)
        found = table.take(slots, out=codes[start : start + len(part)], mode="wrap")
        if (differs := known.take(found, axis=0) != part).any():
            missed = np.unique(np.flatnonzero(differs) // words.shape[1])
            _, first, which = np.unique(slots[missed], return_index=True, return_inverse=True)
            is_new = (part[missed] != part[missed[first]][which]).any(axis=1)
            is_new[first] = True
            numbers = len(firsts) - 1 + is_new.cumsum()
            table[slots[missed[first]]] = numbers[first]
            found[missed] = np.where(is_new, numbers, numbers[first][which])
            firsts = np.append(firsts, start + missed[is_new])
            known = np.concatenate([known, part[missed[is_new]]])
        start += len(part)
    return firsts, codes
