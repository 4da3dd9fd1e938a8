"""What lies behind the scripts: devices and a pen in a run, and a transcript in a replay."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import attrs
import trio

from ..mechanisms import Mechanism, Rows, Sensitivity
from ..transcripts.records import Address, Collected, Deed, Definition, Group, Query, Release, Reply
from ._questions import Question
from ._seats import Seat, Usage


@attrs.define(eq=False)
class Disclosure:
    """One question on its way through the door: to users, or to the table of a `holder`."""

    holder: str | None
    rows: Rows
    question: Question[...]
    instance: Usage
    sensitivity: Sensitivity | None
    query: Query
    exact: Any = None
    """The true answers. They never leave the devices."""


@attrs.frozen(eq=False)
class Passage:
    """One question at the door, as an audit that holds the data may watch it.

    Attributes:
        number: How many questions its author had put before.
        holder: The curator or party who answers, or `None` if the users in `rows` do.
        instance: Which of its author's stateful mechanisms this is.
        exact: The true answers: a total, or the randomizer's code for each row.
    """

    author: Address
    number: int
    holder: str | None
    rows: Rows
    question: Question[...]
    mechanism: Mechanism
    instance: int | None
    exact: Any


Intercept = Callable[[Passage, Callable[[], Any]], Any]
"""Gives the release for a passage. Its second argument makes the usual one."""


class DeviceError(Exception):
    """Carries an error from a device, which ends the run without passing through the script."""

    def __init__(self, error: BaseException, where: Address | Rows) -> None:
        self.error, self.where = error, where


class World(ABC):
    has_device_tasks = False

    async def start(self, nursery: trio.Nursery) -> None:  # noqa: B027
        """Start the tasks of actors that have no script."""

    def stop(self) -> None:  # noqa: B027
        """Let those tasks end."""

    @abstractmethod
    def consult(self, seat: Seat, disclosure: Disclosure, ahead: int = 0) -> None:
        """Fill in the true answers and their width. `ahead` counts earlier asks of this round."""

    async def consult_tasks(self, disclosure: Disclosure) -> None:
        """`consult`, by way of the devices' own tasks."""
        raise NotImplementedError

    @abstractmethod
    def randomize(self, disclosure: Disclosure, author: Address, number: int) -> Any:
        """What the mechanism makes of the true answers, for this question of the author's."""

    @abstractmethod
    def define(self, record: Definition | Group) -> None: ...

    @abstractmethod
    def write(self, seat: Seat, deed: Deed, weight: int = 0) -> None: ...

    @abstractmethod
    def disclose(
        self, seat: Seat, deed: Collected | Release | Reply, produce: Callable[[], Any]
    ) -> Any:
        """Write a deed whose `values` come from the devices, and return those values."""

    @abstractmethod
    def end_step(self) -> None:
        """All actors are blocked."""

    def next_moment(self) -> tuple[float, int]:
        """The time and step at which an actor that is not running here acts next."""
        return math.inf, 0
