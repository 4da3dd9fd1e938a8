"""Runs the examples of every page, in order, in a folder that holds drug-survey.csv.

A `python` block is executed, and a `text` block right after it is what it must print. In a
`console` block each `$ deniable` line is run, and the lines under it must be in its output.
`...` matches anything. `sh` blocks are for commands that are too long to run here.
"""

import re
import shlex
import shutil
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)


def assert_shows(output, expected):
    squeezed = " ".join(output.split())
    position = 0
    for piece in (piece for line in expected.splitlines() for piece in line.split("...")):
        position = squeezed.find(" ".join(piece.split()), position)
        assert position >= 0, f"{piece!r} is not in:\n{output}"


def run_command(line):
    from deniable.lab.cli import main

    program, *arguments = shlex.split(line.replace("\\\n", " "), comments=True)
    assert program == "deniable"
    return main(arguments)


@pytest.mark.filterwarnings("error::deniable.actors.DataWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.stem
)
def test_examples_print_what_the_page_says(page, tmp_path, monkeypatch, capsys):
    shutil.copy(next((ROOT / "lab").rglob("drug-survey.csv")), tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", module)
    for language, code, printed in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), module.__dict__)
            assert_shows(capsys.readouterr().out, printed)
            continue
        for command, expected in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", code, re.M):
            status = run_command(command)
            output = "".join(capsys.readouterr())
            wanted = re.search(r"# exits with (\d)", command)
            assert status == (int(wanted[1]) if wanted else 0), output
            assert_shows(output, expected)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
