import csv
import json
from collections import Counter

import numpy as np
import pyarrow.parquet
import pytest
from deniable.actors import Network, datum, each, functionality, protocol, question
from deniable.mechanisms import NoisyCount, ParameterError, RandomizedResponse
from deniable.protocols.local.share import share
from deniable.transcripts import Answered
from deniable.transcripts.export import export, write_table

FORMULAS = ["=1+1", "+cmd", "-x", "@SUM(A1)", "\tx"]


def rows_of(path):
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pylist()
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


@question
def above(value, *, bar, strict):
    return [value > bar, value < bar]


async def chatty(user):
    await user.send("analyst", user.release(datum, RandomizedResponse(0.1, range(4))))


@functionality
async def sink(trusted):
    await trusted.receive()
    await trusted.send("analyst", "done")


@protocol(model="full", roles={"sink": sink})
async def everything(analyst):
    put = above(bar=each([5, 6]), strict=True)
    await analyst.ask(analyst.users[2:], put, RandomizedResponse(0.1))
    await analyst.ask(analyst.users[1:], datum, RandomizedResponse(0.1, range(4)), via="sink")
    await analyst.send(analyst.users[1:3], {"it's": 'a "b",\n\0c'})


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_each_report_has_a_row_with_its_user_and_arrival(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("deniable.transcripts.export._BATCH_ROWS", 64)
    transcript = share().run([True, False] * 100, network=Network(0.5, 0.2), seed=1).transcript
    answered = next(event for event in transcript.events() if isinstance(event, Answered))
    path = tmp_path / f"it's [1]{suffix}"

    assert export(transcript, path) == transcript.summary.messages == 200 + answered.count
    rows = rows_of(path)
    assert [int(row["recipient_row"]) for row in rows[:200]] == list(range(200))
    found = [
        (int(r["sender_row"]), r["value"] in (True, "true"), float(r["arrival"]))
        for r in rows[200:]
    ]
    answers = answered.value
    assert found == list(zip(answers.users, answers.values, answered.arrivals, strict=True))
    assert list(tmp_path.iterdir()) == [path]


def test_every_kind_of_event_is_exported_and_private_ones_hold_no_value(tmp_path):
    transcript = everything().run([0, 1, 2, 3], scripts={0: chatty}, seed=1).transcript
    export(transcript, tmp_path / "t.jsonl")
    rows = rows_of(tmp_path / "t.jsonl")

    assert Counter(r["kind"] for r in rows) == {
        "question": 5,
        "answer": 5,
        "message": 4,
        "release": 1,
    }
    own = [
        (r["recipient_row"], r["value"], r["parameters"]) for r in rows if r["kind"] == "question"
    ]
    assert own[:2] == [(2, {"bar": 5}, {"strict": True}), (3, {"bar": 6}, {"strict": True})]
    hidden = [(r["sender_row"], r["value"]) for r in rows if r["recipient"] == "sink"]
    assert hidden == [(None, None)] * 3
    assert rows[-1]["value"] == {"it's": 'a "b",\n\0c'}


def test_a_curators_answer_is_one_row(tmp_path):
    @protocol(model="central")
    async def count(analyst):
        return await analyst.ask(analyst.curator, datum, NoisyCount(1.0))

    run = count().run([True] * 50)
    export(run.transcript, tmp_path / "t.jsonl")
    assert [(r["sender"], r["value"]) for r in rows_of(tmp_path / "t.jsonl")] == [
        ("analyst", None),
        ("curator", run.result),
    ]


def test_a_transcript_with_no_events_gives_a_table_with_no_rows(tmp_path):
    @protocol(model="full")
    async def silent(analyst):
        pass

    assert export(silent().run([1]).transcript, tmp_path / "t.csv") == 0
    assert (tmp_path / "t.csv").read_text().startswith("event,round,")


def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers(tmp_path):
    columns = {
        "=name": [*FORMULAS, "-3"],
        "n": np.arange(-3, 3),
        "some": [None, 1, 2, 3, 4, 2**60 + 1],
    }
    write_table(columns, tmp_path / "t.csv")
    write_table(columns, tmp_path / "t.parquet")

    rows = rows_of(tmp_path / "t.csv")
    assert [row["'=name"] for row in rows] == [*(f"'{text}" for text in FORMULAS), "-3"]
    assert rows[0]["n"] == "-3"
    exact = pyarrow.parquet.read_table(tmp_path / "t.parquet").to_pydict()
    assert exact == {name: list(cells) for name, cells in columns.items()}


def test_a_failed_export_leaves_the_old_file(tmp_path, monkeypatch):
    transcript, path = share().run([True] * 9).transcript, tmp_path / "t.csv"
    path.write_text("old")
    events = list(transcript.events())

    def interrupted():
        yield from events
        raise KeyboardInterrupt

    monkeypatch.setattr("deniable.transcripts.export._BATCH_ROWS", 4)
    monkeypatch.setattr(transcript, "events", interrupted)
    with pytest.raises(KeyboardInterrupt):
        export(transcript, path)
    with pytest.raises(ParameterError, match="must end in"):
        export(transcript, tmp_path / "t.xlsx")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
