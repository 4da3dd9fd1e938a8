"""A replay notices an edited question, and nothing else."""

import collections
import dataclasses
import importlib.util
import itertools

import pandas as pd
import pytest
import scipy.sparse
from deniable.actors import protocol, question, replay
from deniable.mechanisms import RandomizedResponse

SCRIPT = '''
import functools
from deniable.actors import protocol, question
from deniable.mechanisms import RandomizedResponse

ADULT = 18
ODD_ONES = {"a", "b", 3}

class Rules:
    retired = 67
    def __init__(self):
        self.margin = 0
    def works(self, age):
        return age + self.margin < self.retired

RULES = Rules()

@functools.cache
def is_adult(age):
    return age >= ADULT

@question
def counts(age: int, *, step=1) -> bool:
    """Of working age."""
    kept = [each for each in (age, age + step) if each not in ODD_ONES]  # a comment
    return is_adult(age) and RULES.works(age) and f"{age:>{step}}" != "x" and bool(kept)

@protocol(model="full", domain=DOMAIN)
async def survey(analyst):
    await analyst.ask(analyst.users, counts, RandomizedResponse(1.0))
'''
NAMES = itertools.count()


def load(folder, text, domain="None"):
    path = folder / f"survey_{next(NAMES)}.py"
    path.write_text(text.replace("DOMAIN", domain), "utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def fingerprint_of(bound, data=(20, 70)):
    return next(bound.run(data).transcript.events()).inquiry.fingerprint


@pytest.mark.parametrize("domain", ["None", "range(100)"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("age >= ADULT", "age > ADULT"),
        ("ADULT = 18", "ADULT = 21"),
        ("(age) and RULES", "(age) or RULES"),
        ("age + self.margin <", "self.margin - age <"),
        ("retired = 67", "retired = 65"),
        ("margin = 0", "margin = 2"),
        ('"b", 3}', '"b", 30, 31}'),
    ],
)
def test_an_edit_to_a_question_or_to_what_it_uses_is_named(tmp_path, domain, old, new):
    transcript = load(tmp_path, SCRIPT, domain).survey().run([20, 70]).transcript
    again = replay(transcript, load(tmp_path, SCRIPT.replace(old, new), domain).survey)
    assert not again.matches
    assert "the question counts is not the one that ran" in str(again)


def test_comments_layout_docstrings_and_annotations_are_no_edit(tmp_path):
    edited = "# A new first line.\n" + SCRIPT.replace("# a comment", "").replace("working", "any")
    edited = edited.replace("age: int", "age").replace("age >= ADULT", "(\n  age>=ADULT)")
    again = replay(
        load(tmp_path, SCRIPT).survey().run([20]).transcript, load(tmp_path, edited).survey
    )
    assert (again.matches, again.unchecked) == (True, [])


def test_a_fingerprint_is_the_same_on_every_python(tmp_path):
    assert fingerprint_of(load(tmp_path, SCRIPT).survey()) == "be219e8f4aa599bf26b1e6d0dea7257e"


def test_a_file_that_was_edited_after_its_import_does_not_speak_for_the_old_code(tmp_path):
    old, text = (
        load(tmp_path, SCRIPT.replace("ADULT", "LEAST")),
        SCRIPT.replace(">= ADULT", "> ADULT"),
    )
    with open(old.__file__, "w", encoding="utf-8") as file:
        file.write(text.replace("ADULT", "LEAST").replace("DOMAIN", "None"))
    edited = load(tmp_path, text.replace("ADULT", "LEAST"))
    again = replay(old.survey().run([20]).transcript, edited.survey)
    assert again.unchecked == ["counts"]
    assert "The code of counts was not compared" in str(again)


def test_code_with_no_source_is_compared_by_its_bytecode():
    def typed(text):
        names = {"__name__": "typed"}
        exec(compile(text.replace("DOMAIN", "None"), "<typed>", "exec"), names)
        return names["survey"]

    transcript = typed(SCRIPT)().run([20]).transcript
    assert replay(transcript, typed("# A comment.\n" + SCRIPT)).matches
    assert not replay(transcript, typed(SCRIPT.replace(">= ADULT", "> ADULT"))).matches


def test_two_lambdas_on_one_line_are_told_apart():
    def make(test):
        @protocol(model="full")
        async def guessing(analyst):
            await analyst.ask(0, question(lambda value: test(value, 3)), RandomizedResponse(1.0))

        return guessing

    ran, edited = make(lambda v, g: v - g > 0), make(lambda v, g: g - v > 0)
    transcript = ran().run([1]).transcript
    assert (replay(transcript, ran).matches, replay(transcript, edited).matches) == (True, False)


@pytest.mark.parametrize("leak", ["log", "cache", "last", "analyst", "owner", "default"])
def test_no_datum_goes_into_a_fingerprint(leak):
    class Study:
        def __init__(self, rows):
            self.rows, self.bar = rows, 5

    def fingerprints(data):
        log, cache, last, study = [], {}, None, Study(data)

        defaults = collections.defaultdict(bool)

        def note(value):
            nonlocal last
            last = value

        @protocol(model="full")
        async def careless(analyst):
            for _ in range(2):
                asked = {
                    "log": lambda value: log.append(value) or True,
                    "cache": lambda value: cache.setdefault(value, True),
                    "last": lambda value: note(value) or True,
                    "default": lambda value: defaults[value],
                    "analyst": lambda value: value < len(analyst.users),
                    "owner": lambda value: value < study.bar,
                }[leak]
                await analyst.ask(analyst.users, question(asked), RandomizedResponse(1.0))

        asks = list(careless().run(data).transcript.events())[::2]
        return [ask.inquiry.fingerprint for ask in asks]

    assert fingerprints([1, 2]) == fingerprints([1, 9])


class Settings(dict):
    __getattr__ = dict.__getitem__


@dataclasses.dataclass
class Unset:
    later: int = dataclasses.field(init=False)


@pytest.mark.parametrize(
    "odd",
    [
        collections.namedtuple("Shirt", "size")("large"),
        Settings(a=1),
        Unset(),
        scipy.sparse.csr_matrix((2, 2)),
        pd.DataFrame({"a": [1, None]}),
        [[[0] * 200] * 200 for _ in range(200)],
    ],
    ids=lambda odd: type(odd).__name__,
)
def test_a_question_may_refer_to_any_object(odd):
    @protocol(model="full")
    async def lead(analyst):
        await analyst.ask(0, question(lambda value: odd is value), RandomizedResponse(1.0))

    assert replay(lead().run([1]).transcript, lead).matches
