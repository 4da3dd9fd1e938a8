"""Measure protocols' mean error over a grid of parameters, or find the users that they need.

Each PROTOCOL is a name from `deniable list`, or file.py:name. A parameter applies to those
protocols that have it. Trials run on sample data, or on rows drawn from --data.
"""

import time
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any

from ...actors import Protocol
from ...transcripts.export import TABLE_SUFFIXES
from ..parameters import integer, real, variations
from ..plots import IMAGE_SUFFIXES
from ..sweeps import DEFAULT_MAX_USERS, DEFAULT_TRIALS, Spelled, Sweep, sweep
from ._files import check_outputs
from ._output import counted, say, say_json, tabulated, warn, wrapped
from ._parser import Parser, UsageError, checked
from ._progress import progress
from ._protocol_options import (
    add_data_options,
    add_network_options,
    add_parameters,
    assignment,
    check_data_options,
    column_names,
    leading_names,
    load_protocol,
    missing_value,
    network_of,
    scripts_print_aside,
    typed_parameters,
)

_SAVE_SECONDS = 2.0


def main(arguments: list[str]) -> int:
    names = leading_names(arguments)
    protocols = [load_protocol(name) for name in names]
    parser = _parser(protocols)
    if not names:
        parser.parse_known_args(arguments)
        parser.error("Name the protocols first: deniable sweep PROTOCOL... [options]")
    options = parser.read(arguments[len(names) :])
    check_data_options(options)
    if options.max_users is not None and options.target_error is None:
        raise UsageError("--max-users bounds the search of --target-error. Did you mean --users?")
    outputs = {
        "--out": (options.out, (*TABLE_SUFFIXES, ".json")),
        "--plot": (options.plot, IMAGE_SUFFIXES),
    }
    check_outputs(outputs, inputs=[options.data, *names], force=options.force)
    try:
        found = _sweep(protocols, options)
    except BaseException as error:
        if finished := getattr(error, "sweep", None):
            _report(finished, options)
            error.add_note(f"The sweep stopped after {counted(len(finished), 'finished row')}.")
        raise
    _report(found, options)
    return 0


def _parser(protocols: Sequence[Protocol[Any]]) -> Parser:
    parser = Parser("sweep", "PROTOCOL... [options]", __doc__)
    add, count = parser.add_argument, checked(integer)
    add(
        "--vary",
        metavar="NAME=A,B,C",
        action="append",
        default=[],
        help="Try each value of a parameter, users, latency or dropout. Repeat it for a grid.",
    )
    trials = f"Runs for each row. [default: {DEFAULT_TRIALS}]"
    add("--trials", metavar="N", type=count, default=DEFAULT_TRIALS, help=trials)
    add("--target-error", metavar="E", type=checked(real), help="Find the users needed for this.")
    limit = f"Where that search gives up. [default: {DEFAULT_MAX_USERS:,}]"
    add("--max-users", metavar="N", type=count, help=limit)
    add("--seed", metavar="N", type=count, help="Get the same rows, however the work is spread.")
    add("--workers", metavar="N", type=count, help="Processes to use. By default, one a core.")
    add("--scheduler", metavar="ADDRESS", help="Run the trials on this Dask scheduler.")
    add_network_options(parser)
    add_data_options(
        parser,
        data_help="Draw each trial's users from this file, with replacement.",
        users_help="How many users in each trial.",
    )
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="Print a list of rows.")
    add("--time", action="store_true", help="Add the mean CPU time of a run.")
    add("--out", metavar="TABLE", help="Write .csv, .parquet, .jsonl or .json, as rows finish.")
    add("--plot", metavar="IMAGE", help="Draw .png, .svg or .pdf.")
    add("--force", action="store_true", help="Replace files that exist.")
    add_parameters(parser, protocols)
    return parser


def _sweep(protocols: Sequence[Protocol[Any]], options: Namespace) -> Sweep:
    vary: dict[str, list[Spelled]] = {}
    for name, text in (assignment("--vary", each) for each in options.vary):
        vary.setdefault(name, []).extend(map(Spelled, variations(name, text, protocols)))
    sheet = None
    if options.data is not None:
        from ..datafiles import read_table

        sheet = read_table(options.data, column_names(options), counts=options.counts)
        warn(*sheet.notices)
    has_domain = any(protocol.plan.hooks["domain"] is not None for protocol in protocols)
    saved_rows, saved_at = 0, 0.0
    with scripts_print_aside(), ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(progress("Sweeping")))  # once the workers exist

        def on_progress(finished: Sweep, share: float) -> None:
            nonlocal saved_rows, saved_at
            bar()(share, 1)
            is_due = len(finished) > saved_rows and time.monotonic() > saved_at + _SAVE_SECONDS
            if options.out and is_due and share < 1:  # so that even a kill leaves the rows
                _save(finished, options)
                saved_rows, saved_at = len(finished), time.monotonic()

        return sweep(
            *protocols,
            vary=vary,
            parameters={name: Spelled(text) for name, text in typed_parameters(options).items()},
            users=options.users,
            trials=options.trials,
            target_error=options.target_error,
            max_users=DEFAULT_MAX_USERS if options.max_users is None else options.max_users,
            data=sheet,
            missing=missing_value(options.missing, has_domain=has_domain),
            categories_from_data=options.categories_from_data,
            network=network_of(options),
            seed=options.seed,
            workers=options.workers,
            scheduler=options.scheduler,
            on_progress=on_progress,
        )


def _save(found: Sweep, options: Namespace) -> None:
    if any(row.error is not None for row in found):
        found.save(options.out, timed=options.time)


def _report(found: Sweep, options: Namespace) -> None:
    if options.out:
        _save(found, options)
    private = [] if options.data is None else [_NOT_PRIVATE]
    if options.json:
        warn(*private)
        say_json(found.as_json(timed=options.time))
    else:
        say(*_lines(found, timed=options.time), *private)
    if options.plot:
        found.plot(options.plot)
    if (written := [name for name in (options.out, options.plot) if name]) and not options.json:
        say(f"Wrote {', '.join(written)}.")


_NOT_PRIVATE = "These figures come from many runs on the true data, so they are not private."


def _lines(found: Sweep, *, timed: bool) -> list[str]:
    table = found.table(timed=timed)
    for name in ("trials", "bytes", "note", "caveats"):
        del table[name]
    reasons = dict.fromkeys(row.note for row in found if row.note)
    notes = {note: f"[{number}]" for number, note in enumerate(reasons, 1)}
    marks = [
        row.note and f"{'refused' if row.error is None else 'not reached'} {notes[row.note]}"
        for row in found
    ]
    names = {"epsilon_spent": "ε spent", "cpu_seconds": "CPU s"}
    names |= {"users_low": "too few", "users_high": "enough"}
    names |= {"users": "users needed"} if found.target_error else {}
    shown = {names.get(name, name): cells for name, cells in table.items()}
    for name in shown.keys() & {"error", "low", "high", "CPU s"}:
        shown[name] = [cell and float(f"{cell:.3g}") for cell in shown[name]]
    trials = counted(max(row.trials for row in found), "trial")
    legend = f"Error is the mean of {trials}, and low to high its 95% interval."
    if found.target_error:
        legend += (
            f" At the users needed it is about {found.target_error:g}. The search showed it to be"
            ' higher at "too few" users, and lower at "enough".'
        )
    lines = [
        *tabulated(shown | ({"": marks} if notes else {}), fold=False, style=",.6g"),
        "",
        *wrapped(legend),
    ]
    footnotes = [f"{mark} {note}" for note, mark in notes.items()]
    caveats: dict[str, dict[str, None]] = {}
    for row in found:
        caveats.setdefault(row.protocol, {}).update(dict.fromkeys(row.caveats))
    footnotes += [f"{name}: {' '.join(_merged([*each]))}" for name, each in caveats.items() if each]
    return lines + [line for footnote in footnotes for line in wrapped(footnote, "    ")]


def _merged(caveats: list[str]) -> list[str]:
    """With one sentence for all that was declared, in place of one for each row."""
    opening = "Declared: ε rests on the author's word for "
    declared = [each for each in caveats if each.startswith(opening)]
    claims = {c: None for each in declared for c in each[len(opening) : -1].split(", ")}
    merged = [f"{opening}{', '.join(claims)}."] if claims else []
    return merged + [each for each in caveats if each not in declared]
