"""Counterfactual replay: change one person's datum, and hand out the recorded releases again.

The idea is Re:cord-play's (Cebere et al. 2026). With every release held fixed, nothing else that
is said may change, and no true answer may move by more than was declared. It covers one path and
cannot see a wrong sampler. A script that makes its own noise may differ and still be private, so
a finding is only `suspect`.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from ...actors.lowlevel import Passage
from ...mechanisms import AtMost, Budget, Repeated
from ...transcripts import brief
from .._findings import Finding
from ._differences import Change, first_change
from ._neighbours import Neighbour
from ._recording import Recording, Trace
from ._terms import Effort

_NAME = "counterfactual replay"
_ENOUGH_AFTER_A_CHANGE = 16
_MOST_ROWS_ALONE = 200


@attrs.frozen(eq=False)
class Outcome:
    """What one neighbour changed. `cost` is the ε that its changed answers can cost."""

    neighbour: Neighbour | None
    trace: Trace
    cost: float
    change: Change | None


@attrs.frozen(eq=False)
class Counterfactual:
    """`outcomes` come with the most telling first. `doubt` is why they prove nothing, if so."""

    baseline: Recording
    outcomes: list[Outcome]
    witness: str | None = None
    doubt: str | None = None

    def telling(self, most: int) -> list[Neighbour]:
        """The neighbours that are most worth an attack, each with another new value."""
        found: dict[str, Neighbour] = {}
        for outcome in self.outcomes:
            if outcome.neighbour and len(found) < most:
                found.setdefault(repr(outcome.neighbour.new), outcome.neighbour)
        return list(found.values())


def counterfactual(
    baseline: Recording,
    neighbours: Iterable[Neighbour],
    claim: Budget | None,
    most: int,
    effort: Effort,
) -> Counterfactual:
    tables = baseline.subject.tables
    traces = ((neighbour, baseline.replay(neighbour.tables)) for neighbour in neighbours)
    admitted = ((neighbour, trace) for neighbour, trace in traces if baseline.admits(trace))
    outcomes: list[Outcome] = []
    for neighbour, trace in effort.rationed(admitted, most, per_run=most / 4000):
        outcomes.append(_compare(baseline, trace, neighbour))
        if effort.progress:
            effort.progress(_NAME, len(outcomes), most)
        if len(outcomes) >= _ENOUGH_AFTER_A_CHANGE and any(each.change for each in outcomes):
            break
    outcomes.sort(key=lambda outcome: (outcome.change is None, -outcome.cost))
    if doubt := _doubt(baseline, has_changes=any(each.change for each in outcomes)):
        return Counterfactual(baseline, outcomes, doubt=doubt)
    witness = _witness(baseline, outcomes[0], claim) if outcomes else None
    is_vectorized = any(p.question.form.vectorized for p in baseline.passages.values())
    if witness is None and is_vectorized and baseline.subject.size <= _MOST_ROWS_ALONE:
        alone = _compare(baseline, baseline.replay(tables, engine="tasks"), None)
        if alone.change:
            witness = f"sensitivity: when each row is answered alone, {alone.change.story}."
    return Counterfactual(baseline, outcomes, witness)


def summary(replays: Sequence[Counterfactual]) -> Finding:
    if doubt := next((replay.doubt for replay in replays if replay.doubt), None):
        return Finding(_NAME, "nothing found", doubt)
    *others, last = (f"{n:,}" for n in sorted({r.baseline.subject.size for r in replays}))
    sizes = f"{', '.join(others)} and {last}" if others else last
    count = sum(len(replay.outcomes) for replay in replays)
    tried = f"{count:,} neighbours of data with {sizes} rows, with every release held fixed."
    witness = next((replay.witness for replay in replays if replay.witness), None)
    return Finding(_NAME, "suspect" if witness else "nothing found", tried, witness)


def _doubt(baseline: Recording, *, has_changes: bool) -> str | None:
    """Replays of the same data. Chance may repeat a run, so a change takes many to be believed."""
    is_guarded = baseline.transcript.header.guarded
    others = range(baseline.seed + 1, baseline.seed + (1 if is_guarded else 8))
    for seed in [*[baseline.seed] * (16 if has_changes else 1), *others]:
        control = _compare(baseline, baseline.replay(baseline.subject.tables, seed=seed), None)
        if control.change or control.cost:
            if seed != baseline.seed:
                return "The scripts make their own noise, so a difference would prove nothing."
            story = control.change.story if control.change else "a true answer changes"
            return f"Not reproducible, so there is no verdict: on the same data and seed, {story}."
    return None


def _compare(baseline: Recording, trace: Trace, neighbour: Neighbour | None) -> Outcome:
    change = trace.transcript and first_change(baseline.transcript, trace.transcript, trace.error)
    cost, moved = _moves(baseline, trace, neighbour)
    return Outcome(neighbour, trace, cost, change or moved)


def _moves(
    baseline: Recording, trace: Trace, neighbour: Neighbour | None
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


def _witness(baseline: Recording, top: Outcome, claim: Budget | None) -> str | None:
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
