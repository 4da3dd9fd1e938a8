"""One run in progress: what scripts' calls to `release`, `send` and `receive` come down to."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import trio

from ..mechanisms import Answers, Coins, Mechanism, Randomizer, Rows
from ..transcripts import Known, Packed, name_of, pack, private_size, public_size, unpack
from ..transcripts.records import MAX_ROUNDS, TICK, Address, Header, Message, Opened, Release
from ._cast import Cast, Who, is_solo
from ._conductor import Conductor
from ._errors import Halt, ScriptError
from ._guard import Guard
from ._network import Links, Network
from ._questions import Question
from ._seats import Envelope, Seat
from ._world import DeviceError, Disclosure, World

ONE_ROW = Rows(range(1))


class Runtime:
    """`world` comes later, since a replay's world needs the runtime to post what it plays back."""

    world: World

    def __init__(self, header: Header, scripts: Mapping[str, Callable[..., Any]]) -> None:
        self.header, self.is_solo = header, is_solo(header)
        self.cast, self.conductor = Cast(header, scripts), Conductor()
        self.guard = Guard(header, lambda record: self.world.define(record))
        self.public = Coins.from_key(header.key)
        self.network = Network(header.latency, header.dropout)
        self.links = Links(self.network, self.public.fork("network"))
        self.seats: dict[Address, Seat] = {}
        self.known: Known = {}
        self.hear: Callable[[Message, Packed], None] | None = None  # for private views
        self.failures: list[tuple[int, BaseException]] = []
        self.unheard: Address | None = None
        self.is_over = self.is_interrupted = self.is_transparent = False
        self._opened: set[Address] = set()
        self._last_arrival: dict[tuple[Address, Address], float] = {}

    def close(self) -> None:
        """Let go of the data at once: this object is in cycles, which the collector visits late."""
        del self.world, self.guard, self.cast
        self.seats.clear()
        self.failures.clear()

    def enter(self, seat: Seat) -> None:
        """Check that this actor may act, here and now."""
        if seat.task is not trio.lowlevel.current_task() or self.is_over or self.is_interrupted:
            if self.is_over or seat.task is None:
                raise Halt
            if self.is_interrupted:
                raise KeyboardInterrupt
            raise ScriptError(
                f"{name_of(seat.address)} acted from a second task, but an actor speaks from one "
                "task only. To ask several groups at once, use ask_all."
            )

    def fail(self, seat: Seat, error: BaseException, note: str) -> None:
        error.add_note(note)
        self.failures.append((seat.order, error))
        seat.task = None

    def halt(self, seat: Seat, failure: DeviceError, round: int) -> NoReturn:
        """End the run. If the script could catch a device's error, it would learn from it."""
        self.fail(
            seat, failure.error, f"On the device of {name_of(failure.where)}, in round {round}."
        )
        raise Halt from None

    def refuse_or_halt(
        self, seat: Seat, disclosures: Sequence[Disclosure], failure: DeviceError, round: int
    ) -> NoReturn:
        self.guard.charge(disclosures, round)  # whether it is refused must not hang on the data
        self.halt(seat, failure, round)

    def release(self, seat: Seat, question: Question[...], mechanism: Mechanism) -> Any:
        self.enter(seat)
        guard, world, round = self.guard, self.world, seat.round + 1
        disclosure = guard.prepare(seat, self.cast.resolve(seat.address), question, mechanism)
        if disclosure.holder is None:
            guard.check_turn(disclosure.rows, round)
        try:
            world.consult(seat, disclosure)
        except DeviceError as failure:
            self.refuse_or_halt(seat, [disclosure], failure, round)
        guard.charge([disclosure], round)
        number, seat.questions = seat.questions, seat.questions + 1
        deed = Release(*self.stamp(seat, round), disclosure.query, None)
        try:
            values = world.disclose(
                seat, deed, lambda: world.randomize(disclosure, seat.address, number)
            )
        except DeviceError as failure:
            self.halt(seat, failure, round)
        return as_answer(disclosure, values, disclosure.rows)

    def stamp(self, seat: Seat, round: int) -> tuple[int, float, int, Address]:
        if round > MAX_ROUNDS:
            raise ScriptError(f"The run is past the limit of {MAX_ROUNDS:,} rounds.")
        return round, self.conductor.clock.now, self.conductor.step, seat.address

    def open_up(self, seat: Seat, what: str) -> None:
        """Let an unguarded script at its input or private coins, and say so in the transcript."""
        self.enter(seat)
        if self.header.guarded:
            raise ScriptError(
                f"{name_of(seat.address)} read {what}, which only @protocol(guarded=False) allows. "
                "In a guarded protocol, data and private coins are reached by release() alone."
            )
        if seat.address not in self._opened:
            self._opened.add(seat.address)
            self.world.write(seat, Opened(*self.stamp(seat, seat.round)))

    async def send(self, seat: Seat, to: Who, value: Any, private: bool) -> None:
        self.enter(seat)
        await trio.lowlevel.checkpoint_if_cancelled()
        who, known, round = self.cast.resolve(to), Known(), seat.round + 1
        payload = pack(value, known)
        if who:
            audience = self.cast.audience(who, self.world.define)
            is_lost = False
            if isinstance(seat.address, int):
                me = Rows(range(seat.address, seat.address + 1))
                self.guard.take_turn(me, round)
                is_lost = bool(self.links.offline(me, round))
            private = private or (isinstance(who, str) and self.is_functionality(who))
            size = private_size(payload) if private else public_size(payload)
            arrival = None if is_lost else pack(self._arrivals(seat, who))
            said = None if private and not self.is_transparent else payload
            deed = Message(*self.stamp(seat, round), audience, arrival, private, size, said)
            if self.hear:
                self.hear(deed, payload)
            self.world.write(seat, deed, size)
            self.deliver(deed, who, payload, known)
        await trio.lowlevel.cancel_shielded_checkpoint()

    def is_functionality(self, name: str) -> bool:
        return self.header.roles[name] == "functionality"

    def _arrivals(self, seat: Seat, who: Rows | str) -> Any:
        now, seat.sends = self.conductor.clock.now, seat.sends + 1
        delays = self.links.delays(
            ONE_ROW if isinstance(who, str) else who, seat.address, -seat.sends
        )
        if delays is None:
            return now
        times = now + delays[:, 0] * TICK
        for place, recipient in self._listeners(who):
            times[place] = self.in_order(seat.address, recipient, float(times[place]))
        return times if len(times) > 1 else float(times[0])

    def in_order(self, sender: Address, recipient: Address, time: float) -> float:
        """Hold a message back until the one before it on its channel has arrived."""
        if self.header.latency:
            time = max(time, self._last_arrival.get((sender, recipient), time))
            self._last_arrival[sender, recipient] = time
        return time

    def _listeners(self, who: Rows | str) -> list[tuple[int, Address]]:
        if isinstance(who, str):
            return [(0, who)] if who in self.cast else []
        return [(place, who[place]) for place in self.cast.scripted_places(who)]

    def deliver(self, deed: Message, who: Rows | str, payload: Packed, known: Known) -> None:
        listeners, arrival = self._listeners(who), unpack(deed.arrival)
        if not listeners:
            self.unheard = who if isinstance(who, str) else who[0]
        if arrival is None:
            return
        for place, recipient in listeners:
            time = arrival if isinstance(deed.arrival, float) else float(arrival[place])
            if recipient in self.seats:
                envelope = Envelope(deed.author, deed.round, unpack(payload, known), payload)
                self.post(time, recipient, envelope)

    def post(self, time: float, recipient: Address, envelope: Envelope) -> None:
        if seat := self.seats.get(recipient):  # one that is played back hears nothing
            order = self.cast.order(envelope.sender)
            self.conductor.post(time, order, seat.mailbox.send_nowait, envelope)


def as_answer(disclosure: Disclosure, values: Any, users: Rows) -> Any:
    """What a script gets: a total as it is, and reports as `Answers`."""
    mechanism: Any = disclosure.instance.mechanism
    if disclosure.holder is not None and mechanism.on_totals:
        return values
    randomizer: Randomizer[Any] = mechanism
    return Answers(randomizer, values, users)
