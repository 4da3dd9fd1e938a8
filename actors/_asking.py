"""One round of questions, from the checks to the answers.

A user without a script does nothing between questions, so nobody can tell when one reaches them.
Their device therefore answers at once, and the network holds the answer for the whole round trip.
That is what lets both engines agree under any latency.
"""

import math
from collections.abc import Iterable
from typing import Any, cast

import attrs
import numpy as np
import trio

from ..mechanisms import AnswerError, Answers, Array, Mechanism, Randomizer, positive
from ..transcripts import Each, Known, name_of, pack, pack_named, unpack_named
from ..transcripts.records import TICK, Ask, Audience, Collected, Reply
from ._cast import Who
from ._errors import ScriptError
from ._mailbox import Mailbox
from ._questions import Question
from ._runtime import ONE_ROW, Runtime, as_answer
from ._seats import Envelope, Seat
from ._world import DeviceError, Disclosure

HONEST: Any = object()
_YIELD_EVERY = 256  # asks that never wait must still let trio deliver a Ctrl-C


@attrs.frozen(eq=False)
class Request:
    """A question, as a user with a script receives it. Pass it to `user.answer`."""

    question: Question[...]
    mechanism: Randomizer[Any]
    number: int


@attrs.define(eq=False)
class Poll:
    """One question to one group. It has no `wait` if all answers are sure to arrive at once."""

    disclosure: Disclosure
    audience: Audience
    number: int = 0
    reports: Any = None
    wait: "Wait | None" = None


@attrs.define(eq=False)
class Wait:
    """The answers of a poll that are under way. `awaited` maps scripted users to their places."""

    round: int
    start: float
    inbox: Mailbox[Any]
    is_private: bool
    legs: Array | None
    offline: Array
    arrived: Array
    trips: Array
    awaited: dict[int, int]
    replies: dict[int, Array] = attrs.Factory(dict[int, Array])


class Asking:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._never_waits = runtime.links.is_perfect and not runtime.cast.has_scripted_users
        self._open: dict[int, Poll] = {}
        self._requests: dict[tuple[int, int], tuple[Poll, int]] = {}

    async def ask(
        self,
        seat: Seat,
        triples: Iterable[tuple[Who, Question[...], Mechanism]],
        timeout: float | None,
        via: Who | None,
    ) -> list[Any]:
        runtime = self._runtime
        runtime.enter(seat)
        if not runtime.is_solo:
            await runtime.conductor.turn()
        elif seat.questions % _YIELD_EVERY:
            await trio.lowlevel.checkpoint_if_cancelled()
        else:
            await trio.lowlevel.checkpoint()
        if timeout is not None:
            timeout = positive("timeout", timeout)
        round, world = seat.round + 1, runtime.world
        asked = [self._prepare(seat, round, *triple) for triple in triples]
        polls = [poll for poll in asked if type(poll) is Poll]
        relay = None if via is None else self._relay(via, polls)
        if not polls:
            return asked

        disclosures = [poll.disclosure for poll in polls]
        try:
            for ahead, disclosure in enumerate(disclosures):
                if world.has_device_tasks:
                    await world.consult_tasks(disclosure)
                else:
                    world.consult(seat, disclosure, ahead)
        except DeviceError as failure:
            runtime.refuse_or_halt(seat, disclosures, failure, round)
        runtime.guard.charge(disclosures, round)
        stamp, seat.round = runtime.stamp(seat, round), round
        for poll in polls:
            poll.number, seat.questions = seat.questions, seat.questions + 1
            world.write(seat, Ask(*stamp, poll.number, poll.audience, poll.disclosure.query, relay))
            try:
                poll.reports = world.randomize(poll.disclosure, seat.address, poll.number)
            except DeviceError as failure:
                runtime.halt(seat, failure, round)

        if not self._never_waits:
            await self._wait(seat, polls, timeout, relay is not None)
            stamp = runtime.stamp(seat, round)
        if relay is not None:
            return [await self._through(seat, polls[0], relay)]
        return [self._collect(seat, p, stamp) if type(p) is Poll else p for p in asked]

    def _prepare(
        self, seat: Seat, round: int, who: Who, question: Question[...], mechanism: Mechanism
    ) -> Poll | Answers[Any]:
        runtime = self._runtime
        target = runtime.cast.resolve(who)
        disclosure = runtime.guard.prepare(seat, target, question, mechanism)
        if isinstance(target, str):
            if target in runtime.cast:
                raise ScriptError(
                    f"{target} has a script, so it answers no ask. Have that script call release()."
                )
            return Poll(disclosure, target)
        if not len(target.numbers):
            return as_answer(disclosure, np.zeros(0, np.uint8), target)
        audience = runtime.cast.audience(target, runtime.world.define)
        runtime.guard.check_turn(target, round)
        return Poll(disclosure, audience)

    def _relay(self, via: Who, polls: list[Poll]) -> str:
        name = self._runtime.cast.resolve(via)
        if not isinstance(name, str) or not self._runtime.is_functionality(name):
            raise ScriptError(
                f"via= must name a role whose script is a @functionality, not {via!r}."
            )
        if not polls or polls[0].disclosure.holder is not None:
            raise ScriptError(f"Only the answers of one or more users can go via {name}.")
        return name

    async def _wait(
        self, seat: Seat, polls: list[Poll], timeout: float | None, is_private: bool
    ) -> None:
        runtime = self._runtime
        conductor, start, inbox = runtime.conductor, runtime.conductor.clock.now, Mailbox[Any]()
        limit = timeout or (
            runtime.network.longest_round_trip if runtime.network.dropout else math.inf
        )
        waits = [self._dispatch(seat, poll, limit, inbox, is_private) for poll in polls]
        if all(np.count_nonzero(w.arrived) + len(w.awaited) == len(w.arrived) for w in waits):
            longest = max(int(wait.trips[wait.arrived].max(initial=0)) for wait in waits)
            conductor.post(start + longest * TICK, seat.order, inbox.send_nowait, "arrived")
        if limit < math.inf:
            conductor.post(start + limit, seat.order, inbox.send_nowait, "timeout")
        missing, seat.waits_for = 1 + sum(len(wait.awaited) for wait in waits), waits
        try:
            while missing and (news := await inbox.receive()) != "timeout":
                missing -= 1
                if news != "arrived":
                    wait, row, report = news
                    place = wait.awaited.pop(row)
                    wait.arrived[place], wait.replies[place] = True, report
                    wait.trips[place] = math.ceil((conductor.clock.now - start) / TICK)
        finally:
            seat.waits_for = None
            for poll in polls:
                self._open.pop(poll.number, None)

    def _dispatch(
        self, seat: Seat, poll: Poll, limit: float, inbox: Mailbox[Any], is_private: bool
    ) -> Wait:
        runtime, disclosure = self._runtime, poll.disclosure
        to_users, now = disclosure.holder is None, runtime.conductor.clock.now
        rows = disclosure.rows if to_users else ONE_ROW
        legs = runtime.links.delays(rows, seat.address, poll.number)
        offline = runtime.links.offline(rows, seat.round) if to_users else None
        offline = np.zeros(len(rows), bool) if offline is None else offline
        trips = np.zeros(len(rows), np.int64) if legs is None else legs[:, 0] + legs[:, 1]
        arrived = ~offline & (trips < limit / TICK)
        wait = poll.wait = Wait(
            seat.round, now, inbox, is_private, legs, offline, arrived, trips, {}
        )
        for place in runtime.cast.scripted_places(rows) if to_users else ():
            row = rows[place]
            arrived[place], wait.awaited[row], self._open[poll.number] = False, place, poll
            self._requests[poll.number, row] = poll, place
            time = now if legs is None else now + int(legs[place, 0]) * TICK
            # What the user says on reading it belongs to the round of the ask.
            envelope = Envelope(seat.address, seat.round - 1, _request(poll, place))
            runtime.post(runtime.in_order(seat.address, row, time), row, envelope)
        return wait

    def answer(self, seat: Seat, request: Request, report: Any) -> None:
        """Send a scripted user's answer: their device's own, or the `report` that they made up."""
        runtime = self._runtime
        runtime.enter(seat)
        assert isinstance(seat.address, int)
        if (request.number, seat.address) not in self._requests:
            raise ScriptError(f"{name_of(seat.address)} may answer each request once.")
        poll, place = self._requests.pop((request.number, seat.address))
        wait = poll.wait
        assert wait is not None
        made_up = None if report is HONEST else _accepted(request, poll, report)

        def produce() -> Any:
            if made_up is not None or poll.reports is None:
                return made_up
            return poll.reports[place : place + 1]

        delay = 0 if wait.legs is None else int(wait.legs[place, 1]) * TICK
        arrival = None if wait.offline[place] else runtime.conductor.clock.now + delay
        deed = Reply(*runtime.stamp(seat, wait.round), poll.number, arrival, None)
        if wait.is_private:
            runtime.world.write(seat, deed)
        elif made_up is None:
            runtime.world.disclose(seat, deed, produce)
        else:
            deed.values = pack(made_up)
            runtime.world.write(seat, deed)
        self.deliver(deed, produce())

    def deliver(self, deed: Reply, report: Array | None) -> None:
        poll, runtime = self._open.get(deed.number), self._runtime
        if poll and poll.wait and deed.arrival is not None and deed.author in poll.wait.awaited:
            news, order = (poll.wait, deed.author, report), runtime.cast.order(deed.author)
            runtime.conductor.post(deed.arrival, order, poll.wait.inbox.send_nowait, news)

    def _collect(self, seat: Seat, poll: Poll, stamp: tuple[int, float, int, Any]) -> Any:
        disclosure, wait = poll.disclosure, poll.wait
        users = disclosure.rows
        count = 1 if disclosure.holder else len(users.numbers)
        deed = Collected(*stamp, poll.number, count, None, None, None)
        if wait is not None:
            deed.count = int(np.count_nonzero(wait.arrived))
            if deed.count < count and disclosure.holder is None:
                deed.arrived, users = pack(wait.arrived), users[np.flatnonzero(wait.arrived)]
            if wait.trips.any():
                deed.delays = pack(wait.trips[wait.arrived])
        values = self._runtime.world.disclose(seat, deed, lambda: _arrived(poll))
        return None if values is None else as_answer(disclosure, values, users)

    async def _through(self, seat: Seat, poll: Poll, relay: str) -> Any:
        """Hand the answers to a functionality, and wait for what it makes of them."""
        runtime, wait, users = self._runtime, poll.wait, poll.disclosure.rows
        users = users if wait is None else users[np.flatnonzero(wait.arrived)]
        stamp = runtime.stamp(seat, seat.round)
        runtime.world.write(seat, Collected(*stamp, poll.number, len(users), None, None, None))
        if relay in runtime.seats:
            answers = as_answer(poll.disclosure, _arrived(poll), users)
            time = runtime.in_order(seat.address, relay, runtime.conductor.clock.now)
            deliver = runtime.seats[relay].mailbox.send_nowait
            runtime.conductor.post(
                time, seat.order, deliver, Envelope("users", seat.round, answers)
            )
        seat.owed[relay] = seat.owed.get(relay, 0) + 1
        while True:  # the replies to asks that were cancelled come first
            reply = await seat.receive((object,), relay, runtime.known)
            if not seat.owed[relay]:
                return reply.value


def _arrived(poll: Poll) -> Any:
    wait, reports = poll.wait, poll.reports
    if wait is None:
        return reports
    if poll.disclosure.holder is not None:
        return reports if wait.arrived[0] else None
    if wait.replies:
        reports = reports.copy()
        for place, report in wait.replies.items():
            reports[place] = report[0]
    reports = reports[wait.arrived]
    reports.flags.writeable = False
    return reports


def _request(poll: Poll, place: int) -> Request:
    question, mechanism = poll.disclosure.question, poll.disclosure.instance.mechanism
    own: dict[str, Any] = {
        k: v.values[place] if type(v) is Each else v for k, v in question.parameters.items()
    }
    known = Known()  # it is read later, so it must not change with the asker's own lists
    own = unpack_named(pack_named(own, known), known)
    return Request(Question(question.form, own), cast(Randomizer[Any], mechanism), poll.number)


def _accepted(request: Request, poll: Poll, report: Any) -> Array:
    reports, width = request.mechanism.accept([report]), poll.disclosure.query.width
    if reports.shape[1 : reports.ndim - request.mechanism.report_axes] != (
        (width,) if width else ()
    ):
        raise AnswerError(
            f"The report {report!r} has not the shape that {request.question} asks for."
        )
    return reports
