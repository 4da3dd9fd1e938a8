"""Secure operations, as scripts see them.

Operations are only noted when they are called. `reveal` has the back end carry out all that
have been noted, so it is the only one that waits, and the only one that discloses anything.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, Literal, NoReturn, get_args
from weakref import WeakKeyDictionary

import attrs
import numpy as np

from ....actors import Party, ScriptError
from ....mechanisms import Array, ParameterError, whole
from ._ideal import Ideal
from ._integers import checked, to_bytes, unsigned
from ._real import Real, check_installed
from ._steps import BackEnd, Detail, Step

Backend = Literal["ideal", "real"]
KAPPA = 40
"""The statistical parameter: chances are rounded to this many bits."""
MAX_RECORD_BITS = 128
# Nested protocols each make a `Secure`, and the one functionality must tell their steps apart.
_STEP_NUMBERS: WeakKeyDictionary[Party, Iterator[int]] = WeakKeyDictionary()


def check_backend(backend: object) -> None:
    if backend not in get_args(Backend):
        raise ParameterError(f"backend must be 'ideal' or 'real', not {backend!r}.")
    if backend == "real":
        check_installed()


def index_bits(length: int) -> int:
    """The width of an index into `length` records."""
    return max(1, (length - 1).bit_length())


@attrs.frozen(eq=False)
class Table:
    """One party's private records, padded with zeros to 2 ** `index_bits` of them."""

    secure: "Secure" = attrs.field(repr=False)
    number: int = attrs.field(repr=False)
    width: int
    index_bits: int


@attrs.frozen(eq=False)
class Secret:
    """A vector of `lanes` unsigned integers of `width` bits, which neither party can see.

    `+`, `*`, `<<` and the comparisons are exact and work lane by lane; `&`, `|` and `~` take
    single bits. A plain integer, or a secret of one lane, stands for itself in every lane.
    Indexing picks lanes, as in numpy.
    """

    secure: "Secure" = attrs.field(repr=False)
    number: int = attrs.field(repr=False)
    width: int
    lanes: int

    __array_ufunc__ = None  # so that numpy leaves `array + secret` to this class

    def _with(self, operation: str, other: "Operand") -> "Secret":
        x, y = self.secure.aligned(self, other)
        wider = max(x.width, y.width)
        width = {"add": wider + 1, "mul": x.width + y.width, "xor": wider}.get(operation, 1)
        return self.secure.note(operation, width, x.lanes, (x, y))

    def __add__(self, other: "Operand") -> "Secret":
        return self._with("add", other)

    def __mul__(self, other: "Operand") -> "Secret":
        return self._with("mul", other)

    def __xor__(self, other: "Operand") -> "Secret":
        return self._with("xor", other)

    __radd__, __rmul__, __rxor__ = __add__, __mul__, __xor__

    def __pow__(self, exponent: int) -> "Secret":
        if whole("The exponent", exponent) == 1:
            return self
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root

    def __lt__(self, other: "Operand") -> "Secret":
        return self._with("lt", other)

    def __gt__(self, other: "Operand") -> "Secret":
        return self.secure.aligned(self, other)[1] < self

    def __le__(self, other: "Operand") -> "Secret":
        return ~(self > other)

    def __ge__(self, other: "Operand") -> "Secret":
        return ~(self < other)

    def __eq__(self, other: "Operand") -> "Secret":  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._with("eq", other)

    def __ne__(self, other: "Operand") -> "Secret":  # pyright: ignore[reportIncompatibleMethodOverride]
        return ~(self == other)

    def __and__(self, other: "Operand") -> "Secret":
        return self.secure.select(self, _one_bit(self.secure.aligned(other)[0]), self)

    def __or__(self, other: "Operand") -> "Secret":
        return self.secure.select(self, self, _one_bit(self.secure.aligned(other)[0]))

    def __invert__(self) -> "Secret":
        return _one_bit(self) ^ 1

    def __lshift__(self, bits: int) -> "Secret":
        bits = whole("A shift", bits, least=0)
        return self.secure.note("shl", self.width + bits, self.lanes, (self,), bits)

    def bits(self, low: int, high: int) -> "Secret":
        """The number in bits `low` to `high - 1`, the lowest being 0."""
        low = whole("low", low, least=0, most=self.width - 1)
        width = whole("high", high, least=low + 1, most=self.width) - low
        return self.secure.note("bits", width, self.lanes, (self,), low)

    def concat(self, high: "Operand") -> "Secret":
        """This number with the bits of `high` above its own."""
        x, y = self.secure.aligned(self, high)
        return self.secure.note("concat", x.width + y.width, x.lanes, (x, y), x.width)

    def __getitem__(self, lanes: int | slice | Sequence[int] | Array) -> "Secret":
        if isinstance(lanes, slice) and (span := range(self.lanes)[lanes]).step > 0:
            picked, detail = len(span), [span.start, span.stop, span.step]
        else:
            positions = np.ravel(np.arange(self.lanes, dtype="<u4")[lanes])
            picked, detail = len(positions), positions.tobytes()
        return self.secure.note("take", self.width, whole("lanes", picked), (self,), detail)

    def repeat(self, times: int) -> "Secret":
        """All the lanes, `times` times over."""
        if (times := whole("times", times)) == 1:
            return self
        return self.secure.note("repeat", self.width, self.lanes * times, (self,), times)

    def sum(self) -> "Secret":
        """The total of all lanes, in one lane."""
        if self.lanes == 1:
            return self
        even = self.secure.join(self, self.secure.const(0)) if self.lanes % 2 else self
        return (even[::2] + even[1::2]).sum()

    def __bool__(self) -> NoReturn:
        raise ScriptError(
            "A secret is neither true nor false to a script. Choose with secure.select(), "
            "combine bits with & and |, or `await secure.reveal()` it."
        )


Operand = Secret | int | Array


def _one_bit(secret: Secret) -> Secret:
    if secret.width != 1:
        raise ScriptError(f"A condition must be 1 bit wide, not {secret.width}. Compare it first.")
    return secret


class Secure:
    """One party's end of a secure computation. Both must ask for the same operations.

    Widths and numbers of lanes are public, so they must never come from private values.
    """

    def __init__(self, party: Party, backend: Backend = "ideal") -> None:
        check_backend(backend)
        self.party, self.backend = party, backend
        self._back_end: BackEnd = Real(party) if backend == "real" else Ideal(party)
        self._steps: list[Step] = []
        self._inputs: dict[int, Array] = {}
        self._live: set[int] = set()
        self._numbers = _STEP_NUMBERS.setdefault(party, count())

    @property
    def most_lanes(self) -> int:
        """How many lanes to work on at a time, so that memory stays modest."""
        return self._back_end.most_lanes

    def input(self, owner: str, values: Any, width: int, lanes: int = 1) -> Secret:
        """The integer, or the `lanes` integers, of "alice" or "bob". The other's are ignored."""
        return self._private("input", owner, values, width, lanes, lanes)

    def inputs(self, values: Any, width: int, lanes: int = 1) -> tuple[Secret, Secret]:
        """`input` for both parties at once, each giving its own: alice's, then bob's."""
        return self.input("alice", values, width, lanes), self.input("bob", values, width, lanes)

    def const(self, values: Any, width: int | None = None) -> Secret:
        """Public integers. By default they are as wide as the largest needs."""
        if width is None:
            width = max(1, int(unsigned(values).max()).bit_length())
        array = checked(values, whole("width", width))
        return self.note("const", width, len(array), (), to_bytes(array, width).tobytes())

    def random(self, width: int, lanes: int = 1) -> Secret:
        """Uniform integers that neither party knows."""
        return self.note("random", whole("width", width), whole("lanes", lanes))

    def select(self, condition: Secret, then: Operand, otherwise: Operand) -> Secret:
        bit, x, y = self.aligned(_one_bit(condition), then, otherwise)
        return self.note("select", max(x.width, y.width), x.lanes, (bit, x, y))

    def join(self, *parts: Secret) -> Secret:
        """The lanes of all the parts, one part after another."""
        return self.note("join", max(p.width for p in parts), sum(p.lanes for p in parts), parts)

    def coin(self, numerator: Secret, denominator: Secret, lanes: int | None = None) -> Secret:
        """Independent bits, 1 with chance numerator / denominator, rounded up to 40 bits.

        A numerator of 0 gives 0, whatever the denominator.
        """
        draws = self.random(KAPPA, lanes or max(numerator.lanes, denominator.lanes))
        return denominator * draws < numerator << KAPPA

    def table(self, owner: str, values: Any, width: int, length: int | None = None) -> Table:
        """The `length` records of "alice" or "bob": by default, one for each row of its data."""
        if length is None:
            length = (self.party if owner == self.party.address else self.party.peer).size
        bits = index_bits(whole("length", length))
        width = whole("A record's width", width, most=MAX_RECORD_BITS)
        records = self._private("table", owner, values, width, length, 1 << bits)
        return Table(self, records.number, width, bits)

    def retrieve(self, table: Table, index: Secret) -> Secret:
        """The record at a secret index. Not even the table's owner learns which."""
        if index.width > table.index_bits:
            raise ScriptError(
                f"This table takes an index of {table.index_bits} bits, not {index.width}. "
                f"Cut it with index.bits(0, {table.index_bits})."
            )
        return self.note("retrieve", table.width, index.lanes, (table, index), table.index_bits)

    async def reveal(self, secret: Secret) -> list[int]:
        """Tell both parties a secret's value in each lane. Cancelling ends the computation."""
        self.note("reveal", secret.width, secret.lanes, (secret,))
        steps, inputs, self._steps, self._inputs = self._steps, self._inputs, [], {}
        return (await self._back_end.run(steps, inputs)).tolist()

    def keep_only(self, *kept: Secret | Table) -> None:
        """Free every other secret and table. Long loops need this, to bound their memory."""
        live = set(self._numbers_of(kept))
        self._steps.append(Step("free", -1, 0, 0, tuple(sorted(self._live - live)), 0))
        self._live = live

    def aligned(self, *operands: Operand) -> list[Secret]:
        """The operands as secrets of one length."""
        secrets = [each if isinstance(each, Secret) else self.const(each) for each in operands]
        lanes = max(secret.lanes for secret in secrets)
        for odd in (secret.lanes for secret in secrets if secret.lanes not in (1, lanes)):
            raise ScriptError(f"Secrets of {odd:,} and of {lanes:,} lanes do not go together.")
        return [secret.repeat(lanes // secret.lanes) for secret in secrets]

    def note(
        self,
        operation: str,
        width: int,
        lanes: int,
        operands: Sequence[Secret | Table] = (),
        detail: Detail = 0,
    ) -> Secret:
        """Queue one step for the back end. Scripts use the operations that are built on this."""
        number, used = next(self._numbers), self._numbers_of(operands)
        self._steps.append(Step(operation, number, width, lanes, used, detail))
        self._live.add(number)
        return Secret(self, number, width, lanes)

    def _numbers_of(self, operands: Sequence[Secret | Table]) -> tuple[int, ...]:
        if any(each.secure is not self or each.number not in self._live for each in operands):
            raise ScriptError("This secret was freed by keep_only(), or is another Secure's.")
        return tuple(each.number for each in operands)

    def _private(
        self, operation: str, owner: str, values: Any, width: int, length: int, padded: int
    ) -> Secret:
        if owner not in ("alice", "bob"):
            raise ScriptError(f"The owner must be 'alice' or 'bob', not {owner!r}.")
        width, length = whole("width", width), whole("lanes", length)
        array = checked(values, width) if owner == self.party.address else None
        if array is not None and len(array) != length:
            raise ScriptError(
                f"{owner} gave {len(array):,} values to {operation}() where {length:,} were "
                f"declared. Set its {'lanes' if operation == 'input' else 'length'}=."
            )
        secret = self.note(operation, width, int(padded), (), str.__str__(owner))
        if array is not None:
            self._inputs[secret.number] = np.append(array, np.zeros(padded - length, array.dtype))
        return secret
