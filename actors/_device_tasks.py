"""The `tasks` engine: each user, curator or party without a script is a trio task with a mailbox.

A user's task receives each question and sends its answer into the round's `_Tray`, which is the
device's side of the door: nothing is taken from it but what the mechanism has randomized.
"""

from collections.abc import Callable, Container
from typing import Any

import trio

from ._conductor import all_blocked
from ._devices import Devices
from ._errors import DEVICE_FAULTS
from ._mailbox import Mailbox, Parcel
from ._world import DeviceError, Disclosure

_VECTORIZED = 10  # a call into numpy for one row costs as much as so many plain answers


class _Tray:
    """One question, and the answers so far by row. An exception counts as an answer."""

    __slots__ = ("answers", "done", "error", "question", "size")

    def __init__(self, question: Callable[[int, Any], Any], size: int) -> None:
        self.question, self.size = question, size
        self.answers: dict[int, Any] = {}
        self.error: BaseException | None = None
        self.done: Mailbox[None] = Mailbox()

    def take(self, row: int, datum: Any) -> None:
        answers = self.answers
        try:
            answers[row] = self.question(row, datum)
        except DEVICE_FAULTS as error:
            answers[row] = self.error = error
        if len(answers) == self.size:
            self.done.send_nowait(None)


async def _user(row: int, datum: Any, mailbox: Mailbox[_Tray | None]) -> None:
    while tray := await mailbox.receive():
        tray.take(row, datum)


async def _holder(
    devices: Devices, mailbox: Mailbox[Disclosure | None], done: Mailbox[DeviceError | None]
) -> None:
    while disclosure := await mailbox.receive():
        try:
            done.send_nowait(devices.consult(disclosure))
        except DeviceError as error:
            done.send_nowait(error)


class DeviceTasks:
    def __init__(self, devices: Devices, scripted: Container[int | str], patience: float) -> None:
        self.patience = patience
        """How many more answers the tasks give before the batch engine takes over."""
        self._devices, self._scripted = devices, scripted
        self._users: list[Mailbox[_Tray | None] | None] = []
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
        await all_blocked()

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
        rows = disclosure.rows
        self.patience -= len(rows) * (_VECTORIZED if disclosure.question.form.vectorized else 1)
        tray = _Tray(answerer.one_by_one(rows, disclosure.question), len(rows))
        question: Parcel[_Tray | None] = Parcel(tray)
        for row in rows:
            mailbox = mailboxes[row]
            if mailbox is None:  # its script decides whether this answer is ever sent
                tray.take(row, answerer.data.one(row))
            else:
                mailbox.deliver(question)
        await tray.done.receive()
        self._devices.consult(disclosure, tray.error or list(map(tray.answers.get, rows)))
