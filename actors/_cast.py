"""Who takes part in a run, and how a script may name them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast
from weakref import ref

import numpy as np

from ..mechanisms import Array, Rows
from ..transcripts.records import Address, Audience, Group, Header, group_of
from ._errors import ModelError, ScriptError

Who = Address | Iterable[int] | Callable[..., Any]
"""A row number, a group of them, or a role: its name or its script."""


def is_solo(header: Header) -> bool:
    """True if only the leader has a script, so that nothing can happen at the same time."""
    return len(header.scripted) == 1 and not header.replaced


class Cast:
    """`row in cast`, or `name in cast`, says whether that actor has a script."""

    def __init__(self, header: Header, scripts: Mapping[str, Callable[..., Any]]) -> None:
        self._header, self._scripts = header, scripts
        self._orders = {name: order for order, name in enumerate(header.roles)}
        self._all_scripted = "user" in header.scripted
        self._replaced = frozenset(header.replaced)
        self._is_replaced = np.zeros(header.users if header.replaced else 0, bool)
        self._is_replaced[header.replaced] = True
        self.has_scripted_users = self._all_scripted or bool(header.replaced)
        self._groups: dict[int, tuple[ref[Array], Audience]] = {}
        self._defined: set[int] = set()

    def __contains__(self, address: object) -> bool:
        if isinstance(address, str):
            return address in self._scripts
        return self._all_scripted or address in self._replaced

    def order(self, address: Address) -> int:
        """The leader comes first, then the other roles, then the users."""
        return self._orders[address] if isinstance(address, str) else len(self._orders) + address

    def scripted_places(self, rows: Rows) -> list[int] | range:
        if self._all_scripted or not self._replaced:
            return range(len(rows) if self._all_scripted else 0)
        return np.flatnonzero(self._is_replaced[rows.selector]).tolist()

    def resolve(self, who: Who) -> Rows | str:
        if who.__class__ is int or issubclass(who.__class__, np.integer):
            row = int(cast(int, who))
            return Rows(range(row, row + 1))
        if isinstance(who, Rows):
            return who
        if callable(who):
            who = next((name for name, s in self._scripts.items() if s is who), repr(who))
        if isinstance(who, str) and who in self._orders:
            return str.__str__(who)
        if isinstance(who, str | int) or not hasattr(who, "__iter__"):
            raise ScriptError(
                f"{who!r} names nobody. Use a user's row number, a group of users, or one of: "
                f"{', '.join(self._orders)}. A functionality replies to its `leader`."
            )
        return Rows(who)

    def audience(self, who: Rows | str, define: Callable[[Group], None]) -> Audience:
        """How a transcript names a non-empty group. A new one is checked, and defined."""
        if isinstance(who, str):
            return who
        numbers = who.numbers
        if isinstance(numbers, range) or len(numbers) == 1:
            first = int(numbers[0])
            self._check(first)
            if len(numbers) == 1:
                return first
            assert isinstance(numbers, range)
            self._check(numbers[-1])
            return first, numbers[-1] + (1 if numbers.step > 0 else -1), numbers.step
        seen = self._groups.get(id(numbers))
        if seen is not None and seen[0]() is numbers:
            return seen[1]
        ordered = np.sort(numbers)
        self._check(ordered.item(0))
        self._check(ordered.item(-1))
        if np.count_nonzero(repeats := ordered[1:] == ordered[:-1]):
            row = ordered.item(repeats.argmax())
            raise ScriptError(f"A group holds user {row} twice. To ask twice, use ask_all.")
        group = group_of(who)
        if group.key not in self._defined:
            self._defined.add(group.key)
            define(group)
        self._groups[id(numbers)] = ref(numbers), (group.key,)
        return (group.key,)

    def _check(self, row: int) -> None:
        users = self._header.users
        if not users:
            raise ModelError(f"In the {self._header.model} model there are no users to address.")
        if not 0 <= row < users:
            raise ScriptError(f"There is no user {row}: they are numbered 0 to {users - 1}.")
