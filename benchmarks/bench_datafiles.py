"""One column of a large CSV file: `deniable run` with its transcript, against `pandas.read_csv`."""

import contextlib
import io
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import harness
import numpy as np
from harness import DENIABLE, race_commands

ROWS = 5_000_000
ADULT = Path(__file__).parents[1] / "tests" / "data" / "adult.csv"
FREQUENCY = "frequency --categories-from-data"
MEAN = "mean --low 0 --high 100"


def adult(rows: int, spell: Callable[[str], str] = str) -> str:
    header, *people = map(spell, ADULT.read_text().splitlines(keepends=True))
    return header + "".join(people) * (rows // len(people)) + "".join(people[: rows % len(people)])


def as_r_saves_it_on_windows(line: str) -> str:
    return ",".join(c if c.isdigit() else f'"{c}"' for c in line.strip().split(",")) + "\r\n"


def floats(rows: int) -> str:
    values = np.random.default_rng(1).normal(50, 10, rows).tolist()
    return "id,x\n" + "".join(f"{row},{value}\n" for row, value in enumerate(values))


FILES: dict[str, tuple[Callable[[int], str], dict[str, str]]] = {
    "adult": (adult, {"occupation": FREQUENCY, "age": MEAN}),
    "quoted, CRLF": (lambda rows: adult(rows, as_r_saves_it_on_windows), {"occupation": FREQUENCY}),
    "distinct floats": (floats, {"x": MEAN}),
}


def command(path: Path, column: str, protocol: str) -> list[str]:
    files = ["--data", str(path), "--out", str(path.with_suffix(".dnt")), "--force"]
    return ["run", *protocol.split(), "--column", column, *files]


def run(arguments: list[str]) -> None:
    from deniable.lab.cli import main

    with contextlib.redirect_stdout(io.StringIO()):
        if main(arguments):
            raise RuntimeError(f"{arguments} failed")


def read_with_pandas(path: Path, column: str) -> None:
    import pandas

    pandas.read_csv(path, usecols=[column])


def compare(name: str, path: Path, quarter: Path, column: str, protocol: str) -> None:
    ours, smaller = command(path, column, protocol), command(quarter, column, protocol)
    script = f"import pandas; pandas.read_csv({str(path)!r}, usecols=[{column!r}])"
    whole = race_commands({"ours": DENIABLE + ours, "pandas": [sys.executable, "-c", script]}, 3)
    warm = harness.race(
        {
            "ours": lambda: run(ours),
            "pandas": lambda: read_with_pandas(path, column),
            "quarter": lambda: run(smaller),
        }
    )
    work = f"`{protocol.split()[0]}`, {name}, `{column}`"
    for how, seconds in (("as processes", whole), ("without start-up", warm)):
        ratio = seconds["ours"] / seconds["pandas"]
        measured = f"{seconds['ours']:.2f} s, {ratio:.1f}× pandas' {seconds['pandas']:.2f} s"
        harness.report(f"{work}, {how}", measured, "within 2×", ratio <= 2)
    peak, small_peak = (harness.in_fresh_process(run, line)[1] for line in (ours, smaller))
    harness.report(
        f"{work}, from a quarter of the rows to all",
        f"{warm['quarter']:.2f} to {warm['ours']:.2f} s, {small_peak:.0f} to {peak:.0f} MB "
        f"(pandas: {harness.in_fresh_process(read_with_pandas, path, column)[1]:.0f} MB)",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        os.environ["PYTHONPYCACHEPREFIX"] = scratch
        path, quarter = Path(scratch, "all.csv"), Path(scratch, "quarter.csv")
        for name, (make, protocols) in FILES.items():
            path.write_bytes(make(ROWS).encode())
            quarter.write_bytes(make(ROWS // 4).encode())
            for column, protocol in protocols.items():
                compare(name, path, quarter, column, protocol)
