"""Which audits a protocol gets, and in which order: the cheapest first."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from ...actors import Bound
from ...mechanisms import Budget, Coins
from ...transcripts import LOCAL_MODELS
from .._findings import Finding
from ..exact import audit
from ._attacks import attack_one_run, attack_runs
from ._claims import attack_claims
from ._counterfactual import Counterfactual, counterfactual, summary
from ._neighbours import neighbours
from ._recording import Recording
from ._subjects import Given, subjects
from ._terms import Claim, Effort, Ruling, spent_in
from ._walks import cliffs
from ._watching import watch

_FEW_ROWS = 200
_MOST_NEIGHBOURS = 200
_MOST_NEIGHBOURS_OF_MANY_ROWS = 40
_MOST_CLIFFS = 4
_ONE_RUN_USERS = 20_000
_ONE_SLOW_RUN_USERS = 500
_SLOW_SECONDS = 0.05
_NO_CLAIM = "The protocol claims no ε. To test one, give it with --epsilon."
_NO_NEIGHBOUR = "It ran on no neighbour of the data. List values that a row may hold with --inputs."


def probe_protocol(
    bound: Bound[Any],
    given: Given,
    observers: Sequence[int | str] | None,
    asked: Claim,
    effort: Effort,
) -> Iterator[Ruling]:
    plan = bound.protocol.plan
    if observers or (plan.model == "two-party" and not plan.guarded):
        yield watch(bound, observers, given, asked, effort)
        return
    replays = _replays(bound, given, asked, effort.shared(seconds=16))
    small = replays[: 2 if replays[0].baseline.subject.size < _FEW_ROWS else 1]
    audited = next((r for r in replays if r.baseline.subject.refusal or r.witness), small[-1])
    claim = _claim(audited.baseline, asked)
    if plan.guarded and claim:
        yield Ruling(_audited(audited, claim), claim)
    yield Ruling(summary(replays), claim)
    effort = effort.shared(alpha=2)  # half for the mechanisms, and half for the whole
    yield from attack_claims(small, effort)
    yield from _attack_whole(replays, asked, effort)


def _claim(recording: Recording, asked: Claim) -> Budget | None:
    return asked.over(recording.subject.budget or spent_in(recording.transcript))


def _replays(bound: Bound[Any], given: Given, asked: Claim, effort: Effort) -> list[Counterfactual]:
    """On ever more rows, since some branches need many, up to the first that shows a fault."""
    plan, replays = bound.protocol.plan, list[Counterfactual]()
    has_tasks = "user" in plan.scripts
    for subject in subjects(bound, given, effort.seed):
        baseline = Recording(subject, effort.seed)
        changes = neighbours(subject, baseline.transcript, Coins(effort.seed).fork("neighbours"))
        most = _MOST_NEIGHBOURS_OF_MANY_ROWS if replays[1:] else _MOST_NEIGHBOURS
        replays.append(counterfactual(baseline, changes, _claim(baseline, asked), most, effort))
        if replays[-1].witness or replays[-1].doubt:
            return replays
        if has_tasks and (replays[1:] or subject.size >= _FEW_ROWS):
            break
    for subject, change in islice(cliffs([r.baseline for r in replays], effort), _MOST_CLIFFS):
        with suppress(Exception):  # the protocol may refuse such data
            baseline = Recording(subject, effort.seed)
            replay = counterfactual(baseline, [change], _claim(baseline, asked), 1, effort)
            if replay.witness:
                return [*replays, replay]
    return replays


def _audited(replay: Counterfactual, claim: Budget) -> Finding:
    subject, transcript = replay.baseline.subject, replay.baseline.transcript
    values = None
    if transcript.domain is None and transcript.header.users:
        held = [*subject.tables[0][:32], *(o.neighbour.new for o in replay.outcomes if o.neighbour)]
        distinct = list({repr(row): row for row in held}.values())[:64]
        values = subject.bound.rows(distinct, parsed=True)
    found = audit(transcript, subject.bound, claim=claim, domain=values)
    figures = {name: getattr(found, name) for name in ("realised", "joint", "compositional")}
    losses = ", ".join(f"{name} {loss:.4g}" for name, loss in figures.items() if loss is not None)
    tried = f"One run's losses: {losses}."
    if found.bound and found.bound[1]:  # with δ, those three may be far larger, or infinite
        tried = "One run's records add up to ε = {:.4g}, δ = {:.3g}.".format(*found.bound)
    verdict, witness = ("nothing found", None) if replay.doubt else (found.verdict, found.witness)
    if subject.refusal:
        tried += " The runtime refuses this protocol, so it ran with no budget."
        verdict, witness = (verdict, witness) if witness else ("suspect", subject.refusal)
    lower = float(found.losses.certain.max()) if verdict == "violation" and found.losses else None
    return Finding("exact audit", verdict, tried, witness, lower)


def _attack_whole(replays: list[Counterfactual], asked: Claim, effort: Effort) -> Iterator[Ruling]:
    is_faulty = bool(replays[-1].witness or replays[-1].doubt)
    replay = replays[-1] if is_faulty else next((r for r in replays if r.outcomes), replays[0])
    subject, claim = replay.baseline.subject, _claim(replay.baseline, asked)
    plan, changes = subject.bound.protocol.plan, replay.telling(3)
    if claim is None:
        if not plan.guarded or is_faulty:
            yield Ruling(Finding("claim", "suspect", "There is no ε to test.", _NO_CLAIM), None)
        return
    if not changes:
        yield Ruling(
            Finding("neighbours", "suspect", "Nothing was attacked.", _NO_NEIGHBOUR), claim
        )
        return
    is_plain = plan.guarded and not is_faulty
    if is_plain and not claim.delta and plan.model in LOCAL_MODELS:
        # Guessing users one by one cannot show that they share coins, as a claimed mechanism may.
        is_trusted = not any(p.mechanism.is_claim for p in replay.baseline.passages.values())
        effort = effort if is_trusted else effort.shared(alpha=2)
        users = effort.runs or _users_for_one_run(replay.baseline)
        if ruling := attack_one_run(subject, changes[0], asked, users, effort):
            yield ruling
            if is_trusted and ruling.finding.epsilon_lower is not None:
                return
    is_spent = subject.budget is None and asked.epsilon is None
    changes = changes[:1] if is_plain else changes
    yield Ruling(attack_runs(subject, changes, claim, effort, is_spent=is_spent), claim)


def _users_for_one_run(recording: Recording) -> int:
    subject, started = recording.subject, time.process_time()
    recording.replay(subject.tables)
    is_slow = time.process_time() - started > _SLOW_SECONDS
    has_tasks = "user" in subject.bound.protocol.plan.scripts
    return max(subject.size, _ONE_SLOW_RUN_USERS if is_slow or has_tasks else _ONE_RUN_USERS)
