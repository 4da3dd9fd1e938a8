"""Runs the scripts as trio tasks, on a loop and a clock of their own."""

import gc
import sys
import threading
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import trio

from ..transcripts import name_of
from ..transcripts.records import Address
from ._asking import Asking
from ._conductor import all_blocked
from ._deadlock import deadlock
from ._devices import Devices
from ._errors import Halt
from ._roles import Actor, Analyst, Curator, Functionality, Party, User
from ._runtime import Runtime
from ._seats import Seat

T = TypeVar("T")
Part = Callable[[Any], Awaitable[Any]]
"""A script with its parameters filled in."""

_ROLES: dict[str, type[Actor]] = {
    "analyst": Analyst,
    "curator": Curator,
    "party": Party,
    "server": Actor,
    "functionality": Functionality,
}
_MANY_USERS = 1000


class Performance:
    """One playing of some parts. `play` returns the leader's result, or raises the first error."""

    def __init__(
        self,
        runtime: Runtime,
        asking: Asking,
        devices: Devices | None,
        parts: Mapping[Address, Part],
    ) -> None:
        self._runtime, self._asking, self._devices, self._parts = runtime, asking, devices, parts
        self._results: list[Any] = []
        for address in sorted(parts, key=runtime.cast.order):
            runtime.seats[address] = Seat(address, runtime.cast.order(address))

    def play(self, instruments: Sequence[trio.abc.Instrument] = ()) -> Any:
        runtime = self._runtime
        has_many = runtime.world.has_device_tasks or len(runtime.seats) > _MANY_USERS
        with _rare_collections(has_many and runtime.header.users > _MANY_USERS):
            try:
                trio.run(self._conduct, clock=runtime.conductor.clock, instruments=instruments)
            except BaseException as escaped:  # a Ctrl-C, or a fault in writing
                error = _bare(escaped)
                leader = runtime.seats[runtime.header.leader]
                error.add_note(f"While {leader.address} was in round {leader.round + 1}.")
                runtime.failures.append((-1, error))
        if runtime.failures:
            raise min(runtime.failures, key=lambda failure: failure[0])[1]
        return self._results[0]

    async def _conduct(self) -> None:
        runtime = self._runtime
        async with trio.open_nursery() as nursery:
            try:
                await runtime.world.start(nursery)
                for seat in runtime.seats.values():
                    nursery.start_soon(self._perform, seat, nursery, name=name_of(seat.address))
                while True:
                    await all_blocked()
                    runtime.world.end_step()
                    if runtime.failures or self._results:
                        break
                    if runtime.is_interrupted:
                        raise KeyboardInterrupt
                    if not runtime.conductor.move(runtime.world.next_moment()):
                        runtime.failures.append((0, deadlock(runtime)))
                        break
            finally:
                runtime.is_over = runtime.conductor.clock.runs_free = True
                runtime.world.stop()
                nursery.cancel_scope.cancel()

    async def _perform(self, seat: Seat, nursery: trio.Nursery) -> None:
        runtime, address = self._runtime, seat.address
        role = _ROLES[runtime.header.roles[address]] if isinstance(address, str) else User
        seat.task = trio.lowlevel.current_task()
        try:
            result = await self._parts[address](role(runtime, self._asking, self._devices, seat))
            if seat.order == 0:
                self._results.append(result)
        except BaseException as raised:
            error = _bare(raised)
            is_unwinding = isinstance(error, Halt | trio.Cancelled) or runtime.is_over
            if not is_unwinding and seat.is_active:
                note = f"In the script of {name_of(address)}, in round {seat.round + 1}."
                runtime.fail(seat, error, note)
            if isinstance(error, KeyboardInterrupt):
                nursery.cancel_scope.cancel()
            if isinstance(error, trio.Cancelled):
                raise
        finally:
            seat.task = None


def _bare(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = cast(BaseExceptionGroup[BaseException], error).exceptions[0]
    return error


_collector = threading.Lock()


@contextmanager
def _rare_collections(wanted: bool) -> Generator[None]:
    """The cyclic collector would walk every task again and again, and find nothing."""
    if not (wanted and _collector.acquire(blocking=False)):
        yield
        return
    thresholds = gc.get_threshold()
    gc.set_threshold(5_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        _collector.release()


def off_loop(work: Callable[[], T], interrupt: Callable[[], None]) -> T:
    """Call `work`, in a thread of its own if this one already runs trio or asyncio."""
    asyncio: Any = sys.modules.get("asyncio")
    if not trio.lowlevel.in_trio_run() and not (asyncio and asyncio._get_running_loop()):
        return work()
    outcome: Future[T] = Future()

    def in_thread() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=in_thread, name="deniable run", daemon=True)
    try:
        thread.start()
        while not wait([outcome], timeout=0.1).done:  # an untimed wait ignores Ctrl-C on Windows
            pass
    except KeyboardInterrupt:
        interrupt()
        if thread.ident is None or outcome.exception() is None:
            raise
    return outcome.result()
