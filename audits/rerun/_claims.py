"""Attacks single mechanisms, which run far faster than the protocol around them."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import attrs
import numpy as np

from ...actors import Passage
from ...mechanisms import (
    Array,
    BudgetError,
    Coins,
    DeclaredMechanism,
    Mechanism,
    ParameterError,
    Rows,
    epsilon_of_rho,
)
from ...transcripts import brief
from .._findings import Finding
from ..statistical import attack
from ._counterfactual import Counterfactual

_QUERIES = 10
_LONGEST = 24
_MOST_MECHANISMS = 3
_DELTA_FOR_RHO = 1e-4

Counts = tuple[Any, ...]


def _claim(mechanism: Mechanism) -> dict[str, Any]:
    cost = mechanism.cost(0.0)
    if cost.approximate:
        return {"epsilon": cost.approximate[0], "delta": cost.approximate[1]}
    if cost.epsilon < np.inf:
        return {"epsilon": cost.epsilon, "delta": 0.0}
    return {"epsilon": epsilon_of_rho(cost.rho, _DELTA_FOR_RHO), "delta": _DELTA_FOR_RHO}


def _named(mechanism: Mechanism, finding: Finding) -> Finding:
    return attrs.evolve(finding, audit=f"attack on {brief(mechanism)}")


def attack_mechanism(mechanism: Any, inputs: Sequence[Any] | None, **options: Any) -> Finding:
    """Test a randomizer on true answers, or a curator's mechanism on lists of counts."""
    if mechanism.__class__ is DeclaredMechanism:
        given: list[Counts] = [tuple(np.atleast_1d(x).tolist()) for x in inputs or ()]
        pairs = list(combinations(given, 2)) or _patterns(mechanism, None, _QUERIES, True)
        return _attack_counts(mechanism, pairs, options)
    inner = getattr(mechanism, "mechanism", mechanism)
    listed = getattr(inner, "categories", None) or getattr(inner, "inputs", None)
    answers = list(inputs or (listed.values if listed else (False, True)))
    answers = (
        answers if len(answers) <= 4 else [*answers[:2], answers[len(answers) // 2], answers[-1]]
    )
    if len(answers) < 2:
        raise ParameterError(f"inputs must list at least two values, not {answers!r}.")
    codes: Array = mechanism.encode(answers)
    return _attack_codes(mechanism, dict(zip(map(brief, answers), codes, strict=True)), options)


def _attack_codes(randomizer: Any, codes: dict[str, Array], options: dict[str, Any]) -> Finding:
    options_of = np.array(list(codes.values()))

    def sample(name: str, runs: int, seed: int) -> Array:
        coins, rows = Coins(seed), Rows(range(runs))
        sampler = randomizer.sampler(runs, coins.fork("instance"))
        reports = sampler(
            np.repeat(codes[name][None], runs, axis=0), rows, coins.for_rows(rows.numbers)
        )
        columns = np.asarray(reports.reshape(runs, -1)[:, :64], float)
        if options_of.ndim > 1 + randomizer.code_axes:
            return columns
        try:  # reports that carry a seed mean nothing without their likelihood
            logs: Array = np.nan_to_num(randomizer.log_likelihood(reports, options_of), neginf=-1e9)
        except NotImplementedError:
            return columns
        ratios = [
            logs[:, one] - logs[:, other] for one, other in combinations(range(len(codes)), 2)
        ]
        return np.column_stack([columns, np.transpose(ratios).round(9)])

    claim: dict[str, Any] = _claim(randomizer)
    if options_of.ndim > 1 + randomizer.code_axes and not randomizer.cost(0.0).once:
        claim = {name: value * options_of.shape[1] for name, value in claim.items()}
    return _named(randomizer, attack(sample, list(combinations(codes, 2)), **claim | options))


def _attack_counts(
    mechanism: Mechanism, pairs: list[tuple[Counts, Counts]], options: dict[str, Any]
) -> Finding:
    def sample(counts: Counts, runs: int, seed: int) -> list[list[Any]]:
        coins, outputs = Coins(seed), [list[Any]() for _ in range(runs)]
        given: list[Any] = [np.array(count) if np.ndim(count) else count for count in counts]
        for output in outputs:
            counter = mechanism.counter(coins)
            try:
                for count in given:
                    output.append(counter(count + 0, None, coins))  # a copy, for it to spoil
            except BudgetError:
                pass  # it has stopped
        return outputs

    return _named(mechanism, attack(sample, pairs, **_claim(mechanism) | options))


def _patterns(
    mechanism: DeclaredMechanism[Any], seen: int | None, length: int, may_fall: bool
) -> list[tuple[Counts, Counts]]:
    """Counts near where the mechanism may decide, against the same moved in telling ways."""
    named = {k: v for k, v in mechanism.parameters.items() if type(v) in (int, float)}
    step = int(named.pop("sensitivity", 1))
    bars = [round(v) for k, v in named.items() if k not in ("epsilon", "delta", "rho")]
    bars.sort(key=lambda bar: abs(bar - (seen or 0)))
    centres = dict.fromkeys(bars[:1] + ([seen] if seen is not None else bars[1:2]) or [step])
    half, rest = length // 2, length - 1
    moves = [[1] * length, [1] + [0] * rest, [0] * rest + [1], [1] * rest + [0]]
    if may_fall:
        moves += [[1] + [-1] * rest, [-1] + [1] * rest, [1] * rest + [-1], [-1] * length]
        moves += [[1] * half + [-1] * (length - half)]
    pairs: dict[tuple[Counts, Counts], None] = {}
    for centre in (max(step, centre) for centre in centres):
        for move in moves:
            pairs[(centre,) * length, tuple(centre + step * by for by in move)] = None
        if may_fall and half:
            low, high = (centre - step,) * half, (centre,) * half
            pairs[low + high, high + low] = None
    return [pair for pair in pairs if pair[0] != pair[1]]


def attack_claims(replays: Sequence[Counterfactual], **options: Any) -> Iterator[Finding]:
    """Attack each mechanism of a protocol whose cost is its author's word."""
    longest: dict[str, tuple[Counterfactual, list[Passage]]] = {}
    for replay in replays:
        instances: dict[object, list[Passage]] = {}
        for passage in replay.baseline.passages.values():
            if passage.mechanism.is_claim:
                name = passage.author, passage.instance, passage.holder, repr(passage.mechanism)
                instances.setdefault(name, []).append(passage)
        for passages in instances.values():
            mechanism = passages[0].mechanism
            name = getattr(mechanism, "name", None) or type(mechanism).__name__
            if name not in longest or len(passages) >= len(longest[name][1]):
                longest[name] = replay, passages
    chosen = list(longest.values())[:_MOST_MECHANISMS]
    if chosen:
        options |= {name: options[name] / len(chosen) for name in ("alpha", "seconds")}
    for replay, passages in chosen:
        finding = _attack_claim(replay, passages[-_LONGEST:], options)
        if finding is not None:
            yield finding


def _attack_claim(
    replay: Counterfactual, passages: list[Passage], options: dict[str, Any]
) -> Finding | None:
    mechanism: Any = passages[0].mechanism
    keys = [(passage.author, passage.number) for passage in passages]
    traces = [o.trace.passages for o in replay.outcomes if all(k in o.trace.passages for k in keys)]
    if passages[0].holder is None or not mechanism.on_totals:
        seen = [p.exact for p in passages] + [trace[keys[0]].exact for trace in traces]
        codes = {
            brief(code): code
            for exact in seen
            for code in exact[:256]
            if code.shape == seen[0].shape[1:]
        }
        names = sorted(codes)
        names = names if len(names) <= 4 else [*names[:2], names[len(names) // 2], names[-1]]
        picked = {f"the answer coded {name}": codes[name] for name in names}
        return _attack_codes(mechanism, picked, options) if len(picked) > 1 else None

    def counts(found: Sequence[Passage]) -> Counts:
        return tuple(
            p.exact if isinstance(p.exact, int) else tuple(p.exact.tolist()) for p in found
        )

    def distance(other: Counts) -> float:
        return sum(
            float(np.abs(np.subtract(a, b)).sum()) for a, b in zip(recorded, other, strict=True)
        )

    recorded = counts(passages)
    others = {counts([trace[key] for key in keys]): None for trace in traces}
    alike = [
        o for o in others if o != recorded and [*map(np.shape, o)] == [*map(np.shape, recorded)]
    ]
    pairs = [(recorded, other) for other in sorted(alike, key=distance)[-3:]]
    if (
        all(isinstance(count, int) for count in recorded)
        and mechanism.__class__ is DeclaredMechanism
    ):
        may_fall = replay.baseline.transcript.header.neighbours == "replace"
        pairs += _patterns(mechanism, recorded[-1], min(_QUERIES, len(recorded)), may_fall)
    return _attack_counts(mechanism, pairs, options) if pairs else None
