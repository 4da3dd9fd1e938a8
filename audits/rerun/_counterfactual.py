"""Counterfactual replay: change one person's datum, and hand out the recorded releases again.

The idea is Re:cord-play's (Cebere et al. 2026). With every release held fixed, nothing else that
is said may change, and no true answer may move by more than was declared. It covers one path and
cannot see a wrong sampler. A script that makes its own noise may differ and still be private, so
a finding is only `suspect`.
"""

import math
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from ...actors import DataError, Passage, script_line
from ...mechanisms import AtMost, Budget, Coins, Repeated
from ...transcripts import Transcript, brief
from .._findings import Finding, Progress
from ._differences import Change, Lines, capped, first_change
from ._neighbours import Neighbour, neighbours
from ._subjects import Subject, Tables

_NAME = "counterfactual replay"
_MOST_NEIGHBOURS = 200
Seeds = tuple[int, int]
"""Of the private coins, and of the public ones."""
Key = tuple[int | str, int]


class _OffTheLog(Exception):
    def __str__(self) -> str:
        return "a question that the recorded run did not put"


@attrs.define(eq=False)
class Trace:
    """One run, with the true answers that passed the door."""

    passages: dict[Key, Passage] = attrs.Factory(dict[Key, Passage])
    releases: dict[Key, Any] = attrs.Factory(dict[Key, Any])
    places: dict[Key, str | None] = attrs.Factory(dict[Key, str | None])
    lines: Lines = attrs.Factory(Lines)
    transcript: Any = None
    error: Exception | None = None


@attrs.frozen(eq=False)
class Outcome:
    """What one neighbour changed. `cost` is the ε that its changed answers can cost."""

    neighbour: Neighbour | None
    trace: Trace
    cost: float
    change: Change | None


@attrs.frozen(eq=False)
class Counterfactual:
    """`outcomes` come with the most telling first."""

    subject: Subject
    baseline: Trace
    outcomes: list[Outcome]
    finding: Finding
    is_conclusive: bool = True

    def telling(self, most: int) -> list[Neighbour]:
        """The neighbours that are most worth an attack, each with another new value."""
        found: dict[str, Neighbour] = {}
        for outcome in self.outcomes:
            if outcome.neighbour and len(found) < most:
                found.setdefault(repr(outcome.neighbour.new), outcome.neighbour)
        return list(found.values())


def _traced(
    subject: Subject, tables: Tables, seeds: Seeds, log: Trace | None, engine: str = "batch"
) -> Trace:
    trace = Trace()

    def intercept(passage: Passage, release: Callable[[], Any]) -> Any:
        key = passage.author, passage.number
        trace.passages[key] = passage
        if log is None:
            trace.places[key] = script_line(traceback.walk_stack(sys._getframe(1)))  # pyright: ignore[reportPrivateUsage]
            trace.lines.note_question(passage.author, trace.places[key])
            trace.releases[key] = release()
        elif key not in log.passages or np.shape(passage.exact) != np.shape(
            log.passages[key].exact
        ):
            raise _OffTheLog
        return (log or trace).releases[key]

    watchers = [trace.lines] if log is None else []
    try:
        run = subject.run(
            tables,
            seed=seeds[0],
            public_seed=seeds[1],
            intercept=intercept,
            instruments=watchers,
            engine=engine,
        )
        trace.transcript = run.transcript
    except Exception as error:
        if log is None:
            raise
        trace.transcript, trace.error = getattr(error, "transcript", None), error
    return trace


def counterfactual(
    subject: Subject, claim: Budget | None, seed: int, seconds: float, progress: Progress | None
) -> Counterfactual:
    start = time.process_time()
    baseline = _traced(subject, subject.tables, (seed, seed), None)
    patience = 2 + 50 * (time.process_time() - start)
    recorded: Transcript = baseline.transcript
    outcomes: list[Outcome] = []
    for neighbour in neighbours(subject, recorded, Coins(seed).fork("neighbours")):
        outcome = _compare(subject, baseline, neighbour, (seed, seed), patience, "batch")
        if not _is_bad_input(outcome.trace.error):
            outcomes.append(outcome)
        if progress:
            progress(_NAME, len(outcomes), _MOST_NEIGHBOURS)
        is_late = time.process_time() - start > seconds and len(outcomes) >= 4
        if is_late or len(outcomes) >= _MOST_NEIGHBOURS:
            break
    outcomes.sort(key=lambda outcome: (outcome.change is None, -outcome.cost))
    rows = len(subject.tables[0])
    tried = f"{len(outcomes):,} neighbours of {rows:,} rows, with every release held fixed."
    guarded = recorded.header.guarded
    for other in [seed] if guarded else range(seed, seed + 8):
        control = _compare(subject, baseline, None, (other, seed), patience, "batch")
        if control.change or control.cost:
            story = control.change.story if control.change else "a true answer changes"
            tried = (
                f"Not reproducible, so there is no verdict: on the same data and seed, {story}."
                if other == seed
                else "The scripts make their own noise, so a difference would prove nothing."
            )
            finding = Finding(_NAME, "nothing found", tried)
            return Counterfactual(subject, baseline, outcomes, finding, is_conclusive=False)
    witness = _witness(baseline, outcomes[0], claim) if outcomes else None
    if witness is None and any(p.question.form.vectorized for p in baseline.passages.values()):
        alone = _compare(subject, baseline, None, (seed, seed), patience, "tasks")
        if alone.change:
            witness = f"sensitivity: when each row is answered alone, {alone.change.story}."
    finding = Finding(_NAME, "suspect" if witness else "nothing found", tried, witness)
    return Counterfactual(subject, baseline, outcomes, finding)


def _is_bad_input(error: Exception | None) -> bool:
    """Such data never gets as far as a transcript, so it is no neighbour."""
    notes: list[str] = getattr(error, "__notes__", [])
    is_early = error is not None and not hasattr(error, "transcript")
    return is_early or isinstance(error, DataError) or any("On the device" in n for n in notes)


def _compare(
    subject: Subject,
    baseline: Trace,
    neighbour: Neighbour | None,
    seeds: Seeds,
    patience: float,
    engine: str,
) -> Outcome:
    plan = subject.bound.protocol.plan
    files = (
        set[str]()
        if plan.guarded or plan.is_built_in
        else {s.__code__.co_filename for s in plan.scripts.values()}
    )
    with capped(patience, files):
        tables = neighbour.tables if neighbour else subject.tables
        trace = _traced(subject, tables, seeds, baseline, engine=engine)
    change = trace.transcript and first_change(baseline.transcript, trace.transcript, trace.error)
    cost, moved = _moves(baseline, trace, neighbour)
    return Outcome(neighbour, trace, cost, change or moved)


def _moves(
    baseline: Trace, trace: Trace, neighbour: Neighbour | None
) -> tuple[float, Change | None]:
    """What the changed true answers cost, and the first that moved further than it may."""
    costs: dict[object, float] = {}
    fault = None
    for key, old in baseline.passages.items():
        new = trace.passages.get(key)
        if new is None or np.shape(new.exact) != np.shape(old.exact):
            continue
        if np.array_equal(old.exact, new.exact) or (old.holder is None and new.rows != old.rows):
            continue
        share, story = _distance(old, new.exact, neighbour)
        if story and fault is None:
            place = f" (asked at {baseline.places[key]})" if baseline.places[key] else ""
            fault = Change("sensitivity", f"{story}{place}")
        price = old.mechanism.cost(0.0)
        if not price.once:
            costs[key] = price.epsilon * share
        else:
            is_limited = old.mechanism.__class__ in (AtMost, Repeated)
            each = getattr(old.mechanism, "mechanism").cost(0.0).epsilon if is_limited else math.inf  # noqa: B009
            name = old.author, old.instance
            costs[name] = min(price.epsilon, costs.get(name, 0.0) + each * share)
    return sum(costs.values()), fault


def _distance(old: Passage, exact: Any, neighbour: Neighbour | None) -> tuple[float, str | None]:
    """How many times the mechanism's price this move is worth, and what is wrong with it."""
    name, declared = f"the question {brief(old.question)}", old.question.sensitivity()
    if old.holder is not None and old.mechanism.on_totals:
        gaps = np.abs(np.subtract(exact, old.exact, dtype=float))
        l1, l2 = float(gaps.sum()), math.sqrt(np.square(gaps).sum())
        moves = f"{name} moves from {brief(old.exact)} to {brief(exact)}"
        if declared is None:
            is_fine = gaps.max() <= (1 if neighbour else 0)
            return l1, None if is_fine else f"{moves}, so one row's answer depends on other rows"
        for norm, found, limit in (("L1", l1, declared.l1), ("L2", l2, declared.l2)):
            if found > limit * (1 + 1e-9):
                return (
                    l1 / declared.l1,
                    f"{moves}: by {found:.6g} in {norm}, but it declares {limit:.6g}",
                )
        return l1 / declared.l1, None
    differs = (old.exact != exact).reshape(len(exact), -1)
    changed = [old.rows[place] for place in np.flatnonzero(differs.any(axis=1)).tolist()]
    others = [row for row in changed if neighbour is None or row != neighbour.row]
    is_one_answer = getattr(old.mechanism, "code_axes", 0) == np.ndim(exact) - 1
    share = float(len(changed) if is_one_answer else differs.sum())
    return (
        share,
        f"{name} gives row {others[0]} another answer, so it mixes rows" if others else None,
    )


def _witness(baseline: Trace, top: Outcome, claim: Budget | None) -> str | None:
    change, recorded = top.change, baseline.transcript
    if change is None:
        if claim is None or claim.delta or top.cost <= claim.epsilon * (1 + 1e-9):
            return None
        change = Change(
            "over-budget",
            f"the answers that change cost ε = {top.cost:.6g}, but the claim is {claim}",
        )
    line = change.event and baseline.lines.of(change.event, recorded)
    where = f" (at {line})" if line else ""
    return f"{change.kind}: when {top.neighbour}, {change.story}{where}."
