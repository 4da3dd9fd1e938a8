"""Says who waits for what, when nothing can happen any more."""

from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import Any

import trio

from ..transcripts import name_of
from ..transcripts.records import Address
from ._errors import DeadlockError
from ._runtime import Runtime
from ._seats import Seat

_NOT_SCRIPTS = (str(Path(__file__).parent), str(Path(trio.__file__).parent), "<attrs")
_MOST = 8


def script_line(frames: Iterable[tuple[FrameType, int]]) -> str | None:
    """The first of these frames that is a script's and not the runtime's, as file:line."""
    for frame, line in frames:
        if not frame.f_code.co_filename.startswith(_NOT_SCRIPTS):
            return f"{frame.f_code.co_filename}:{line}"
    return None


def deadlock(runtime: Runtime) -> DeadlockError:
    alike: dict[str, list[Address]] = {}
    for seat in runtime.seats.values():
        if seat.task is not None:
            line = script_line(reversed(list(seat.task.iter_await_frames())))
            alike.setdefault(f"{_wait(runtime, seat)}, at {line}", []).append(seat.address)
    lines = [f"  {_some(who)} waits {what}" for what, who in alike.items()][:_MOST]
    if runtime.unheard is not None:
        lines.append(f"A message went to {name_of(runtime.unheard)}, who has no script to read it.")
    if runtime.network.dropout:
        lines.append("Dropouts lose messages: wait inside trio.move_on_after().")
    round = max(seat.round for seat in runtime.seats.values())
    heading = f"After round {round}, every actor waits and no message is on its way:"
    return DeadlockError("\n".join([heading, *lines]))


def _some(who: list[Address]) -> str:
    return name_of(who[0]) + (f" (like {len(who) - 1:,} more)" if who[1:] else "")


def _wait(runtime: Runtime, seat: Seat) -> str:
    waits_for: Any = seat.waits_for
    if waits_for is None:
        return "for something outside the run"
    if seat.waits_for.__class__ is list:
        silent = [row for wait in waits_for for row in wait.awaited]
        return (
            f"for an answer from {_some(silent)}, whose script has not called user.answer(); "
            "give ask() a timeout= to go on without"
        )
    kinds, sender = waits_for
    names = " or ".join(kind.__name__ for kind in kinds)
    wanted = "a message" if object in kinds else f"a message of type {names}"
    source = "" if sender is None else f" from {name_of(sender)}"
    unread = sorted({type(envelope.value).__name__ for envelope in seat.unread.get(None, ())})
    return f"for {wanted}{source}" + (f" (unread: {', '.join(unread)})" if unread else "")
