"""What the runtime keeps about each actor that has a script."""

from collections import OrderedDict
from typing import Any

import attrs
import trio

from ..mechanisms import Cost, Counter, Mechanism, Sampler
from ..transcripts import Foreign, Known, Packed, unpack
from ..transcripts.records import Address
from ._mailbox import Mailbox


@attrs.define(eq=False)
class Envelope:
    """A delivered message. Each recipient gets a copy of its own."""

    sender: Address
    round: int
    value: Any
    packed: Packed = None

    def holds(self, kind: Any, known: Known) -> bool:
        if isinstance(self.value, Foreign):  # played back, of a class that is only now named
            self.value = unpack(self.packed, known)
        if type(self.value) is bool and kind in (int, float):
            return False
        return isinstance(self.value, (int, float) if kind is float else kind)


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

    @property
    def is_active(self) -> bool:
        """False once its script has ended or failed."""
        return self.task is not None

    async def receive(self, kind: Any, sender: Address | None, known: Known) -> Envelope:
        """The earliest message that fits. Others wait for a later call, as all do if cancelled."""
        for envelope in self.unread.get(sender, ()):
            if envelope.holds(kind, known):
                await trio.lowlevel.checkpoint()
                for shelf in (None, envelope.sender):
                    del self.unread[shelf][envelope]
                break
        else:
            self.waits_for = kind, sender
            try:
                while True:
                    envelope = await self.mailbox.receive()
                    if sender in (None, envelope.sender) and envelope.holds(kind, known):
                        break
                    for shelf in (None, envelope.sender):
                        self.unread.setdefault(shelf, OrderedDict())[envelope] = None
            finally:
                self.waits_for = None
        self.round = max(self.round, envelope.round)
        return envelope
