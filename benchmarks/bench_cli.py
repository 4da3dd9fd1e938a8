"""The command line: its start-up, a large CSV file, and export."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
import numpy as np
from deniable.protocols.local.share import share
from deniable.transcripts import Transcript
from deniable.transcripts.export import export

DENIABLE = [sys.executable, "-m", "deniable.lab.cli"]
USERS = 10_000_000


def race_commands(commands: dict[str, list[str]], repeats: int) -> dict[str, float]:
    """Each command's least CPU time. They take turns, as in `harness.race`."""
    best = dict.fromkeys(commands, float("inf"))
    for _ in range(repeats):
        for name, command in commands.items():
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(command, check=True, capture_output=True)
            spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            best[name] = min(best[name], spent)
    return best


def start_up() -> None:
    lines = ["--help", "run share --users 1000", "demo", "list"]
    commands = {"bare": [sys.executable, "-c", "import numpy, trio"]}
    seconds = race_commands(commands | {line: DENIABLE + line.split() for line in lines}, 5)
    for line in lines:
        ratio = seconds[line] / seconds["bare"]
        harness.report(
            f"`deniable {line}`", f"{seconds[line]:.2f} s, {ratio:.1f}× numpy and trio's import"
        )


def large_file(folder: Path) -> None:
    rows = np.random.default_rng(1).choice(["34,f,yes\n", "51,m,no\n", "27,f,no\n"], USERS // 2)
    path = folder / "people.csv"
    path.write_text("age,sex,answer\n" + "".join(rows.tolist()))
    commands = {
        "ours": [*DENIABLE, "run", "share", "--data", str(path), "--column", "answer"],
        "pandas": [
            sys.executable,
            "-c",
            f"import pandas as p; p.read_csv({str(path)!r}, usecols=[2])",
        ],
    }
    seconds = race_commands(commands, 3)
    ratio = seconds["ours"] / seconds["pandas"]
    measured = f"{seconds['ours']:.2f} s, {ratio:.1f}× a process that only calls `pandas.read_csv`"
    harness.report("`run share` on a CSV of 5 million rows", measured, "within 2×", ratio <= 2)


def timed_export(source: Path, target: Path) -> tuple[int, float]:
    start = time.process_time()
    return export(Transcript.open(source), target), time.process_time() - start


def exports(folder: Path) -> None:
    source = folder / "share.dnt"
    share().run(share().instance(USERS, seed=1), out=source)
    for name in ("rows.parquet", "rows.csv"):
        (rows, seconds), peak = harness.in_fresh_process(timed_export, source, folder / name)
        size = (folder / name).stat().st_size / 1e6
        harness.report(
            f"Export of 10 million users to {Path(name).suffix}",
            f"{rows:,} rows, {size:,.0f} MB, in {seconds:.1f} s and {peak:.0f} MB of memory",
        )
        (folder / name).unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        os.environ["PYTHONPYCACHEPREFIX"] = scratch
        start_up()
        large_file(Path(scratch))
        exports(Path(scratch))
