"""A lesson's file, cut into cells.

It is Markdown that opens with a title and a one-sentence summary. A `python` block is shown and
run. In prose, `{{expression:format}}` is filled in from the run, as in an f-string. A `python
check` block asserts what the prose claims, and only tests run it. A `python solution` block, and
all that follows it up to the next heading, solves an exercise.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import attrs

Kind = Literal["prose", "worded", "code", "check"]

_BLOCK = re.compile(r"^```(.*)\n((?s:.*?))^```[ \t]*$", re.M)
_BLANK = re.compile(r"\{\{(.+?)\}\}")
_OPENING = re.compile(r"\s*# (.+)\n\s*\n((?:.+\n?)+)")
_KINDS: dict[str, Kind] = {"python": "code", "python solution": "code", "python check": "check"}


class LessonError(ValueError):
    """A lesson, or what was typed into it, cannot be read."""


@attrs.frozen
class Cell:
    """`text` is Markdown in prose, and else Python. A worded cell is prose that quotes the run."""

    kind: Kind
    text: str
    line: int
    is_solution: bool = False


@attrs.frozen
class Lesson:
    path: Path
    number: int | None
    name: str
    title: str
    summary: str
    cells: tuple[Cell, ...]

    @property
    def heading(self) -> str:
        return f"Lesson {self.number}: {self.title}" if self.number else self.title

    @classmethod
    def read(cls, path: Path) -> "Lesson":
        try:
            text = path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise LessonError(f"{path} is not UTF-8 text. Save it as that.") from None
        if not (opening := _OPENING.match(text)):
            raise LessonError(f"{path} must open with '# Title', an empty line and a summary.")
        numbered = re.fullmatch(r"(\d+)-(.+)", path.stem)
        number, name = (int(numbered[1]), numbered[2]) if numbered else (None, path.stem)
        cells = tuple(_cells(path, text, opening.start(2)))
        return cls(path, number, name, opening[1], " ".join(opening[2].split()), cells)


def lessons() -> list[Lesson]:
    return [Lesson.read(path) for path in sorted(Path(__file__).parent.glob("[0-9]-*.md"))]


def find_lesson(name: str) -> Lesson:
    """A lesson of the course by its name or number, or one's own by the name of its file."""
    if name.lower().endswith(".md"):
        return Lesson.read(Path(name))
    from ..catalogue import did_you_mean

    course, wanted = lessons(), re.sub(r"[\s_]+", "-", name.lower().strip(" .")).lstrip("0")
    for lesson in course:
        if wanted in (lesson.name, str(lesson.number), lesson.path.stem):
            return lesson
    raise LessonError(
        f"There is no lesson {name!r}. {did_you_mean(wanted, [each.name for each in course])}"
        f"Give a number from 1 to {len(course)}, or a name that `deniable lesson` lists."
    )


def _cells(path: Path, text: str, start: int) -> Iterator[Cell]:
    is_solution = False
    for kind, body, at in _pieces(text, start):
        line = text.count("\n", 0, at) + 1
        if kind in _KINDS:
            is_solution |= kind == "python solution"
            yield Cell(_KINDS[kind], body, line, is_solution)
        elif kind.startswith("python"):
            raise LessonError(f"{path}:{line - 1}: a block is one of: {', '.join(_KINDS)}.")
        elif kind == "paragraph" and body.startswith("```"):
            raise LessonError(f"{path}:{line}: this block is never closed with ```.")
        elif kind == "paragraph" and _BLANK.search(body):
            yield Cell("worded", _saying(body), line, is_solution)
        else:
            is_solution &= not body.startswith("#")
            yield Cell("prose", body, line, is_solution)


def _pieces(text: str, start: int) -> Iterator[tuple[str, str, int]]:
    """Paragraphs and fenced blocks, each with its kind and its place in the text."""
    for block in [*_BLOCK.finditer(text, start), None]:
        prose = text[start : block.start() if block else None]
        for paragraph in re.finditer(r"(?:^.*\S.*\n?)+", prose, re.M):
            yield "paragraph", paragraph[0].rstrip(), start + paragraph.start()
        if block:
            kind, start = " ".join(block[1].split()), block.end()
            yield kind, block[2 if kind.startswith("python") else 0].rstrip(), block.start(2)


def _saying(paragraph: str) -> str:
    """Code that words a paragraph, so that in a notebook too it follows an edited run."""
    parts = _BLANK.split(paragraph)
    parts[::2] = [re.sub(r'[\\"]', r"\\\g<0>", part) for part in parts[::2]]
    parts[::2] = [re.sub(r"[{}]", r"\g<0>\g<0>", part) for part in parts[::2]]
    # A number that opens a line would start a list, so the line before it is continued.
    parts[:-1:2] = [re.sub(r"\n\Z", " \\\\\n", part) for part in parts[:-1:2]]
    parts[1::2] = [f"{{{expression.strip()}}}" for expression in parts[1::2]]
    return f'say(f"""{"".join(parts)}""")'
