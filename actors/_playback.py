"""The world of a replay: releases come from the transcript, and deeds are checked against it."""

import sys
import traceback
from collections import deque
from collections.abc import Callable, Container
from typing import Any, NoReturn

from ..mechanisms import Mechanism
from ..transcripts import Glossary, Transcript, alike, read_arrival, unpack
from ..transcripts.records import (
    Address,
    Ask,
    Collected,
    Deed,
    Definition,
    Group,
    Message,
    Release,
    Reply,
)
from ._asking import Asking
from ._deadlock import script_line
from ._errors import Halt
from ._questions import Question
from ._runtime import Runtime
from ._seats import Seat
from ._world import Disclosure, World

Watch = Callable[[int, Question[...], Mechanism], None]


class Divergence(Exception):
    """The scripts did `replayed` where the transcript has `recorded`. Either may be absent."""

    def __init__(self, index: int, recorded: Deed | None, replayed: Deed | None, line: str | None):
        self.index, self.recorded, self.replayed, self.line = index, recorded, replayed, line


class Playback(World):
    """Deeds of `played` actors are posted at the step in which they were recorded."""

    def __init__(
        self,
        transcript: Transcript,
        runtime: Runtime,
        asking: Asking,
        played: Container[Address],
        watch: Watch | None,
    ) -> None:
        self._runtime, self._asking, self._played = runtime, asking, played
        self._widths: dict[str, int] = {}
        self._watch, self._consulted = watch, dict[int, Disclosure]()
        self.recorded, self.replayed = Glossary(runtime.header), Glossary(runtime.header)
        self._deeds = transcript.deeds(self.recorded)
        self._next, self.read = next(self._deeds, None), 0
        self._due: dict[Address, deque[tuple[int, Deed]]] = {}

    def _load(self) -> bool:
        """Take in the next deed, if its step has come."""
        deed, conductor = self._next, self._runtime.conductor
        if deed is None or (deed.time, deed.step) > (conductor.clock.now, conductor.step):
            return False
        if deed.author not in self._played:
            if deed.author not in self._due:
                self._due[deed.author] = deque()
            self._due[deed.author].append((self.read, deed))
        elif isinstance(deed, Message) and not deed.private:
            who = self.recorded.audience(deed.to)
            read_arrival(deed, who)
            self._runtime.deliver(deed, who, deed.payload, self._runtime.known)
        elif isinstance(deed, Reply):
            self._asking.deliver(deed, None)
        self._next, self.read = next(self._deeds, None), self.read + 1
        return True

    def _upcoming(self, author: Address, ahead: int) -> Deed | None:
        while len(self._due.get(author, ())) <= ahead:
            if not self._load():
                return None
        return self._due[author][ahead][1]

    def consult(self, seat: Seat, disclosure: Disclosure, ahead: int = 0) -> None:
        deed = self._upcoming(seat.address, ahead)
        if isinstance(deed, (Ask, Release)) and deed.query.name == disclosure.query.name:
            self._widths[deed.query.name] = deed.query.width
        # An ask that was refused is in no record, so it is taken to be as wide as the last.
        disclosure.query.width = self._widths.get(disclosure.query.name, 0)
        if self._watch:
            self._consulted[id(disclosure.query)] = disclosure

    def randomize(self, disclosure: Disclosure, author: Address, number: int) -> None:
        return None

    def define(self, record: Definition | Group) -> None:
        self.replayed.learn(record)

    def write(self, seat: Seat, deed: Deed, weight: int = 0) -> None:
        recorded = self._upcoming(seat.address, 0)
        if recorded is None:
            is_its_own = self._next is not None and self._next.author == seat.address
            self._diverge(seat, self.read, self._next if is_its_own else None, deed)
        index, _ = self._due[seat.address].popleft()
        if recorded != deed and not self._nearly(recorded, deed):
            self._diverge(seat, index, recorded, deed)
        if self._watch and isinstance(deed, (Ask, Release)):
            disclosure = self._consulted.pop(id(deed.query))
            self._watch(index, disclosure.question, disclosure.instance.mechanism)

    def _nearly(self, recorded: Deed, deed: Deed) -> bool:
        """Equal but for the last bits of floats, which also move a mechanism's key."""
        if isinstance(recorded, Ask | Release) and isinstance(deed, Ask | Release):
            theirs = self.recorded.definitions.get(recorded.query.mechanism)
            ours = self.replayed.definitions[deed.query.mechanism]
            if theirs is not None and alike(theirs.mechanism, ours.mechanism):
                self.replayed.definitions[theirs.key] = theirs
                deed.query.mechanism = theirs.key
        return alike(recorded, deed)

    def disclose(
        self, seat: Seat, deed: Collected | Release | Reply, produce: Callable[[], Any]
    ) -> Any:
        deed.values = getattr(self._upcoming(seat.address, 0), "values", None)
        self.write(seat, deed)
        return unpack(deed.values, self._runtime.known)

    def _diverge(self, seat: Seat, index: int, recorded: Deed | None, deed: Deed) -> NoReturn:
        line = script_line(traceback.walk_stack(sys._getframe()))  # pyright: ignore[reportPrivateUsage]
        self._runtime.failures.append((index, Divergence(index, recorded, deed, line)))
        seat.task = None
        raise Halt

    def end_step(self) -> None:
        """Once the leader has returned, `replay` reports what is left, beside the result."""
        if self._runtime.failures:
            return
        self._due = {author: due for author, due in self._due.items() if due}
        while not self._due and self._load():
            pass
        if self._due and self._runtime.seats[self._runtime.header.leader].is_active:
            index, deed = self.first_unmet()
            seat = self._runtime.seats.get(deed.author) if deed else None
            frames = list(seat.task.iter_await_frames()) if seat and seat.task else []
            failure = Divergence(index, deed, None, script_line(reversed(frames)))
            self._runtime.failures.append((index, failure))

    def first_unmet(self) -> tuple[int, Deed | None]:
        """The earliest recorded deed that no script has matched yet."""
        waiting = [due[0] for due in self._due.values() if due]
        return min(waiting, key=lambda entry: entry[0]) if waiting else (self.read, self._next)

    def next_moment(self) -> tuple[float, int]:
        return (self._next.time, self._next.step) if self._next else super().next_moment()
