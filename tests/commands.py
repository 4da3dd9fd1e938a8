"""Runs `deniable` inside the test's process, in an empty folder that holds the survey."""

import json
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from deniable.lab.cli import main

ROOT = Path(__file__).parent.parent


class Printed(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def deniable(tmp_path, monkeypatch, capsys):
    shutil.copy(ROOT / "lab" / "data" / "drug-survey.csv", tmp_path / "survey.csv")
    shutil.copy(ROOT / "examples" / "median.py", tmp_path)
    shutil.copy(ROOT / "examples" / "hamming.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DENIABLE_TRACEBACK", raising=False)

    def run(line, status=0):
        found = main(shlex.split(line))
        printed = Printed(*capsys.readouterr())
        assert found == status, printed
        assert "Traceback" not in printed.err
        return printed

    return run
