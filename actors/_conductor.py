"""Virtual time, and the order in which things happen.

trio shuffles the tasks that are ready, so no order may come from it. The conductor lets all
actors run until they block (one *step*), has what they said written down in the actors' order,
and only then makes the next move.
"""

import heapq
import math
from collections.abc import Callable
from itertools import count
from typing import Any

import trio

# trio.testing has the same function, but imports pytest, which would add a third to a small run.
from trio._core import wait_all_tasks_blocked  # pyright: ignore[reportPrivateImportUsage]

from ._errors import ScriptError
from ._mailbox import Mailbox

MAX_IN_FLIGHT = 10_000_000
all_blocked = wait_all_tasks_blocked


class VirtualClock(trio.abc.Clock):
    """It moves only when the conductor moves it, and lands on deadlines exactly."""

    def __init__(self) -> None:
        self.now = 0.0
        self.next_deadline = math.inf
        self.runs_free = False

    def start_clock(self) -> None:
        self.now = 0.0

    def current_time(self) -> float:
        return self.now

    def deadline_to_sleep_time(self, deadline: float) -> float:
        # trio asks this whenever all tasks are blocked, which is when the conductor wakes.
        self.next_deadline = deadline
        if self.runs_free and self.now < deadline < math.inf:
            self.now = deadline
        return 0.0 if deadline <= self.now else math.inf


class Conductor:
    def __init__(self) -> None:
        self.clock = VirtualClock()
        self.step = 0
        self._queue: list[tuple[float, int, int, Callable[[Any], None], Any]] = []
        self._sequence = count()
        self._turn: Mailbox[None] | None = None

    def post(self, time: float, sender: int, deliver: Callable[[Any], None], item: Any) -> None:
        """Have `deliver(item)` called at `time`, in order of time, sender and sequence."""
        if len(self._queue) >= MAX_IN_FLIGHT:
            raise ScriptError(
                f"More than {MAX_IN_FLIGHT:,} messages are on their way at once. Does a script "
                "send in an endless loop, without ever waiting?"
            )
        heapq.heappush(self._queue, (time, sender, next(self._sequence), deliver, item))

    async def turn(self) -> None:
        """Wait for a step in which no other script runs. Only the leader calls this."""
        self._turn = Mailbox()
        await self._turn.receive()

    def move(self, also_at: tuple[float, int]) -> bool:
        """Give a turn, or deliver what is due, or jump in time. False if nothing is left to do.

        A jump delivers nothing, so a timeout fires before a message that ties with it.
        It also stops at the (time, step) `also_at`.
        """
        clock, queue = self.clock, self._queue
        self.step += 1
        if self._turn is not None:
            self._turn.send_nowait(None)
            self._turn = None
        elif queue and queue[0][0] <= clock.now:
            while queue and queue[0][0] <= clock.now:
                *_, deliver, item = heapq.heappop(queue)
                deliver(item)
        elif also_at[0] <= clock.now:
            self.step = max(self.step, also_at[1])
        else:
            time = min(queue[0][0] if queue else math.inf, clock.next_deadline, also_at[0])
            if time == math.inf:
                return False
            clock.now, self.step = time, 0
        return True
