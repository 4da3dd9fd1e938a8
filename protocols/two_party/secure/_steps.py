"""The operations that a script has asked for, as a back end gets them."""

from typing import Protocol

import msgspec
import numpy as np

from ....actors import ScriptError
from ....mechanisms import Array
from ._integers import as_rows, from_bytes

Detail = str | int | bytes | list[int]


class Step(msgspec.Struct, array_like=True, frozen=True):
    """One operation. All of it is public.

    Attributes:
        number: What later steps call its result.
        lanes: The length of the result; for a table, its number of records.
        detail: The owner's name, a number of bits or repeats, a constant, or the lanes to take.
    """

    operation: str
    number: int
    width: int
    lanes: int
    operands: tuple[int, ...]
    detail: Detail

    @property
    def positions(self) -> Array | slice:
        if isinstance(self.detail, list):
            return slice(*self.detail)
        assert isinstance(self.detail, bytes)
        return np.frombuffer(self.detail, "<u4")

    @property
    def constant(self) -> Array:
        assert isinstance(self.detail, bytes)
        return from_bytes(as_rows(self.detail, self.lanes), self.width)

    @property
    def count(self) -> int:
        assert isinstance(self.detail, int)
        return self.detail


class BackEnd(Protocol):
    most_lanes: int

    async def run(self, steps: list[Step], inputs: dict[int, Array]) -> Array:
        """Carry out steps that end with a reveal. `inputs` are this party's, by step number."""
        ...


def encode(steps: list[Step]) -> bytes:
    return msgspec.msgpack.encode(steps)


def decode(program: bytes) -> list[Step]:
    return [Step(*fields) for fields in msgspec.msgpack.decode(program)]


def check_agreement(one: bytes, other: bytes) -> None:
    if one != other:
        raise ScriptError(
            "alice and bob asked for different secure operations. Both must run the same ones, "
            "in one order, with widths and lanes that follow from public values alone."
        )
