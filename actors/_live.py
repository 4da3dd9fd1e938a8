"""The world of a real run: it draws releases from the devices and writes the transcript."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

import trio

from ..transcripts import Writer, pack
from ..transcripts.records import Address, Collected, Deed, Definition, Group, Release, Reply
from ._device_tasks import DeviceTasks
from ._devices import Devices
from ._seats import Seat
from ._world import Disclosure, Intercept, Passage, World


class Live(World):
    """With several scripts, each step's records are held back and written in the actors' order."""

    def __init__(
        self,
        devices: Devices,
        tasks: DeviceTasks | None,
        writer: Writer,
        is_solo: bool,
        intercept: Intercept | None,
    ) -> None:
        self._devices, self._tasks, self._writer, self._is_solo = devices, tasks, writer, is_solo
        self._intercept = intercept
        self.has_device_tasks = tasks is not None
        self._definitions: list[Definition | Group] = []
        self._deeds: list[tuple[int, Deed, int]] = []

    async def start(self, nursery: trio.Nursery) -> None:
        if self._tasks:
            await self._tasks.start(nursery)

    def stop(self) -> None:
        if self._tasks:
            self._tasks.stop()

    def consult(self, seat: Seat, disclosure: Disclosure, ahead: int = 0) -> None:
        self._devices.consult(disclosure)

    async def consult_tasks(self, disclosure: Disclosure) -> None:
        assert self._tasks
        await self._tasks.consult(disclosure)
        self.has_device_tasks = self._tasks.patience > 0

    def randomize(self, disclosure: Disclosure, author: Address, number: int) -> Any:
        if self._intercept is None:
            return self._devices.randomize(disclosure, author, number)
        usage, asked = (
            disclosure.instance,
            (disclosure.holder, disclosure.rows, disclosure.question),
        )
        passage = Passage(author, number, *asked, usage.mechanism, usage.number, disclosure.exact)
        return self._intercept(
            passage, partial(self._devices.randomize, disclosure, author, number)
        )

    def define(self, record: Definition | Group) -> None:
        if self._is_solo:
            self._writer.write(record)
        else:
            self._definitions.append(record)

    def write(self, seat: Seat, deed: Deed, weight: int = 0) -> None:
        if self._is_solo:
            self._writer.write(deed, weight)
        else:
            self._deeds.append((seat.order, deed, weight))

    def disclose(
        self, seat: Seat, deed: Collected | Release | Reply, produce: Callable[[], Any]
    ) -> Any:
        values = produce()
        deed.values = pack(values)
        self.write(seat, deed, getattr(values, "size", 1))
        return values

    def end_step(self) -> None:
        if self._definitions or self._deeds:
            definitions, self._definitions = self._definitions, []
            deeds, self._deeds = self._deeds, []
            for definition in sorted(definitions, key=attrgetter("key")):
                self._writer.write(definition)
            for _, deed, weight in sorted(deeds, key=itemgetter(0)):
                self._writer.write(deed, weight)
