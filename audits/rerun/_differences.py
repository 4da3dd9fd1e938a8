"""The first thing that two transcripts say differently, and the script's line that said it."""

import sys
import time
from collections import defaultdict
from collections.abc import Generator
from contextlib import contextmanager
from itertools import zip_longest
from types import FrameType
from typing import Any, NamedTuple

import trio

from ...actors.lowlevel import script_line
from ...transcripts import (
    Asked,
    Event,
    Glossary,
    Released,
    Sent,
    Transcript,
    brief,
    name_of,
    unpack,
)
from ...transcripts.records import encode


class Change(NamedTuple):
    """It `refutes` if it shows by itself that something declared is false."""

    kind: str
    story: str
    event: Event | None = None
    refutes: bool = False


def first_change(before: Transcript, after: Transcript, error: Exception | None) -> Change | None:
    """Everything but a mechanism's input must be as recorded, the end included."""
    for name in ("parameters", "domain", "columns"):
        old, new = (getattr(each.header, name) for each in (before, after))
        if encode(old) != encode(new):
            shown = (getattr(each, name, None) or each.header.columns for each in (before, after))
            return Change(
                "parameter", "its {} change from {} to {}".format(name, *map(brief, shown))
            )
    deeds = (each.deeds(Glossary(each.header)) for each in (before, after))
    for index, (old, new) in enumerate(zip_longest(*deeds)):
        if old != new and encode(old) != encode(new):
            if new is None and error is not None:
                break
            one, other = (
                next((e for e in t.events() if e.index == index), None) for t in (before, after)
            )
            story = f'record {index} changes from "{one or "the end"}" to "{other or "the end"}"'
            return Change(_kind(one, other), story, other or one)
    if error is not None:
        return Change("control-flow", f"the run fails with {type(error).__name__}: {error}")
    if before.end and after.end and encode(before.end.result) != encode(after.end.result):
        old, new = (brief(unpack(end.result)) for end in (before.end, after.end))
        return Change("raw-data", f"the result changes from {old} to {new}")
    return None


def _kind(one: Event | None, other: Event | None) -> str:
    if one is None or other is None or type(one) is not type(other):
        return "control-flow"
    if any(
        getattr(one, name, None) != getattr(other, name, None) for name in ("author", "time", "to")
    ):
        return "control-flow"
    return "parameter" if isinstance(one, Asked | Released) else "raw-data"


class Lines(trio.abc.Instrument):
    """Notes the line of each actor's every send and question, in order."""

    def __init__(self) -> None:
        self._lines: defaultdict[tuple[str, bool], list[str | None]] = defaultdict(list)

    def after_task_step(self, task: trio.lowlevel.Task) -> None:
        frames = list(task.iter_await_frames())
        if any(frame.f_code.co_qualname == "Actor.send" for frame, _ in frames):
            self._lines[task.name, True].append(script_line(reversed(frames)))

    def note_question(self, author: int | str, line: str | None) -> None:
        self._lines[name_of(author), False].append(line)

    def of(self, event: Event, transcript: Transcript) -> str | None:
        kinds = Sent if isinstance(event, Sent) else Asked | Released
        earlier = (e for e in transcript.events() if e.index < event.index)
        count = sum(e.author == event.author and isinstance(e, kinds) for e in earlier)
        lines = self._lines[name_of(event.author), isinstance(event, Sent)]
        return lines[count] if count < len(lines) and isinstance(event, kinds) else None


class Overrun(Exception):
    pass


@contextmanager
def capped(seconds: float, files: set[str]) -> Generator[None]:
    """Stop the code of these files once it has taken so long: how long it runs may hang on data."""
    deadline, before = time.process_time() + seconds, sys.gettrace()

    def trace(frame: FrameType, *_: Any) -> Any:
        if frame.f_code.co_filename not in files:
            return None
        if time.process_time() > deadline:
            raise Overrun(f"it takes more than {seconds:.1f} s")
        return trace

    sys.settrace(trace if files else before)
    try:
        yield
    finally:
        sys.settrace(before)
