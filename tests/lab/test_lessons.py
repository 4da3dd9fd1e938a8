import ast
import inspect
import io
import json
import os
import re
import shutil
import sys
import types
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import pytest
from commands import deniable as deniable
from deniable.lab.lessons import (
    LessonError,
    as_notebook,
    as_page,
    as_text,
    find_lesson,
    lessons,
    read_answers,
    say,
    source,
    table,
    teach,
)
from deniable.protocols.local import share
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect, sync_playwright

pytestmark = [
    pytest.mark.xdist_group("lessons"),  # they share one run of each lesson
    pytest.mark.filterwarnings("error::deniable.actors.DataWarning"),
]
each_lesson = pytest.mark.parametrize("name", [lesson.name for lesson in lessons()])
MARKUP = "</script><script>alert(1)</script><img src=x onerror=alert(1)><b>&amp;"


@cache
def taught(name):
    """The lesson and its steps. Its checks and its solutions' assertions have then passed."""
    lesson = find_lesson(name)
    return lesson, list(teach(lesson, solutions=True, checks=True))


def own(text):
    Path("mine.md").write_text(f"# Mine\n\nA summary.\n\n{text}\n", "utf-8")


def squeezed(text):
    return " ".join(text.split())


@each_lesson
def test_a_lesson_runs_and_its_claims_and_solutions_hold(name):
    lesson, steps = taught(name)
    text = "\n".join(as_text(lesson, steps))
    headings = [cell.text for cell in lesson.cells if cell.text.startswith("## ")]
    assert [headings[0], *headings[-2:]] == ["## Objectives", "## What was shown", "## Exercises"]
    assert not re.search(r"\{\{|\bnan\b|\x1b", text)
    assert "async def" in text
    assert any(cell.kind == "check" for cell in lesson.cells)
    exercises = [cell for cell in lesson.cells if cell.text.startswith("### ")]
    solutions = [cell for cell in lesson.cells if cell.kind == "code" and cell.is_solution]
    assert len(exercises) == len(solutions) >= 2
    for solution in solutions:
        assert any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(solution.text)))


@each_lesson
def test_a_notebook_is_valid_and_its_cells_give_its_outputs_again(name, capsys, monkeypatch):
    lesson, steps = taught(name)
    notebook = json.loads(as_notebook(lesson, [s for s in steps if not s.cell.is_solution]))
    assert notebook.keys() == {"cells", "metadata", "nbformat", "nbformat_minor"}
    assert (notebook["nbformat"], notebook["nbformat_minor"]) == (4, 5)
    assert len({cell["id"] for cell in notebook["cells"]}) == len(notebook["cells"])
    monkeypatch.setitem(sys.modules, "notebook", kernel := types.ModuleType("notebook"))
    for cell in notebook["cells"]:
        assert re.fullmatch(r"[\w-]{1,64}", cell["id"])
        extra = {"code": {"execution_count", "outputs"}, "markdown": set()}[cell["cell_type"]]
        assert cell.keys() == {"cell_type", "id", "metadata", "source", *extra}
        if not extra:
            continue
        exec("".join(cell["source"]), vars(kernel))
        printed, at = capsys.readouterr().out, 0
        for output in cell["outputs"]:
            fields = {"stream": {"name", "text"}, "display_data": {"data", "metadata"}}
            assert output.keys() == {"output_type", *fields[output["output_type"]]}
            data = output.get("data", {})
            if "image/svg+xml" in data:
                assert ElementTree.fromstring(data["image/svg+xml"]).tag.endswith("svg")
            at = printed.index(output.get("text") or data["text/plain"].strip("*"), at)


def test_in_jupyter_outputs_are_displayed_richly(monkeypatch):
    shown = []
    display = types.SimpleNamespace(display=lambda data, raw: shown.append(data))
    jupyter = types.SimpleNamespace(get_ipython=object, display=display)
    monkeypatch.setitem(sys.modules, "IPython", jupyter)
    say("**bold**")
    assert shown == [{"text/markdown": "**bold**", "text/plain": "**bold**"}]


def test_the_script_shown_is_the_one_that_runs(capsys):
    source(share)
    shown = capsys.readouterr().out.splitlines()
    real = inspect.getsource(share.plan.scripts["analyst"]).splitlines()
    body = 1 + next(at for at, line in enumerate(real) if line.startswith("async def"))
    assert (shown[:body], shown[body + 1 :]) == (real[:body], real[-2:])


def test_lessons_are_listed_and_found_by_name_or_number(deniable):
    listed = re.findall(r"^(\d)  (\S+)", deniable("lesson").out, re.M)
    assert [number for number, _ in listed] == [*"123456789"]
    for number, name in listed:
        assert find_lesson(number) == find_lesson(name.upper().replace("-", " "))


def test_solutions_are_withheld_unless_asked_for(deniable):
    assert "coarse_median" not in deniable("lesson 2").out
    assert "coarse_median" in deniable("lesson models --solutions").out
    deniable("lesson 2 --out l.ipynb")
    written = Path("l.ipynb").read_text("utf-8")
    assert ("coarse_median" in written, written.count("# Your answer")) == (False, 2)
    assert "l.ipynb exists" in deniable("lesson 2 --out l.ipynb", status=2).err
    deniable("lesson 2 --out l.ipynb --force --solutions")
    assert "coarse_median" in Path("l.ipynb").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("10", "a number from 1 to 9"),
        ("modles", "Did you mean models"),
        ("--solutions", "Name a lesson first"),
        ("1 --out l.pdf", "must end in .html or .ipynb"),
        ("1 --answers y maybe --out l.html", "'maybe' is neither yes nor no"),
        ("2 --answers y n", "takes no --answers"),
        ("absent.md", "No such file"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(deniable, line, message):
    assert message in deniable(f"lesson {line}", status=2).err
    assert not list(Path().glob("l.*"))


@pytest.mark.parametrize(
    "text",
    [
        "y n N yes No",
        "Y,N,N,Y,N.",
        "ynn yn",
        "y/n/n/y/n",
        "1,0,0,1,0",
        "10010",
        "true false false true false",
        "2 yes, 3 no",
        "3 noes and 2 yeses",
        "2y3n",
        "Yes: 2; No: 3",
        "yes=2 no=3",
        "yes - 2, no - 3",
        "2/5",
        "2 out of 5",
        "2 said yes, 3 said no",
    ],
)
def test_answers_are_read_as_people_type_them(text):
    assert read_answers(text) == (2, 3)


@pytest.mark.parametrize(
    "text",
    [
        *["", "12 18", "10 11", "12 yes", "0 yes 0 no", "-2 yes 3 no", "2.5 yes 3 no", "7 of 5"],
        *["y n 3", "1,200 yes 3 no", "9" * 5000 + " yes 1 no", "1" * 5000 + " yes 1 no"],
    ],
    ids=lambda text: text[:14],
)
def test_unclear_answers_are_refused(text):
    with pytest.raises(LessonError):
        read_answers(text)


@given(st.lists(st.sampled_from(["y", "Yes", "n", "NO"]), min_size=1), st.sampled_from(" ,;\n"))
def test_every_answer_is_counted_once(words, gap):
    yes = sum(word[0] in "yY" for word in words)
    assert read_answers(gap.join(words)) == (yes, len(words) - yes)


def test_the_estimate_is_that_of_the_class(deniable):
    out = squeezed(deniable("lesson 1 --answers 12 yes 18 no").out)
    assert "your class of 30, 12 said yes. The estimate of the true share is 30%." in out  # 2p - ½
    assert (
        "Did everyone follow" in squeezed(deniable("lesson 1 --answers 30/30").out).split("30,")[2]
    )


class Keyboard(io.StringIO):
    def isatty(self):
        return True


def test_the_class_is_asked_only_on_a_terminal(deniable, monkeypatch):
    monkeypatch.setattr(sys, "stdin", Keyboard("y n\nwhat\n9 yes\nundo\n3 yes\n5 no\n\n"))
    assert "a made-up class of 30" in squeezed(deniable("lesson 1").out)  # its output is a pipe
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    out = squeezed(deniable("lesson 1").out)
    assert out.index("Flip two coins") < out.index("That line was not counted")
    assert "your class of 10, 4 said yes" in out
    monkeypatch.setattr(sys, "stdin", io.StringIO("y y y\n"))
    assert "a made-up class of 30" in squeezed(deniable("lesson 1").out)


def test_prose_follows_the_run_and_keeps_its_other_signs(deniable):
    own('```python\nn = 6 * 7\n```\n\nIn {0, 1}, "a\\b" is\n{{n - 41}}. Or {{n:.1f}} "so"')
    assert 'In {0, 1}, "a\\b" is 1. Or 42.0 "so"' in deniable("lesson mine.md").out


@pytest.mark.parametrize("kind", ["py solution", "Python solution", " python3  SOLUTION"])
@pytest.mark.parametrize("fence", ["```", "~~~~"])
def test_a_handout_holds_every_exercise_and_no_solution(deniable, kind, fence):
    own(f"## One\n{fence}{kind}\nsecret = 41\n{fence}\nSo {{{{secret + 1}}}}.\n## Two\nTry this.")
    handout, solved = deniable("lesson mine.md").out, deniable("lesson mine.md --solutions").out
    assert ("secret" in handout, "So " in handout, "Try this." in handout) == (False, False, True)
    assert "So 42." in solved


def test_a_table_keeps_small_numbers_and_years(capsys):
    table({"year": [2023, 2024], "users": [500, 20_000], "error": [12.5, 0.004]})
    assert capsys.readouterr().out.split()[3:] == ["2023", "500", "12.5", "2024", "20,000", "0.004"]


def test_a_plot_draws_every_series(deniable):
    columns = {"x": [1, 2]} | {f"series {n}": [n, n + 1] for n in range(9)}
    own(f"```python\nfrom deniable.lab.lessons import plot\nplot({columns}, 'Nine.')\n```")
    *_, done = teach(find_lesson("mine.md"))
    assert "series 8" in done.outputs[0].svg()


@pytest.mark.parametrize(
    "answers",
    [
        (12, 18),
        [12, 18],
        "12 of 30",
        ["y"] * 12 + ["no"] * 18,
        [True] * 12 + [False] * 18,
        [1] * 12 + [0] * 18,
    ],
)
def test_the_class_flips_real_coins_whatever_epsilon_the_lesson_uses(answers):
    settings = {"epsilon": lambda: 0.5, "class_answers": lambda: answers}
    cells = teach(find_lesson("1"), settings=settings)
    said = (output.text for done in cells for output in done.outputs or ())
    assert "**30%**" in next(text for text in said if "your class" in text)  # 2p - ½


@pytest.mark.parametrize(
    ("name", "edit", "words"),
    [
        ("3", {"grid": lambda: {"bits": [4], "method": ["haar", "weights"]}}, "numbers of 4 bits"),
        ("5", {"exponents": lambda: [1, 9]}, "at depth 2^9"),
    ],
)
def test_a_lesson_follows_an_edited_parameter(name, edit, words):
    cells = teach(find_lesson(name), settings=edit)
    assert any(words in squeezed(output.text) for done in cells for output in done.outputs or ())


def test_only_tests_run_the_checks(deniable):
    own("```python check\nassert 1 > 2\n```")
    assert "assert" not in deniable("lesson mine.md --solutions").out
    with pytest.raises(AssertionError):
        list(teach(find_lesson("mine.md"), checks=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```python\nx = 1\nx / 0\n```", "at mine.md:7\n    x / 0"),
        ("It is {{absent}}.", "at mine.md:5"),
        ("```python\nx = 1", "mine.md:5: this block is never closed"),
        ("```python answer\nx = 1\n```", "mine.md:5: a block is one of"),
        ("```solution\nx = 1\n```", "mine.md:5: a block is one of"),
        ("1. Do it.\n\n   ```python solution\n   x = 1\n   ```", "mine.md:7: Python inside a list"),
        ("> ```py\n> x = 1\n> ```", "mine.md:5: Python inside a list or quote"),
        ("It is\n{{1 + 1}.", "mine.md:6: this {{ is not closed"),
        ("![A tree](tree.png)", "mine.md:5: a lesson cannot show an image"),
    ],
)
def test_a_fault_in_a_lesson_names_its_line(deniable, text, message):
    own(text)
    assert message in deniable("lesson mine.md", status=2).err


@each_lesson
def test_a_page_refers_to_nothing_outside_itself(name):
    page = as_page(*taught(name))
    assert "default-src 'none'" in page
    assert all(url.startswith(("data:", "#")) for url in re.findall(r' (?:src|href)="(.*?)"', page))
    assert page.count("<summary>Solution") == 2
    assert 'class="diagram"' in page


def test_in_a_browser_diagrams_are_live_and_text_stays_text(deniable):
    names = ("chromium", "chromium-browser", "google-chrome")
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("This test needs Chromium.")
    code = f"text = {MARKUP!r}\nprint(text)\ntable({{text: [text]}})\n"
    code += "plot({'x': [1], 'y': [2]}, text)\nsay('![a](picture.png)')"
    own(
        f"{find_lesson('2').path.read_text('utf-8')}\n## {MARKUP}\n\n"
        f"```python\nfrom deniable.lab.lessons import plot\n{code}\n```\n\n{{{{text}}}}"
    )
    deniable("lesson mine.md --out page.html")
    faults, requests, address = [], [], Path("page.html").resolve().as_uri()
    offline = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=path, args=offline).new_page()
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(address)
        slider = tab.locator(".diagram input[type=range]").nth(1)
        unseen = tab.locator(".diagram").nth(1).locator(".dnv-wide .dnv-later")
        assert unseen.count() == 0
        slider.fill("1")
        expect(unseen.first).to_be_attached(timeout=20_000)
        assert tab.locator("main img").count() == 1
        assert tab.evaluate("document.querySelector('main img').naturalWidth") > 0
        assert tab.locator("main").inner_text().count(MARKUP.removesuffix("&amp;")) == 7
    assert (faults, [url for url in requests if not url.startswith("data:")]) == ([], [address])
