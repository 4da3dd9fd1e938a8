"""The view test: does what a party or a coalition sees tell it more than the protocol admits?"""

from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from ...actors import Bound, Run
from ...mechanisms import Budget, ParameterError, whole
from ...transcripts.records import Address
from .._findings import Finding, Progress
from ._attack import LEAST_RUNS, attack, brief
from ._bounds import check_alpha
from ._equality import Comparison, Theatre
from ._observing import Views
from ._sampler import Clock, Sampler
from ._scenes import Link, any_links, coalitions, given_links, neighbour_links, stages, trial_run
from ._workers import Workers

AUDIT = "view test"


def view_test(
    bound: Bound[Any],
    *,
    pairs: Iterable[Sequence[Any]] | None = None,
    observers: Iterable[Address] | None = None,
    runs: int | None = None,
    alpha: float = 0.05,
    seed: int | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    seconds: float | None = None,
) -> Finding:
    """Try to refute a protocol's claim about what semi-honest observers learn of others' data.

    A protocol with a budget claims that ε for the view, when one of the others' rows changes. Any
    other claims that the view tells nothing beyond the output and its `leaks=` hook.

    Args:
        bound: A protocol with its parameters.
        pairs: Pairs of data as `.run` takes it, in which an observer's own part stays the same.
            By default, short inputs from the protocol's domain or sample data, or else of 0 and 1.
        observers: One coalition: roles by name, and users by row. By default each party in turn,
            or the analyst.
        runs: So many runs of each input. This and the other options are as in `attack`.
        seconds: Also limits, even with `runs`, how many different inputs a slow protocol gets.
    """
    if bound.__class__ is not Bound:
        raise ParameterError(f"Call the protocol with its parameters first: got {brief(bound)}.")
    alpha, clock, groups = check_alpha(alpha), Clock(seconds), coalitions(bound, observers)
    runs = None if runs is None else whole("runs", runs, LEAST_RUNS)
    links: list[Link] = []
    if pairs is None:
        found = list(stages(bound, groups, clock))
        claim = _claim(found[0][1]) if found else None
        for stage, trial in found:
            if claim:
                links += neighbour_links(bound, stage, trial, clock)
            else:
                links += any_links(bound, stage, clock)
    else:
        links = given_links(bound, groups, pairs)
        claim = _claim(trial_run(bound, links[0].one))
    if not links:
        why = "The short inputs that run all differ in what the protocol declares that it leaks"
        if clock.seconds_left(is_thin=True) <= 0:
            why = "The time ran out in the search for inputs"
        return Finding(AUDIT, "nothing found", f"{why}, so no views were compared.")
    watchers = " and of ".join(dict.fromkeys(link.one.watchers for link in links))
    if claim:
        finding = attack(
            Views(bound, is_common=False),
            [(link.one, link.other) for link in links],
            epsilon=claim.epsilon,
            delta=claim.delta,
            runs=runs,
            alpha=alpha,
            seed=seed,
            workers=workers,
            progress=progress and (lambda _, done, most: progress(AUDIT, done, most)),
            seconds=clock.rest,
        )
        tried = f"The view of {watchers}, against {claim}. {finding.tried}"
        return attrs.evolve(finding, audit=AUDIT, tried=tried)
    scenes = list(dict.fromkeys(scene for link in links for scene in (link.one, link.other)))
    theatre = Theatre(Views(bound, is_common=True), scenes)
    with Workers(theatre, workers) as pool:
        comparison = Comparison(theatre, links, Sampler(pool, seed, progress, AUDIT))
        outcome = comparison.run(runs, alpha, clock)
    left_out = ""
    if comparison.admitted < len(scenes):
        left_out = f" There was time for only {comparison.admitted} of {len(scenes)} inputs."
    if not comparison.compared:
        why = "No two of the short inputs gave the same output, so no views could be compared"
        return Finding(AUDIT, "nothing found", f"{why}. Pass pairs of inputs that can.{left_out}")
    tried = (
        f"The view of {watchers}, given the output, on {comparison.compared:,} "
        f"pair{'s' * (comparison.compared > 1)} of inputs, with {comparison.size:,} runs of each "
        f"input for the most promising{', too few to show a leak' * (comparison.size < 32)}."
        f"{left_out}"
    )
    if outcome is None:
        return Finding(AUDIT, "nothing found", tried)
    one, other = outcome.scenes
    witness = (
        f"The view of {one.watchers} shows more than the output does. In {outcome.pairs:,} fresh "
        "pairs of runs with equal outputs"
        f"{' and equal public coins' * (one.public_seed is not None)}, the event [{outcome.event}] "
        f"happened {outcome.hits[0]:,} times on the inputs {one.inputs}, and {outcome.hits[1]:,} "
        f"on {other.inputs}: an advantage of about "
        f"{(outcome.hits[0] - outcome.hits[1]) / outcome.pairs:.2g} "
        f"(p {f'= {outcome.p_value:.1g}' if outcome.p_value else '< 1e-300'})."
    )
    return Finding(AUDIT, "violation", tried, witness)


def _claim(run: Run[Any]) -> Budget | None:
    """A guarded protocol without a budget is held to what it spent."""
    spent = Budget(run.epsilon, run.delta or 0.0) if run.epsilon else None
    return run.transcript.budget or spent
