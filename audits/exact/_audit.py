"""The audit's verdict. It recomputes every figure from the records, and trusts no stored total."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from ...actors import Bound, Protocol
from ...mechanisms import Array, AtMost, Budget, Categories, Ledger, Refusal, Rows, whole
from ...transcripts import LOCAL_MODELS, Transcript, name_of
from .._findings import Verdict
from ._evidence import is_readable
from ._losses import Losses, losses, weigh
from ._people import Person, stories
from ._turns import Code, Turn, code_of, read_turns
from ._universe import Universe, Unlistable

_WORST = 3
_NO_LIKELIHOOD = "Some of their answers have no known likelihood."


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Audit:
    """What one transcript shows. One transcript can refute a claim, but covers only the path taken.

    Attributes:
        realised: The most that anyone's answers moved the odds between two values of their datum.
        joint: The most that any answers to one person's questions could have moved them.
        compositional: The greatest sum of one person's questions' ε.
        is_exact: If false, `realised` and `joint` are upper bounds, where they are not `None`.
        bound: The least (ε, δ) within which the records keep everybody: the joint loss, or what
            the ledger charges when it is run again.
        claim: What the run is judged against: its budget, or else the ε that it reports.
        witness: What is wrong, unless nothing was found.
        is_certified: Nothing was found, and nothing voids or qualifies the claim.
        losses: The three figures for each user.
    """

    protocol: str
    model: str
    verdict: Verdict
    realised: float | None
    joint: float | None
    compositional: float | None
    is_exact: bool
    bound: tuple[float, float] | None
    claim: Budget | None
    witness: str | None
    is_certified: bool
    qualifications: list[str]
    limits: list[str]
    worst_users: list[int]
    losses: Losses | None
    _turns: Sequence[Turn] = attrs.field(alias="turns")
    _universe: Universe | None = attrs.field(alias="universe")

    def person(self, row: int) -> Person:
        return self.people([row])[0]

    def people(self, rows: Iterable[int]) -> list[Person]:
        """The stories of some users, in one pass over the transcript."""
        found, last = self.losses, None if self.losses is None else len(self.losses.joint) - 1
        wanted = [whole("A user's row", row, least=0, most=last) for row in rows]
        if found is None or not wanted:
            return [_nobody(row) for row in wanted]
        people = np.unique(wanted)
        told = dict(zip(people.tolist(), stories(self._turns, people, self._universe), strict=True))
        why_not = self.limits[0] if self._universe is None else _NO_LIKELIHOOD
        return [
            Person(
                row,
                None if self.realised is None else float(found.realised[row]),
                None if self.joint is None else float(found.joint[row]),
                float(found.compositional[row]),
                *told[row],
                None if told[row][1] else why_not,
            )
            for row in wanted
        ]

    @property
    def conclusion(self) -> str:
        if self.witness:
            return self.witness
        if self.bound is None:
            return "This run claims no ε, so there is none to certify."
        epsilon, delta = self.bound
        within = f"ε = {epsilon:.6g}" + (f", δ = {delta:.3g}" if delta else "")
        if self.is_certified:
            return f"Certified: in this run nobody lost more than {within}."
        return f"The records add up to {within} at most, subject to the following."

    def __str__(self) -> str:
        about = "" if self.is_exact else "at most "
        figures = [
            ("realised", about, self.realised, "the most that anyone's answers moved the odds"),
            ("joint", about, self.joint, "the most that any answers to their questions could have"),
            ("compositional", "", self.compositional, "the sum of their questions' ε"),
        ]
        lines = [f"Audit of {self.protocol}, which fits the {self.model} model: {self.verdict}."]
        for name, bound, figure, meaning in figures:
            if figure is not None:
                lines.append(f"  {name:<14}{f'{bound}{figure:.6g}':<18}{meaning}")
        if self.joint and self.compositional and 1.001 < self.compositional / self.joint < math.inf:
            times = self.compositional / self.joint
            lines.append(f"  The questions add up to {times:,.4g} times their joint loss.")
        return "\n".join([*lines, self.conclusion, *self.qualifications, *self.limits])


def _nobody(row: int) -> Person:
    return Person(
        row, None, None, math.nan, [], None, None, "The runtime did not guard their answers."
    )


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
    charged, overspent = _recharged(transcript, turns, wanted)
    if overspent:
        unlimited, impure = _recharged(transcript, turns, None)
        charged = (math.inf, 0.0) if impure else unlimited
    faults += _misstated(
        transcript, turns, charged if claim is None and charged[0] < math.inf else None
    )
    bound = charged
    if found and found.joint.max() < charged[0]:
        bound = float(found.joint.max()), 0.0
        overspent = overspent if wanted and _above(bound[0], wanted.epsilon) else None
    verdict, witness = _judge(found, wanted, faults, overspent, mismatch)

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


def _recharged(
    transcript: Transcript, turns: list[Turn], budget: Budget | None
) -> tuple[tuple[float, float], str | None]:
    """What a fresh ledger charges, and the first charge that `budget` cannot bear."""
    header = transcript.header
    holders = list(header.sizes)
    ledger = Ledger(header.users or len(holders) or 1, budget)
    for turn in turns:
        who = turn.who
        if isinstance(who, str) and who not in holders:
            return ledger.most_spent(), f"{who} holds no data, yet answers in round {turn.round}."
        rows = Rows([holders.index(who)]) if isinstance(who, str) else who
        try:
            ledger.charge(rows, turn.cost, turn.answers, turn.instance)
        except Refusal as refusal:
            name = who if isinstance(who, str) else name_of(refusal.row)
            reason = str(refusal).partition(". ")[0]
            return ledger.most_spent(), f"In round {turn.round}, {name} {reason}."
    return ledger.most_spent(), None


def _above(loss: Any, claim: float) -> Any:
    return loss > claim * (1 + 1e-9) + 1e-12


def _misstated(
    transcript: Transcript, turns: list[Turn], charged: tuple[float, float] | None
) -> list[str]:
    declared, fitting, faults = transcript.header.model, transcript.model, list[str]()
    if declared in LOCAL_MODELS and LOCAL_MODELS.index(fitting) > LOCAL_MODELS.index(declared):
        faults.append(f"The run declares the {declared} model, but needs the {fitting} one.")
    if charged and transcript.epsilon is not None and _above(charged[0], transcript.epsilon):
        faults.append(
            f"The file reports ε = {transcript.epsilon:.6g}, but its {len(turns):,} questions "
            f"cost {charged[0]:.6g}."
        )
    return faults


def _judge(
    found: Losses | None,
    claim: Budget | None,
    faults: list[str],
    overspent: str | None,
    mismatch: str | None,
) -> tuple[Verdict, str | None]:
    # With δ > 0 a correct run may pass ε in all three figures, so only the ledger can judge it.
    if found and claim and not claim.delta and _above(found.certain.max(), claim.epsilon):
        row = int(found.certain.argmax())
        return "violation", (
            f"The answers of user {row} favour one value of their datum over another by "
            f"e^{found.certain[row]:.6g}, but the claim is {claim}."
        )
    if faults:
        return "violation", " ".join(faults)
    if overspent:
        return "suspect", overspent
    return ("suspect", mismatch) if mismatch else ("nothing found", None)


def _worst(found: Losses, has_figures: bool) -> list[int]:
    figure: Array = (found.realised if has_figures else found.compositional).copy()
    worst: list[int] = []
    for _ in range(min(_WORST, len(figure))):
        worst.append(int(figure.argmax()))
        figure[worst[-1]] = -1
    return worst
