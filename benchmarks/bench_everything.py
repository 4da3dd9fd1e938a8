"""Every protocol and command, through Python and the command line, at three sizes.

Each protocol runs on fresh sample data of its default size, a tenth of that and ten times that.
The work may grow no faster than the data. The command line adds a constant: its start.
"""

import compileall
import contextlib
import inspect
import os
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

from harness import DENIABLE, cpu_seconds, race, race_commands, report

# isort: split
import deniable.lab
from deniable.actors import replay
from deniable.audits import audit, probe
from deniable.lab.catalogue import built_ins
from deniable.lab.cli import main
from deniable.mechanisms import ParameterError
from deniable.transcripts import Transcript
from deniable.transcripts.viewer import page

NEEDS = {"random-sample": {"publish_raw_rows": True}}
LINEAR = 15  # ten times the data, with room for caches and a logarithm


def command_seconds(line):
    return race_commands({line: [*DENIABLE, *line.split()]})[line]


def start_up():
    survey = Path(deniable.lab.__file__).parent / "data" / "drug-survey.csv"
    Path("survey.csv").write_bytes(survey.read_bytes())
    for line in (
        "--help",
        "run share --users 100",
        "run share --data survey.csv --column ever_cannabis",
    ):
        rivals = {
            "ours": [*DENIABLE, *line.split()],
            "base": [sys.executable, "-c", "import numpy, trio"],
        }
        ours, base = race_commands(rivals, 9).values()
        ratio = ours / base
        measured = f"{ratio:.2f}× the {base * 1e3:.0f} ms of `import numpy, trio`"
        report(f"`deniable {line}`", measured, "at most 2×", ratio <= 2)


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def knob(protocol):
    """What sizes a protocol's data, and its usual value."""
    parameters = protocol.plan.parameters
    if "users" in inspect.signature(protocol.plan.hooks["instance"]).parameters:
        bound = protocol(**NEEDS.get(protocol.name, {}))
        return "users", bound.run(bound.instance(), engine="batch").transcript.users
    name = next(name for name in ("length", "size", "k") if name in parameters)
    return name, parameters[name].default


def one_protocol(protocol):
    name, usual = knob(protocol)
    sizes = [usual - 1, usual] if name == "k" else [max(2, usual // 10), usual, 10 * usual]
    python, shell, memory = {}, {}, {}
    for size in sizes:
        parameters = NEEDS.get(protocol.name, {}) | ({} if name == "users" else {name: size})
        flags = " ".join(f"--set {key}={value}" for key, value in parameters.items())
        with contextlib.suppress(ParameterError):  # too few users for this protocol
            bound = protocol(**parameters)
            instance = bound.instance(size if name == "users" else None)
            work = partial(bound.run, instance, engine="batch")
            python[size], memory[size] = cpu_seconds(work, 2), peak_megabytes(work)
            flags += f" --users {size}" if name == "users" else ""
            shell[size] = command_seconds(f"run {protocol.name} {flags}")
    show(f"`{protocol.name}`, {name}", python, shell, memory)


def show(work, python, shell, memory):
    *_, usual, large = python
    growth = max(python[large] / python[usual], memory[large] / memory[usual])
    report(
        f"{work} {' / '.join(f'{size:,}' for size in python)}",
        f"{' / '.join(f'{1e3 * s:,.0f}' for s in python.values())} ms in Python; "
        f"{' / '.join(f'{s:.2f}' for s in shell.values())} s as a command; {memory[large]:,.0f} MB",
        "linear",
        growth <= LINEAR,
    )


def commands():
    quantile, sizes = built_ins()["quantile"](), (1_000, 100_000, 1_000_000)
    for size in sizes:
        quantile.run(quantile.instance(size), out=f"{size}.dnt")
    uses = {
        "show {}": lambda transcript: [str(event) for event in transcript.events()],
        "replay {}": lambda transcript: replay(transcript, quantile.protocol),
        "audit {}": lambda transcript: audit(transcript, quantile.protocol),
        "view {} --force": page,
        "export {} t.parquet --force": lambda transcript: transcript.export("t.parquet"),
        "export {} t.csv --force": lambda transcript: transcript.export("t.csv"),
    }
    for line, use in uses.items():
        works = {
            size: lambda size=size, use=use: use(Transcript.open(f"{size}.dnt")) for size in sizes
        }
        shell = {size: command_seconds(line.format(f"{size}.dnt")) for size in sizes}
        memory = {size: peak_megabytes(work) for size, work in works.items()}
        show(f"`{line.format('q.dnt')}`, users", race(works, 2), shell, memory)

    runs = (2_000, 20_000, 200_000)
    works = {n: partial(probe, built_ins()["share"](), runs=n, workers=1) for n in runs}
    shell = {n: command_seconds(f"probe share --runs {n} --workers 1 --alpha 1e-9") for n in runs}
    show(
        "`probe share`, runs",
        race(works, 1),
        shell,
        {n: peak_megabytes(w) for n, w in works.items()},
    )

    def quietly(line):
        with (
            open(os.devnull, "w", encoding="utf-8") as nowhere,
            contextlib.redirect_stdout(nowhere),
        ):
            assert main(line.split()) == 0

    for line in ("demo", "list", *(f"lesson {number}" for number in range(1, 10))):
        inside, whole = cpu_seconds(partial(quietly, line), 1), command_seconds(line)
        report(
            f"`{line}`",
            f"{inside:.2f} s in Python; {whole:.2f} s as a command",
            "a minute",
            whole < 60,
        )


if __name__ == "__main__":
    for marker in Path(deniable.lab.__file__).parents[1].glob("*/py.typed"):
        compileall.compile_dir(marker.parent, quiet=2)  # as an installed package is
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        start_up()
        for each in built_ins().values():
            one_protocol(each)
        commands()
