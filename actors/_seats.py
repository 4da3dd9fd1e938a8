"""What the runtime keeps about each actor that has a script."""

from collections import OrderedDict
from types import UnionType
from typing import Any, Union, get_args, get_origin

import attrs
import trio

from ..mechanisms import Cost, Counter, Mechanism, Sampler
from ..transcripts import Foreign, Known, Packed, unpack
from ..transcripts.records import Address
from ._errors import ScriptError
from ._mailbox import Mailbox


@attrs.define(eq=False)
class Envelope:
    """A delivered message. Each recipient gets a copy of its own."""

    sender: Address
    round: int
    value: Any
    packed: Packed = None

    def holds(self, kinds: tuple[type, ...], known: Known) -> bool:
        """As in annotations, an int will do for a float. A bool will do for neither."""
        if isinstance(self.value, Foreign):  # played back, of a class that is only now named
            self.value = unpack(self.packed, known)
        if type(self.value) is bool:
            return any(kind is not int and issubclass(bool, kind) for kind in kinds)
        return isinstance(self.value, kinds) or (type(self.value) is int and float in kinds)


def kinds_of(annotation: Any) -> tuple[type, ...]:
    """The classes that an annotation allows; `list[int]` is checked as `list`."""
    origin = get_origin(annotation)
    if origin in (Union, UnionType) or annotation.__class__ is tuple:
        return tuple(k for each in get_args(annotation) or annotation for k in kinds_of(each))
    kind = (
        object if annotation is Any else type(None) if annotation is None else origin or annotation
    )
    if not isinstance(kind, type):
        raise ScriptError(f"receive takes a type, or a union of types, not {annotation!r}.")
    return (kind,)


@attrs.define(eq=False)
class Usage:
    """A mechanism in use. One that is charged once has a `number`, and each has its own state."""

    mechanism: Mechanism
    key: int
    cost: Cost
    author: Address | None = None
    number: int | None = None
    samplers: dict[str | None, Sampler] = attrs.Factory(dict[str | None, Sampler])
    counters: dict[str, Counter] = attrs.Factory(dict[str, Counter])


class Seat:
    """One script's place in a run. `round` is the depth of the latest thing that it has learnt."""

    __slots__ = (
        "address",
        "instances",
        "mailbox",
        "order",
        "owed",
        "questions",
        "round",
        "sends",
        "task",
        "unread",
        "waits_for",
    )

    def __init__(self, address: Address, order: int) -> None:
        self.address, self.order = address, order
        self.task: trio.lowlevel.Task | None = None
        self.round = self.questions = self.sends = 0
        self.instances: dict[int, Usage] = {}
        self.mailbox: Mailbox[Envelope] = Mailbox()
        self.unread: dict[Address | None, OrderedDict[Envelope, None]] = {}
        self.waits_for: Any = None
        self.owed: dict[Address, int] = {}
        """How many replies each functionality still has to give to this actor's asks."""

    @property
    def is_active(self) -> bool:
        """False once its script has ended or failed."""
        return self.task is not None

    async def receive(
        self, kinds: tuple[type, ...], sender: Address | None, known: Known
    ) -> Envelope:
        """The earliest message that fits. Others wait for a later call, as all do if cancelled."""
        for envelope in self.unread.get(sender, ()):
            if envelope.holds(kinds, known):
                await trio.lowlevel.checkpoint()
                for shelf in (None, envelope.sender):
                    del self.unread[shelf][envelope]
                break
        else:
            self.waits_for = kinds, sender
            try:
                while True:
                    envelope = await self.mailbox.receive()
                    if sender in (None, envelope.sender) and envelope.holds(kinds, known):
                        break
                    for shelf in (None, envelope.sender):
                        self.unread.setdefault(shelf, OrderedDict())[envelope] = None
            finally:
                self.waits_for = None
        if self.owed.get(envelope.sender):
            self.owed[envelope.sender] -= 1
        self.round = max(self.round, envelope.round)
        return envelope
