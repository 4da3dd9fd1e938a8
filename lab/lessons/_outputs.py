"""What a lesson's code can show: while a lesson is taught, in a notebook, or in a plain script."""

import ast
import csv
import inspect
import sys
import tempfile
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial, reduce
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import attrs

from ...actors import Protocol, Question, Run
from ...transcripts import LOCAL_MODELS, Answered, Transcript, counted
from ...transcripts.viewer import View, fragment, svg
from ..parameters import spelled
from ..plots import COLOURS, drawing
from ..sweeps import Sweep

_EVENTS_TOLD = 4
_LARGEST_GRID = 12


@attrs.frozen
class Printed:
    text: str


@attrs.frozen
class Prose:
    text: str


@attrs.frozen
class Script:
    text: str
    place: str


@attrs.frozen
class Table:
    """Rows of texts, of which the first is the heading."""

    rows: Sequence[Sequence[str]]

    @property
    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        return "\n".join(
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in self.rows
        )


@attrs.frozen
class Plot:
    """It is drawn only where it can be shown. `text` is its caption."""

    text: str
    draw: Callable[[Path], None]

    def svg(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            self.draw(path := Path(folder, "plot.svg"))
            return path.read_text("utf-8")


@attrs.frozen
class Diagram:
    view: View

    @property
    def text(self) -> str:
        transcript = self.view.transcript
        rounds = counted(transcript.rounds, "round")
        heading = f"A run of {transcript.protocol}: {rounds}, fits the {transcript.model} model"
        events = [*islice(transcript.events(), _EVENTS_TOLD + 1)]
        told = [f"round {e.round}  {textwrap.shorten(str(e), 200)}" for e in events[:_EVENTS_TOLD]]
        more = ["…"] if events[_EVENTS_TOLD:] else []
        return "\n  ".join([heading, *told, *more, *_who_spoke(transcript), *transcript.caveats])


Output = Printed | Prose | Script | Table | Plot | Diagram

collected: ContextVar[list[Output] | None] = ContextVar("collected", default=None)


def say(markdown: str) -> None:
    """Show prose."""
    _show(Prose(markdown))


def source(*things: Any, beside: Any = None) -> None:
    """Show the code of protocols, questions or functions, with docstrings cut to their summary.

    A text names something in the file that defines `beside`, and "a.b" a `b` beside that `a`.
    """
    for thing in things:
        if isinstance(thing, str):
            thing = reduce(_neighbour, thing.split("."), beside)
        if isinstance(thing, Protocol):
            thing = thing.plan.scripts[thing.plan.leader]
        code = inspect.unwrap(thing.form.function if isinstance(thing, Question) else thing)
        _show(Script(_summarized(textwrap.dedent(inspect.getsource(code))), code.__module__))


def table(columns: Mapping[str, Sequence[Any]]) -> None:
    """Show columns under their names."""
    cells = map(_column, columns.values())
    _show(Table([list(columns), *zip(*cells, strict=True)]))


def plot(data: Sweep | Mapping[str, Sequence[Any]], caption: str) -> None:
    """Show a sweep, or columns against the first of them, as a figure and as a table."""
    if isinstance(data, Sweep):
        trials = max(row.trials for row in data)
        _show(Plot(f"{caption} Each figure is from {trials:,} runs.", data.plot))
        table(_errors(data))
    else:
        _show(Plot(caption, partial(_lines, data)))
        table(data)


def diagram(run: Run[Any], **options: Any) -> None:
    """Show a run in the viewer, or in a terminal as text. The options are those of `View`."""
    _show(Diagram(View(run.transcript, result=run.result, **options)))


def survey() -> list[dict[str, str]]:
    """The rows of the bundled drug survey: NHANES 2017-2018, unweighted."""
    with open(Path(__file__).parent.parent / "data" / "drug-survey.csv", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def bundle(output: Output, *, is_live: bool) -> dict[str, str]:
    """An output in Jupyter's formats. A notebook that was not yet run may not run scripts."""
    match output:
        case Prose():
            rich = {"text/markdown": output.text}
        case Script():
            rich = {"text/markdown": f"From `{output.place}`:\n\n```python\n{output.text}\n```"}
        case Plot():
            rich = {"image/svg+xml": output.svg()}
        case Diagram() if is_live:
            rich = {"text/html": fragment(output.view)}
        case Diagram():
            rich = {"image/svg+xml": svg(output.view)}
        case _:
            rich = {}
    return {**rich, "text/plain": output.text}


def in_notebook(output: Output) -> list[Output]:
    """A notebook shows a picture in place of its text, so the caption follows as prose."""
    return [output, Prose(f"*{output.text}*")] if isinstance(output, Plot) else [output]


def _show(output: Output) -> None:
    jupyter = sys.modules.get("IPython")
    if (outputs := collected.get()) is not None:
        outputs.append(output)
    elif jupyter and jupyter.get_ipython():
        for part in in_notebook(output):
            jupyter.display.display(bundle(part, is_live=True), raw=True)
    else:
        print(output.text)


def _neighbour(thing: Any, name: str) -> Any:
    return getattr(sys.modules[thing.__module__], name)


def _summarized(code: str) -> str:
    definition, lines = ast.parse(code).body[0], code.rstrip().split("\n")
    if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef) and (
        docstring := ast.get_docstring(definition)
    ):
        first = definition.body[0]
        summary = " " * first.col_offset + f'"""{docstring.splitlines()[0]}"""'
        lines[first.lineno - 1 : first.end_lineno] = [summary]
    return "\n".join(lines)


def _column(values: Sequence[Any]) -> list[str]:
    places = 1 if any(isinstance(value, float) and abs(value) >= 10 for value in values) else 3
    has_commas = any(type(value) is int and abs(value) >= 10_000 for value in values)  # not years

    def cell(value: Any) -> str:
        if isinstance(value, float):
            is_tiny = 0 < abs(value) < 10**-places
            return f"{value:.2g}" if is_tiny else f"{value:,.{places}f}"
        if has_commas and type(value) is int:
            return spelled(value)
        return "-" if value is None else str(value)

    return [*map(cell, values)]


def _errors(sweep: Sweep) -> dict[str, list[Any]]:
    """The mean errors: a row for each value of the first varied name, a column for each rival."""
    if not sweep.varied or sweep.target_error is not None:
        found = sweep.table()
        return {name: found[name] for name in ("protocol", *sweep.varied, "users", "error")}
    across, *others = sweep.varied
    lines: dict[str, dict[Any, float | None]] = {}
    for row in sweep:
        settings = [f"{name}={row.parameters[name]}" for name in others if name in row.parameters]
        is_alone = settings and all(other.protocol == row.protocol for other in sweep)
        name = ", ".join(settings if is_alone else [row.protocol, *settings])
        lines.setdefault(name, {})[row.parameters.get(across)] = row.error
    values = list(dict.fromkeys(value for line in lines.values() for value in line))
    names = lines if len(lines) > 1 else ["mean error"]
    errors = ([*map(line.get, values)] for line in lines.values())
    return {across: values} | dict(zip(names, errors, strict=True))


def _lines(columns: Mapping[str, Sequence[Any]], path: Path) -> None:
    across, *names = columns
    with drawing(path, 5.6, 3.6) as figure:
        axes = figure.subplots()
        # Markers outnumber colours, so that a colour comes round again with another marker.
        for name, colour, marker in zip(names, cycle(COLOURS), cycle("osD^vPX*<>h")):
            axes.plot(columns[across], columns[name], color=colour, marker=marker, label=name)
        axes.set(xlabel=across, ylim=(min(0, *axes.get_ylim()), None))
        if all(type(value) is int for value in columns[across]):
            axes.set_xticks(columns[across])
        axes.grid()
        figure.legend(loc="outside lower center", ncols=2)


def _who_spoke(transcript: Transcript) -> list[str]:
    """For a small local run, a grid of rounds against users, in the order that they first spoke."""
    if transcript.model not in LOCAL_MODELS:
        return []
    if max(transcript.users or 0, transcript.rounds) > _LARGEST_GRID:
        return []
    spoke: dict[int, list[int]] = {}
    for event in transcript.events():
        if isinstance(event, Answered):
            spoke.setdefault(event.round, []).extend(map(int, event.value.users))
    users = list(dict.fromkeys(user for group in spoke.values() for user in group))
    rows = [
        [f"round {round}", *("x" if user in group else "." for user in users)]
        for round, group in spoke.items()
    ]
    return Table([["who answered", *map(str, users)], *rows]).text.split("\n") if rows else []
