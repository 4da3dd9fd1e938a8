"""A lesson as one HTML page. Its policy allows no request, and no script but the viewer's."""

import base64
import re
from collections.abc import Iterable
from hashlib import sha256
from html import escape
from itertools import groupby
from pathlib import Path

from markdown_it import MarkdownIt
from rich.syntax import Syntax

from ...transcripts.viewer import fragment
from ._cells import Lesson
from ._outputs import Diagram, Output, Plot, Printed, Prose, Script, Table
from ._running import Done

_TOKENS = {"Keyword": "keyword", "Literal": "literal", "Comment": "comment"}


def as_page(lesson: Lesson, steps: Iterable[Done]) -> str:
    parts: list[str] = []
    shown = (step for step in steps if step.outputs is not None)
    for is_solution, group in groupby(shown, lambda step: step.cell.is_solution):
        html = "\n".join(map(_step, group))
        parts.append(
            f"<details><summary>Solution</summary>{html}</details>" if is_solution else html
        )
    content = "\n".join(parts)
    scripts = dict.fromkeys(re.findall(r"<script>(.*?)</script>", content, re.S))
    hashes = [f"'sha256-{_base64(sha256(script.encode()).digest())}'" for script in scripts]
    return _asset("page.html").format(
        title=escape(lesson.heading),
        scripts=" ".join(hashes) or "'none'",
        style=_asset("page.css"),
        content=content,
    )


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _step(step: Done) -> str:
    cell, outputs = step
    if cell.kind == "prose":
        return _prose(cell.text)
    code = _code(cell.text) if step.shows_code else ""
    return code + "".join(map(_output, outputs or ()))


def _prose(markdown: str) -> str:
    reader = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
    return f'<div class="prose">{reader.render(markdown)}</div>'


def _code(text: str) -> str:
    lexer = Syntax("", "python").lexer
    assert lexer is not None
    pieces: list[str] = []
    for name, tokens in groupby(lexer.get_tokens(text), lambda token: _TOKENS.get(token[0][0])):
        words = escape("".join(token[1] for token in tokens))
        pieces.append(f'<span class="{name}">{words}</span>' if name else words)
    return f'<pre class="code" tabindex="0">{"".join(pieces).rstrip()}</pre>'


def _output(output: Output) -> str:
    match output:
        case Prose():
            return _prose(output.text)
        case Printed():
            return f'<pre class="printed">{escape(output.text.rstrip())}</pre>'
        case Script():
            return f'<p class="place">{escape(output.place)}</p>{_code(output.text)}'
        case Table():
            heading, *rows = output.rows
            body = _row("th", heading) + "".join(_row("td", row) for row in rows)
            return f'<div class="numbers"><table>{body}</table></div>'
        case Plot():
            image = f"data:image/svg+xml;base64,{_base64(output.svg().encode())}"
            return (
                f'<figure class="plot"><img src="{image}" alt="A plot of the table below">'
                f"<figcaption>{escape(output.text)}</figcaption></figure>"
            )
        case Diagram():
            return f'<div class="diagram">{fragment(output.view)}</div>'


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
