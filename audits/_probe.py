"""Picks the audits that apply to a function, a mechanism or a protocol, and runs them."""

import inspect
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypedDict, Unpack, cast

import attrs

from ..actors import Bound, Options, Protocol
from ..mechanisms import Budget, Mechanism, ParameterError, positive, probability, whole
from ..transcripts import LOCAL_MODELS
from ._findings import VERDICTS, Finding, Progress, Verdict
from .exact import audit
from .rerun import (
    Counterfactual,
    attack_claims,
    attack_mechanism,
    attack_one_run,
    attack_runs,
    counterfactual,
    subjects,
)
from .statistical import attack_function, view_test

_ONE_RUN_USERS = 20_000
_NO_CLAIM = "The protocol claims no ε. To test one, give it with --epsilon."


class ProbeOptions(TypedDict, total=False):
    """The keywords of `probe` and `assert_private`.

    Attributes:
        epsilon: The claim. A protocol or mechanism makes its own.
        delta: The claim's δ.
        inputs: For a function, inputs of which any two are neighbours. For a protocol or a
            randomizer, values that one person may hold; for a `@mechanism`, lists of counts.
        data: Rows for a protocol, in place of its own sample data. The findings may quote them.
        run_options: Keywords for the protocol's `.run`, such as `counts` or `missing`.
        observers: A coalition, whose joint view is tested.
        runs: Runs for each input. Without it, an attack stops at a violation or when time is up.
        seconds: About how long each attack may take when `runs` is not given.
        alpha: The most that a correct target is accused, over all the audits together.
        seed: Repeats a probe, as far as the target draws from the coins that it is given.
        features: `features(output, x, x_other)` gives numbers that help to tell a function's
            inputs apart.
        workers: How many cores to use; by default, all.
        progress: Is told how far each audit has come.
    """

    epsilon: float | None
    delta: float | None
    inputs: Sequence[Any] | None
    data: Any
    run_options: Options
    observers: Sequence[int | str] | None
    runs: int | None
    seconds: float
    alpha: float
    seed: int | None
    features: Callable[..., Any] | None
    workers: int | None
    progress: Progress | None


@attrs.frozen(eq=False)
class Probe:
    """What the audits found. "nothing found" is no proof of privacy."""

    findings: list[Finding]
    claim: Budget | None
    seed: int

    @property
    def _gravest(self) -> Finding:
        return min(self.findings, key=lambda finding: VERDICTS.index(finding.verdict))

    @property
    def verdict(self) -> Verdict:
        return self._gravest.verdict

    @property
    def witness(self) -> str | None:
        return self._gravest.witness

    @property
    def epsilon_lower(self) -> float:
        """The best lower confidence bound on the true ε; 0 if no audit gave one."""
        return max(finding.epsilon_lower or 0.0 for finding in self.findings)

    def __str__(self) -> str:
        lines: list[str] = []
        for finding in self.findings:
            bound = f" (ε ≥ {finding.epsilon_lower:.4g})" if finding.epsilon_lower else ""
            lines += [f"{finding.audit}: {finding.verdict}{bound}", f"  {finding.tried}"]
            lines += [f"  {finding.witness}"] if finding.witness else []
        claim = f" against the claim of {self.claim}" if self.claim else ""
        caution = " That is no proof of privacy." if self.verdict == "nothing found" else ""
        return "\n".join([*lines, f"Verdict{claim}: {self.verdict}.{caution}"])


def probe(target: Any, **options: Unpack[ProbeOptions]) -> Probe:
    """Try to refute a privacy claim by running code. `ProbeOptions` lists the keywords.

    `target` is a protocol, a mechanism, or a function: `f(x)`, which gives one output, or
    `f(x, n, rng)`, which gives n. It stops at the first violation.
    """
    for unknown in options.keys() - ProbeOptions.__annotations__.keys():
        raise ParameterError(f"probe has no option {unknown!r}.")
    seed, runs = options.get("seed"), options.get("runs")
    seed = secrets.randbelow(10**9) if seed is None else whole("seed", seed, least=0)
    epsilon, delta, inputs = options.get("epsilon"), options.get("delta"), options.get("inputs")
    claim = None if epsilon is None else Budget(epsilon, delta or 0.0)
    settings: dict[str, Any] = {
        "runs": runs and whole("runs", runs),
        "seconds": positive("seconds", options.get("seconds", 20.0)),
        "alpha": positive("alpha", probability("alpha", options.get("alpha", 0.05))),
        "seed": seed,
        "workers": options.get("workers"),
        "progress": options.get("progress"),
    }
    if isinstance(target, Protocol) or getattr(target, "makes_mechanism", False):
        target, claim = _with_claim(target, claim)
    if isinstance(target, Bound):
        claims = [claim]
        findings = _until_violation(
            _probe_protocol(cast(Bound[Any], target), claims, options, settings)
        )
        return Probe(findings, claims[0], seed)
    stated: dict[str, Any] = {"epsilon": claim.epsilon, "delta": claim.delta} if claim else {}
    if isinstance(target, Mechanism):
        return Probe([attack_mechanism(target, inputs, **stated | settings)], claim, seed)
    if not callable(target):
        raise ParameterError(
            f"A probe needs a function, a mechanism or a protocol, not {target!r}."
        )
    if claim is None or inputs is None:
        raise ParameterError(
            "To probe a function, give its claim (--epsilon) and a list of inputs of which any two "
            "are neighbours (--inputs '[0, 1]')."
        )
    found = attack_function(target, inputs, features=options.get("features"), **stated | settings)
    return Probe([found], claim, seed)


def assert_private(target: Any, **options: Unpack[ProbeOptions]) -> Probe:
    """Fail a test if `probe` finds a violation or a suspect. Passing is no proof of privacy.

    For a steady test suite it defaults to seed 0, a false-alarm rate of 10⁻⁶, and 5 seconds for
    each attack.
    """
    __tracebackhide__ = True
    defaults: ProbeOptions = {"seed": 0, "alpha": 1e-6, "seconds": 5.0}
    found = probe(target, **defaults | options)
    if found.verdict != "nothing found":
        raise AssertionError(f"{found}\nTo reproduce it, probe with seed={found.seed}.")
    return found


def _with_claim(maker: Any, claim: Budget | None) -> tuple[Any, Budget | None]:
    """Bind a protocol's or mechanism's own `epsilon` and `delta`, which then make the claim."""
    names = maker.plan.parameters if hasattr(maker, "plan") else inspect.signature(maker).parameters
    if claim is None or "epsilon" not in names:
        return maker(), claim
    delta = {"delta": claim.delta} if claim.delta and "delta" in names else {}
    return maker(epsilon=claim.epsilon, **delta), None if hasattr(maker, "plan") else claim


def _until_violation(findings: Iterator[Finding]) -> list[Finding]:
    found: list[Finding] = []
    for finding in findings:
        found.append(finding)
        if finding.verdict == "violation":
            break
    return found


def _probe_protocol(
    bound: Bound[Any], claims: list[Budget | None], options: ProbeOptions, settings: dict[str, Any]
) -> Iterator[Finding]:
    plan, seed, observers = bound.protocol.plan, settings["seed"], options.get("observers")
    claim = claims[0] = claims[0] or bound.budget
    if observers or (plan.model == "two-party" and not plan.guarded):
        yield view_test(bound, observers=observers, **settings)
        return
    settings = settings | {"alpha": settings["alpha"] / 2}  # for the mechanisms, and for the whole
    found = subjects(
        bound, options.get("data"), options.get("inputs"), options.get("run_options", {}), seed
    )
    started = time.process_time()
    spent = found[-1].run(found[-1].tables, seed=seed)
    is_quick = time.process_time() - started < 0.05
    claim = claims[0] = claim or (
        Budget(spent.epsilon, spent.delta or 0.0) if spent.epsilon else None
    )
    replays = [
        counterfactual(s, claim, seed, settings["seconds"] / 8, settings["progress"]) for s in found
    ]
    replay = next((r for r in replays if r.finding.witness), replays[-1])
    if plan.guarded and claim:
        yield _audited(replays[-1], claim)
    yield replay.finding
    yield from attack_claims(replays, **settings)
    if claim is None:
        if not plan.guarded:
            yield Finding("claim", "suspect", "There is no ε to test.", _NO_CLAIM)
        return
    replay = next((r for r in replays if r.finding.witness), replays[0])
    is_plain = plan.guarded and replay.is_conclusive and not replay.finding.witness
    changes = replay.telling(1 if is_plain else 3)
    if changes and is_plain and not claim.delta and plan.model in LOCAL_MODELS:
        has_tasks = "user" in plan.scripts or not is_quick
        users = settings["runs"] or (
            max(500, len(found[-1].tables[0])) if has_tasks else _ONE_RUN_USERS
        )
        if finding := attack_one_run(replay, changes[0], claim, users, settings["alpha"], seed):
            yield finding
            return
    if changes:
        yield attack_runs(replay, changes, claim, **settings)


def _audited(replay: Counterfactual, claim: Budget) -> Finding:
    subject, transcript = replay.subject, replay.baseline.transcript
    values = None
    if transcript.domain is None and transcript.header.users:
        held = [*subject.tables[0][:32], *(o.neighbour.new for o in replay.outcomes if o.neighbour)]
        values = subject.bound.rows(
            list({repr(row): row for row in held}.values())[:64], parsed=True
        )
    found = audit(transcript, subject.bound, claim=claim, domain=values)
    figures = {
        "realised": found.realised,
        "joint": found.joint,
        "compositional": found.compositional,
    }
    tried = ", ".join(
        f"{name} {figure:.4g}" for name, figure in figures.items() if figure is not None
    )
    tried = f"One run's losses: {tried}."
    verdict, witness = found.verdict, found.witness
    if not replay.is_conclusive:
        verdict, witness = "nothing found", None
    if subject.refusal:
        tried += " The runtime refuses this protocol, so it ran with no budget."
        verdict, witness = (verdict, witness) if witness else ("suspect", subject.refusal)
    is_proven = verdict == "violation" and found.losses is not None
    lower = float(found.losses.certain.max()) if is_proven and found.losses else None
    return Finding("exact audit", verdict, tried, witness, lower)
