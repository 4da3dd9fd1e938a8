"""How scripts name others: groups of users, and those who hold a table."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from ..mechanisms import Array, Coins, ParameterError, Rows, whole
from ._errors import ModelError


class Users(Rows):
    """A group of users, each named by their row number. Slice it, iterate it, or split it."""

    __slots__ = ("_coins",)

    def __init__(self, numbers: Iterable[int], coins: Coins) -> None:
        super().__init__(numbers)
        self._coins = coins

    def _like(self, numbers: range | Array) -> Self:
        return type(self)(numbers, self._coins)

    def shuffled(self) -> Self:
        """The same users in a random order, drawn from public coins."""
        return self[self._coins.permutation(len(self))]

    def split(self, parts: int | Sequence[int]) -> list[Self]:
        """Deal the users out at random, because files are often sorted.

        `parts` is a number of groups, whose sizes differ by one at most. Or it lists the groups'
        sizes, and a last group then holds whoever is left. Each group is in row order.
        """
        if isinstance(parts, Sequence):
            sizes = [whole("A group's size", size, least=0) for size in parts]
            needed, cuts = sum(sizes), np.cumsum(sizes, dtype=np.int64)
        else:
            needed = whole("The number of groups", parts)
            cuts = np.arange(1, min(needed, len(self))) * len(self) // needed
        if needed > len(self):
            raise ParameterError(
                f"These groups need at least {needed:,} users, but there are only {len(self):,}."
            )
        if not len(cuts):
            return [self]
        return [self._like(np.sort(part)) for part in np.split(np.asarray(self.shuffled()), cuts)]


class Holder(str):
    """The name of a curator or party, with what is public about its table."""

    _size: int | None

    def __new__(cls, name: str, size: int | None) -> Self:
        holder = super().__new__(cls, name)
        holder._size = size
        return holder

    @property
    def size(self) -> int:
        if self._size is None:
            raise ModelError(
                "Under add-remove neighbours the curator's size is private. Ask for it with "
                'NoisyCount, or declare neighbours="replace".'
            )
        return self._size
