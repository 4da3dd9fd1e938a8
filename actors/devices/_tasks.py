"""The `tasks` engine: each user, curator or party without a script is a trio task with a mailbox.

A user's task works out its own answer, randomizes it, and sends back only the report. Its noise
was drawn ahead on no data, from the coins that `batch` uses, so both engines say the same.
"""

import math
from collections.abc import Callable, Container, Generator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import trio

from ...mechanisms import RAGGED, AnswerError, Array, Latch, Mixer, Randomizer, Rows
from ...transcripts import Packed, name_of
from ...transcripts.records import Address, Query
from .._errors import DEVICE_FAULTS
from .._mailbox import Mailbox, Parcel
from .._questions import Question
from ._batch import BatchDevices
from ._interface import DeviceError, DeviceRequest, Devices

# What a device's call into numpy costs, in plain answers: for a question, and for a sampler.
_VECTORIZED, _UNMIXED = 10, 250

Respond = Callable[[Any, Any], Any]
"""How a device makes its report, from its address and its datum."""


class _Round:
    """One question, and the reports that have come back, by address. So does an error."""

    __slots__ = ("done", "error", "reports", "respond", "size")

    def __init__(self, respond: Respond, size: int) -> None:
        self.respond, self.size = respond, size
        self.reports: dict[Address, Any] = {}
        self.error: BaseException | None = None
        self.done: Mailbox[None] = Mailbox()

    def answer(self, address: Address, datum: Any) -> None:
        reports = self.reports
        try:
            reports[address] = self.respond(address, datum)
        except DEVICE_FAULTS as error:
            reports[address] = self.error = error
        if len(reports) == self.size:
            self.done.send_nowait(None)


async def _device(
    address: Address, datum: Any, round: _Round | None, mailbox: Mailbox[_Round | None]
) -> None:
    while round:
        round.answer(address, datum)
        round = await mailbox.receive()


class TaskDevices(Devices):
    """Each task starts at its first question.

    With a finite `allowance` of plain answers, a question that would pass it, or that goes to a
    single user, is answered as `batch` would. That changes nothing that is said.
    """

    has_tasks = True

    def __init__(self, batch: BatchDevices, scripted: Container[Address], allowance: float) -> None:
        self._batch, self._scripted, self._allowance = batch, scripted, allowance
        self._mailboxes: dict[Address, Mailbox[_Round | None]] = {}
        self._nursery: trio.Nursery | None = None
        self.were_bypassed = False

    @contextmanager
    def running(self, nursery: trio.Nursery) -> Generator[None]:
        self._nursery = nursery
        try:
            yield
        finally:
            self._nursery = None
            for mailbox in self._mailboxes.values():
                mailbox.send_nowait(None)  # far cheaper than a cancellation

    def key_of(self, address: Address) -> bytes:
        return self._batch.key_of(address)

    def input_of(self, address: Address) -> Any:
        return self._batch.input_of(address)

    def can_release_one(
        self, row: int, question: Question[...], table: Array | None, mixer: Mixer
    ) -> bool:
        return self._allowance < math.inf and self._batch.can_release_one(
            row, question, table, mixer
        )

    def release_one(self, row: int, label: bytes, mixer: Mixer) -> tuple[Array, Packed]:
        self.were_bypassed = True
        return self._batch.release_one(row, label, mixer)

    def width(self, request: DeviceRequest) -> int:
        return self._batch.width(
            request, of_all=self._is_own(request) or not self._wakes(request, 0)
        )

    def _is_own(self, request: DeviceRequest) -> bool:
        """A script's own device works in that script's task."""
        return isinstance(request.author, int) or request.author == request.holder

    def _cost(self, request: DeviceRequest, width: int) -> int:
        is_vectorized = request.question.form.vectorized and request.table is None
        each = max(1, width) if request.priced.mixer else _UNMIXED
        return len(request.rows) * (each + _VECTORIZED * is_vectorized)

    def _wakes(self, request: DeviceRequest, width: int) -> bool:
        if request.holder is not None or self._allowance == math.inf:
            return True
        return len(request.rows) > 1 and self._cost(request, width) <= self._allowance

    async def release(self, request: DeviceRequest, query: Query) -> Any:
        batch, holder = self._batch, request.holder
        if self._is_own(request) or not self._wakes(request, query.width):
            self.were_bypassed |= not self._is_own(request)
            return await batch.release(request, query)
        if holder is not None:

            def release(*_: object) -> Any:
                return batch.randomize(request, query, batch.true_answers(request))

            round = _Round(release, 1)
            await self._ask([holder], round, lambda _: None)
            if round.error:
                raise round.error
            return round.reports[holder]
        self._allowance -= self._cost(request, query.width)
        try:
            respond, stack = self._responder(request, query)
            round = _Round(respond, len(request.rows))
            await self._ask(request.rows, round, batch.holdings[None].data.one)
            if round.error:
                raise round.error
            reports = stack(list(map(round.reports.__getitem__, request.rows)))
        except DEVICE_FAULTS as error:
            is_table = request.table is not None
            raise (
                DeviceError(error, request.rows) if is_table else batch.located(request, error)
            ) from None
        reports.setflags(write=False)
        return reports

    async def _ask(self, who: Any, round: _Round, datum_of: Callable[[Any], Any]) -> None:
        mailboxes, parcel = self._mailboxes, Parcel[_Round | None](round)
        for address in who:
            if address in mailboxes:
                mailboxes[address].deliver(parcel)
            elif address in self._scripted:  # its script decides whether this report is ever sent
                round.answer(address, datum_of(address))
            else:
                assert self._nursery is not None
                mailbox = mailboxes[address] = Mailbox()
                start = _device, address, datum_of(address), round, mailbox
                self._nursery.start_soon(*start, name=name_of(address))
        with trio.CancelScope(shield=True):  # it has been paid for, and takes no virtual time
            await round.done.receive()

    @cached_property
    def _places(self) -> list[int]:
        return self._batch.holdings[None].places.tolist()

    def _responder(
        self, request: DeviceRequest, query: Query
    ) -> tuple[Respond, Callable[[list[Any]], Array]]:
        """How each user makes their report, and how the reports become one array."""
        batch, rows, width = self._batch, request.rows, query.width
        randomizer: Randomizer[Any] = request.priced.mechanism  # pyright: ignore[reportAssignmentType]
        sampler, coins, mixer = (
            batch.state(request),
            batch.noise(request, query),
            request.priced.mixer,
        )
        randomizer.check_room(len(rows) * max(1, width))
        if mixer is None:
            codes_of, places = self._codes_of(request, width), {r: at for at, r in enumerate(rows)}

            def sample(row: int, datum: Any) -> Array:
                own = coins[places[row] : places[row] + 1]
                return sampler(codes_of(row, datum), Rows(range(row, row + 1)), own)

            return sample, np.concatenate
        code_of, mix = self._code_of(request, width, mixer), mixer.mix
        admit = sampler.admit if isinstance(sampler, Latch) else None
        if not width:
            noise = dict(zip(rows, mixer.deal(coins), strict=True))
            if admit:
                return lambda row, datum: mix(
                    admit(row, code_of(row, datum)), noise[row]
                ), mixer.stack
            return lambda row, datum: mix(code_of(row, datum), noise[row]), mixer.stack
        dealt = mixer.deal(coins.entries(width))
        noises = {row: dealt[at * width : (at + 1) * width] for at, row in enumerate(rows)}

        def respond(row: int, datum: Any) -> list[Any]:
            codes = code_of(row, datum)
            return list(map(mix, [admit(row, c) for c in codes] if admit else codes, noises[row]))

        def stack(reports: list[Any]) -> Array:
            flat = mixer.stack([entry for report in reports for entry in report])
            return flat.reshape(len(reports), width, *flat.shape[1:])

        return respond, stack

    def _codes_of(self, request: DeviceRequest, width: int) -> Callable[[int, Any], Array]:
        """A user's true answer, as the array of one row that a sampler takes."""
        if (table := request.table) is not None:
            return lambda row, _: table[self._places[row]][None]
        randomizer: Randomizer[Any] = request.priced.mechanism  # pyright: ignore[reportAssignmentType]
        answer = self._answer_of(request)

        def codes_of(row: int, datum: Any) -> Array:
            return _checked(randomizer, answer(row, datum), width)

        return codes_of

    def _code_of(self, request: DeviceRequest, width: int, mixer: Mixer) -> Respond:
        """The same in plain Python: one code, or a list of them."""
        if request.table is not None:
            if len(request.table) > 16 * len(request.rows):
                return lambda row, _: request.table[self._places[row]].tolist()  # pyright: ignore
            table, places = request.table.tolist(), self._places
            return lambda row, _: table[places[row]]
        randomizer: Randomizer[Any] = request.priced.mechanism  # pyright: ignore[reportAssignmentType]
        answer, encode = self._answer_of(request), mixer.encode

        def code_of(row: int, datum: Any) -> Any:
            said = answer(row, datum)
            try:
                code = None if width else encode(said)
            except TypeError:
                code = None
            return _checked(randomizer, said, width)[0].tolist() if code is None else code

        return code_of

    def _answer_of(self, request: DeviceRequest) -> Respond:
        coins = self._batch.question_coins(request)
        return self._batch.answerers[None].one_by_one(request.rows, request.question, coins)


def _checked(randomizer: Randomizer[Any], answer: Any, width: int) -> Array:
    codes = randomizer.encode([answer])
    if codes.shape[1 : codes.ndim - randomizer.code_axes] != ((width,) if width else ()):
        raise AnswerError(RAGGED)
    return codes
