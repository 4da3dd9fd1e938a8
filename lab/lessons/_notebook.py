"""A lesson as a Jupyter notebook (nbformat 4.5), with the outputs of its run."""

import json
from collections.abc import Iterable
from itertools import count
from typing import Any

from ._cells import Lesson
from ._outputs import Output, Printed, bundle, in_notebook
from ._running import Done

_METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
    "language_info": {"name": "python"},
}
_FOLDED = {"jupyter": {"source_hidden": True}}


def as_notebook(lesson: Lesson, steps: Iterable[Done]) -> str:
    cells, counter = [_markdown(f"# {lesson.heading}")], count(1)
    prelude = "from deniable.lab.lessons import say\n\n"
    for cell, outputs in steps:
        if outputs is None:
            cells.append(_code("# Your answer", None, []))
        elif cell.kind == "worded":
            cells.append(_code(prelude + cell.text, next(counter), outputs) | {"metadata": _FOLDED})
        elif cell.kind == "code":
            cells.append(_code(cell.text, next(counter), outputs))
        elif cells[-1]["cell_type"] == "markdown":
            cells[-1]["source"] += f"\n\n{cell.text}"
        else:
            cells.append(_markdown(cell.text))
    for number, each in enumerate(cells):
        each |= {"id": f"cell-{number}", "source": each["source"].splitlines(keepends=True)}
    notebook = {"cells": cells, "metadata": _METADATA, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


def _markdown(text: str) -> dict[str, Any]:
    return {"cell_type": "markdown", "metadata": {}, "source": text}


def _code(text: str, number: int | None, outputs: list[Output]) -> dict[str, Any]:
    return {
        "cell_type": "code",
        "metadata": {},
        "source": text,
        "execution_count": number,
        "outputs": [_output(part) for output in outputs for part in in_notebook(output)],
    }


def _output(output: Output) -> dict[str, Any]:
    if isinstance(output, Printed):
        return {"output_type": "stream", "name": "stdout", "text": output.text}
    return {"output_type": "display_data", "metadata": {}, "data": bundle(output, is_live=False)}
