"""The audit's verdict. It recomputes every figure from the records, and trusts no stored total."""

import math
from collections.abc import Iterable
from typing import Any

from ...actors import Bound, Protocol
from ...mechanisms import Array, AtMost, Budget, Categories, Rows
from ...transcripts import Transcript
from ._evidence import is_readable
from ._judging import is_above, judge, misstated, recharged
from ._losses import Losses, losses, weigh
from ._report import Audit
from ._turns import Code, Turn, code_of, read_turns
from ._universe import Universe, Unlistable

_WORST = 3


def audit(
    transcript: Transcript,
    protocol: Protocol[Any] | Bound[Any] | None = None,
    *,
    claim: Budget | float | None = None,
    domain: Iterable[Any] | None = None,
) -> Audit:
    """Work out what each person lost, from the transcript alone.

    Args:
        protocol: Supplies the questions' code. Without it, or without a domain, there is only the
            compositional figure, and what mechanisms such as `AtMost` bound by construction.
        claim: What to judge the run against, in place of its own budget.
        domain: The values that a datum may take, if the protocol declares none.
    """
    header = transcript.header
    listed = _listing(transcript, domain) if header.users else None
    universe = listed if isinstance(listed, Universe) else None
    code, mismatch = (Code(), None) if protocol is None else code_of(transcript, protocol, universe)
    wanted = claim if claim is None or isinstance(claim, Budget) else Budget(claim)
    turns, faults = read_turns(transcript, code, wanted)
    local = [turn for turn in turns if isinstance(turn.who, Rows)]
    limits: list[str] = []
    found = None
    if listed is not None:
        universe, found = _read(transcript, local, listed, bool(code) or not local, limits)
    elif turns:
        limits.append("A curator's or party's table has only the sum of its mechanisms' costs.")

    stated = Budget(transcript.epsilon, transcript.delta or 0.0) if transcript.epsilon else None
    wanted = wanted or transcript.budget or stated
    charged, overspent = recharged(transcript, turns, wanted)
    if overspent:
        unlimited, impure = recharged(transcript, turns, None)
        charged = (math.inf, 0.0) if impure else unlimited
    faults += misstated(
        transcript, turns, charged if claim is None and charged[0] < math.inf else None
    )
    bound = charged
    if found and found.joint.max() < charged[0]:
        bound = float(found.joint.max()), 0.0
        overspent = overspent if wanted and is_above(bound[0], wanted.epsilon) else None
    verdict, witness = judge(found, wanted, faults, overspent, mismatch)

    is_known = header.guarded and not transcript.cut
    has_figures = is_known and found is not None and _has_structure(local, universe)
    compositional = _table_sum(turns) if found is None else float(found.compositional.max())
    qualifications = [*transcript.caveats]
    if universe is not None and not header.built_in:
        limits.append(
            "This takes the script's questions to be those that ran: only names are recorded."
        )
    if any(turn.query.vectorized for turn in turns):
        limits.append(
            "Vectorized questions are trusted not to mix rows; `deniable probe` tests that."
        )
    return Audit(
        protocol=header.protocol,
        model=transcript.model,
        verdict=verdict,
        realised=float(found.realised.max()) if found and has_figures else None,
        joint=float(found.joint.max()) if found and has_figures else None,
        compositional=compositional if header.guarded else None,
        is_exact=found is not None and found.is_exact,
        bound=bound if is_known else None,
        claim=wanted,
        witness=witness,
        is_certified=not witness and is_known and len(qualifications) == len(header.notes),
        qualifications=qualifications,
        limits=limits if header.guarded else [],
        worst_users=_worst(found, has_figures) if found and header.guarded and local else [],
        losses=found if header.guarded else None,
        turns=local,
        universe=universe,
    )


def leanings(transcript: Transcript, protocol: Bound[Any], one: Any, other: Any) -> Array | None:
    """For each user, ln of how much likelier their answers are under `one` than under `other`."""
    universe, users = Universe([one, other]), transcript.header.users
    turns = read_turns(transcript, code_of(transcript, protocol, universe)[0])[0]
    read = [turn for turn in turns if isinstance(turn.who, Rows) and is_readable(turn)]
    try:
        return weigh(read, users, universe, lambda total: total[0] - total[1]) if read else None
    except Unlistable:
        return None


def _listing(transcript: Transcript, domain: Any) -> Universe | Unlistable:
    if domain is not None:
        return Universe(domain.values if isinstance(domain, Categories) else list(domain))
    try:
        return Universe.of(transcript.domain, transcript.header.columns)
    except Unlistable as why:
        return why


def _read(
    transcript: Transcript,
    turns: list[Turn],
    universe: Universe | Unlistable,
    has_code: bool,
    limits: list[str],
) -> tuple[Universe | None, Losses]:
    header = transcript.header
    try:
        if isinstance(universe, Unlistable):
            raise universe
        if not has_code:
            raise Unlistable("the questions' code is not at hand (name it with --script)")
        found = losses(turns, header.users, universe)
    except Unlistable as why:
        what = (
            "Realised and joint loss are only bounded"
            if _has_structure(turns, None)
            else "There is only the compositional figure"
        )
        limits.append(f"{what}, since {why}.")
        return None, losses(turns, header.users, None)
    if universe.is_sampled and not found.is_exact:
        limits.append("Bounds hold endless values, so realised and joint loss are only bounded.")
    if any(turn.has_own_memory and is_readable(turn) for turn in turns):
        limits.append(
            "Joint loss counts a memo once, as if published. It serves one value for good."
        )
    if any(turn.is_hidden for turn in turns):
        limits.append(
            "Answers that went to a functionality count as if they had been seen, at their worst."
        )
    for turn in [turn for turn in turns if not is_readable(turn)][:1]:
        limits.append(
            f"Answers to {turn.inquiry} have no known likelihood, and count at their full cost."
        )
    return universe, found


def _has_structure(turns: list[Turn], universe: Universe | None) -> bool:
    """True if more can be said than what the questions add up to."""
    return universe is not None or any(
        turn.has_own_memory or isinstance(turn.mechanism, AtMost) for turn in turns
    )


def _table_sum(turns: list[Turn]) -> float:
    sums: dict[str, float] = {}
    counted: set[object] = set()
    for turn in turns:
        assert isinstance(turn.who, str)
        if not (turn.has_own_memory and (turn.who, turn.instance) in counted):
            price = turn.cost.epsilon if turn.has_own_memory else turn.each_epsilon * turn.answers
            sums[turn.who] = sums.get(turn.who, 0.0) + price
        counted.add((turn.who, turn.instance))
    return max(sums.values(), default=0.0)


def _worst(found: Losses, has_figures: bool) -> list[int]:
    figure: Array = (found.realised if has_figures else found.compositional).copy()
    worst: list[int] = []
    for _ in range(min(_WORST, len(figure))):
        worst.append(int(figure.argmax()))
        figure[worst[-1]] = -1
    return worst
