"""Runs a lesson's cells in order, as a notebook would, and collects what they show."""

import io
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from types import ModuleType
from typing import Any, NamedTuple

import attrs

from ._cells import Cell, Lesson
from ._outputs import Output, Printed, collected, say


class Done(NamedTuple):
    """A cell with what it showed. `outputs` is `None` in place of a solution that is withheld."""

    cell: Cell
    outputs: list[Output] | None

    @property
    def shows_code(self) -> bool:
        """Outside a notebook, a cell that only calls `source` gives way to the code it finds."""
        return self.cell.kind == "code" and not re.fullmatch(r"source\(.*\)", self.cell.text)


def teach(
    lesson: Lesson,
    *,
    solutions: bool = False,
    checks: bool = False,
    settings: Mapping[str, Callable[[], Any]] | None = None,
) -> Iterator[Done]:
    """Run a lesson, a cell at a time.

    Args:
        solutions: Also run the exercises' solutions.
        checks: Also run the assertions that back the prose.
        settings: Replaces a line `name = ...` of the code. Its function is called when the lesson
            gets there, so that it can ask the class.
    """
    module = ModuleType("__lesson__")  # attrs, pickle and inspect look a script's module up
    vars(module)["say"] = say
    sys.modules[module.__name__] = module
    for cell in lesson.cells:
        if cell.is_solution and not solutions:
            if cell.kind == "code":
                yield Done(cell, None)
        elif cell.kind == "prose":
            yield Done(cell, [])
        elif cell.kind != "check":
            cell = _with_settings(cell, settings or {})
            yield Done(cell, _run(lesson, cell, module))
        elif checks:
            _run(lesson, cell, module)


def _with_settings(cell: Cell, settings: Mapping[str, Callable[[], Any]]) -> Cell:
    def line(found: re.Match[str]) -> str:
        return f"{found[1]} = {settings[found[1]]()!r}" if found[1] in settings else found[0]

    return attrs.evolve(cell, text=re.sub(r"^(\w+) = .*?(?=  #|$)", line, cell.text, flags=re.M))


def _run(lesson: Lesson, cell: Cell, module: ModuleType) -> list[Output]:
    # The empty lines make errors and `inspect` point into the lesson's own file.
    code = compile("\n" * (cell.line - 1) + cell.text, str(lesson.path.resolve()), "exec")
    outputs: list[Output] = []
    token = collected.set(outputs)
    try:
        with redirect_stdout(_Printer(outputs)):
            exec(code, vars(module))
    finally:
        collected.reset(token)
    return outputs


class _Printer(io.TextIOBase):
    def __init__(self, outputs: list[Output]) -> None:
        self._outputs = outputs

    def write(self, text: str, /) -> int:
        is_continued = self._outputs and isinstance(self._outputs[-1], Printed)
        self._outputs.append(Printed((self._outputs.pop().text if is_continued else "") + text))
        return len(text)
