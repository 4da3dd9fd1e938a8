"""The `tasks` engine: each user, curator or party without a script is a trio task with a mailbox.

A user's task receives each question and sends its answer into the round's `_Tray`, which is the
device's side of the door: nothing is taken from it but what the mechanism has randomized.
"""

from collections.abc import Callable, Container
from typing import Any

import trio
from trio.testing import wait_all_tasks_blocked

from ._devices import Devices
from ._mailbox import Mailbox
from ._world import DeviceError, Disclosure


class _Tray:
    __slots__ = ("answer", "answers", "done", "error", "missing")

    def __init__(self, answer: Callable[[Any, int, int], Any], size: int) -> None:
        self.answer, self.missing = answer, size
        self.answers: list[Any] = [None] * size
        self.error: Exception | None = None
        self.done: Mailbox[None] = Mailbox()

    def take(self, datum: Any, row: int, place: int) -> None:
        try:
            self.answers[place] = self.answer(datum, row, place)
        except Exception as error:
            self.error = error
        self.missing -= 1
        if not self.missing:
            self.done.send_nowait(None)


async def _user(row: int, datum: Any, mailbox: Mailbox[tuple[_Tray, int] | None]) -> None:
    while asked := await mailbox.receive():
        tray, place = asked
        tray.take(datum, row, place)


async def _holder(
    devices: Devices, mailbox: Mailbox[Disclosure | None], done: Mailbox[DeviceError | None]
) -> None:
    while disclosure := await mailbox.receive():
        try:
            done.send_nowait(devices.consult(disclosure))
        except DeviceError as error:
            done.send_nowait(error)


class DeviceTasks:
    def __init__(self, devices: Devices, scripted: Container[int | str]) -> None:
        self._devices, self._scripted = devices, scripted
        self._users: list[Mailbox[tuple[_Tray, int] | None] | None] = []
        self._holders: dict[str, Mailbox[Disclosure | None]] = {}
        self._done: Mailbox[DeviceError | None] = Mailbox()

    async def start(self, nursery: trio.Nursery) -> None:
        for holder, holding in self._devices.holdings.items():
            if holder is None:
                for row, datum in enumerate(holding.data.plain(slice(None))):
                    self._users.append(None if row in self._scripted else Mailbox())
                    if mailbox := self._users[row]:
                        nursery.start_soon(_user, row, datum, mailbox, name=f"user {row}")
            elif holder not in self._scripted:
                inbox = self._holders[holder] = Mailbox()
                nursery.start_soon(_holder, self._devices, inbox, self._done, name=holder)
        await wait_all_tasks_blocked()

    def stop(self) -> None:
        for mailbox in (*self._users, *self._holders.values()):
            if mailbox is not None:
                mailbox.send_nowait(None)  # far cheaper than a cancellation

    async def consult(self, disclosure: Disclosure) -> None:
        if disclosure.holder is not None:
            self._holders[disclosure.holder].send_nowait(disclosure)
            if error := await self._done.receive():
                raise error
            return
        answerer, mailboxes = self._devices.answerers[None], self._users
        tray = _Tray(answerer.one_by_one(disclosure.question), len(disclosure.rows))
        for place, row in enumerate(disclosure.rows):
            mailbox = mailboxes[row]
            if mailbox is None:  # its script decides whether this answer is ever sent
                tray.take(answerer.data.one(row), row, place)
            else:
                mailbox.send_nowait((tray, place))
        await tray.done.receive()
        self._devices.consult(disclosure, tray.error or tray.answers)
