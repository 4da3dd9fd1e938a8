"""List the lessons of the course, or run one: in the terminal, as a page, or as a notebook."""

import sys
from collections.abc import Callable
from pathlib import Path

from ...transcripts import replacing
from ..lessons import (
    Lesson,
    LessonError,
    Tally,
    as_notebook,
    as_page,
    as_text,
    find_lesson,
    lessons,
    read_answers,
    teach,
)
from ._files import check_outputs
from ._output import say, tabulated
from ._parser import Parser
from ._progress import progress

_CLASS = "class_answers"


def main(arguments: list[str]) -> int:
    parser = Parser("lesson", "[NAME] [options]", __doc__)
    parser.add_argument(
        "name", metavar="NAME", nargs="?", help="A lesson's name or number, or your own FILE.md."
    )
    parser.add_argument("--out", metavar="FILE", help="Write PAGE.html or FILE.ipynb instead.")
    parser.flag("--solutions", "Show the exercises solved.")
    parser.add_argument(
        "--answers",
        nargs="+",
        action="extend",
        help='For lesson 1, what the class said: "y n n y", or "12 yes, 18 no". Without it, '
        "the lesson asks on a terminal, and else makes a class up.",
    )
    parser.flag("--force", "Replace FILE if it exists.")
    options = parser.read(arguments)
    if options.name is None:
        if options.out or options.solutions or options.answers:
            parser.error("Name a lesson first, as in `deniable lesson 1`")
        _list()
        return 0
    lesson = find_lesson(options.name)
    check_outputs({"--out": (options.out, (".html", ".ipynb"))}, force=options.force)
    settings: dict[str, Callable[[], object]] = {}
    if options.answers:
        if not any(f"{_CLASS} =" in cell.text for cell in lesson.cells):
            parser.error(f"{lesson.name} takes no --answers. Lesson 1 does")
        tally = read_answers(" ".join(options.answers))
        settings[_CLASS] = lambda: tuple(tally)
    elif not options.out and sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        settings[_CLASS] = _ask_the_class
    steps = teach(lesson, solutions=options.solutions, settings=settings)
    if options.out is None:
        for paragraph in as_text(lesson, steps, colour=sys.stdout.isatty()):
            print(paragraph, end="\n\n", flush=True)
        say(*_what_next(lesson, is_solved=options.solutions))
        return 0
    is_page = options.out.lower().endswith(".html")
    with progress("Running the lesson"):
        written = (as_page if is_page else as_notebook)(lesson, steps)
    with replacing(options.out) as draft:
        draft.write_text(written, "utf-8", newline="\n")  # a page's policy holds its script's hash
    where = f" Open it: {Path(options.out).resolve().as_uri()}" if is_page else ""
    say(f"Wrote {options.out}.{where}")
    return 0


def _list() -> None:
    course = lessons()
    columns = {
        "": [lesson.number for lesson in course],
        "lesson": [lesson.name for lesson in course],
        "title": [lesson.title for lesson in course],
    }
    say(*tabulated(columns), "")
    say("`deniable lesson 1` runs the first. Add --out PAGE.html or --out FILE.ipynb to keep it.")


def _ask_the_class() -> tuple[int, int] | None:
    say(
        'Type what the class said, on as many lines as you like: "y n n y", or "12 yes, 18 no".',
        '"undo" takes back a line. An empty line ends, and with no answers makes a class up.',
    )
    lines: list[Tally] = []
    while True:
        yes, no = sum(line.yes for line in lines), sum(line.no for line in lines)
        try:
            typed = input(f"{yes} yes, {no} no > ").strip()
        except EOFError:
            typed = ""
        if typed.lower() in ("", "done"):
            say("")
            return (yes, no) if yes + no else None
        try:
            is_undo = typed.lower() == "undo"
            lines = lines[:-1] if is_undo else [*lines, read_answers(typed, is_part=True)]
        except LessonError as error:
            say(f"{error} That line was not counted.")


def _what_next(lesson: Lesson, *, is_solved: bool) -> list[str]:
    solved = "" if is_solved else "--solutions solves the exercises. "
    lines = [f"{solved}--out PAGE.html adds plots and live diagrams."]
    course = lessons()
    if lesson in course[:-1]:
        following = course[course.index(lesson) + 1]
        lines.append(f"Next: `deniable lesson {following.number}`, {following.title}.")
    return lines
