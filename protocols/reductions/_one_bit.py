"""One bit from each user (Bassily and Smith, "Local, Private, Efficient Protocols for Succinct
Histograms", STOC 2015).

The analyst draws in public a report y that a fixed reference answer might have given, and the user
only accepts or rejects it. Acceptance is equally likely for every datum, and an accepted y has the
law of the user's own report.
"""

import math
from functools import lru_cache
from typing import Any, Literal, cast

import numpy as np

from ...actors import Analyst, ModelError, Question, question
from ...mechanisms import (
    Answers,
    Array,
    Categories,
    ParameterError,
    Rows,
    TableRandomizer,
    positive,
)
from ._chances import ABSTAINS, Chances, as_randomizer, chances_of, draw, groups_of, widest_odds
from ._fresh import FreshUsers, arrived
from ._stand_in import Ask, StandIn

Acceptance = Literal["safe", "half"]
_BITS = Categories((False, True))


def _check(acceptance: Acceptance, odds: float) -> None:
    if acceptance not in ("safe", "half"):
        raise ParameterError(f"acceptance must be 'safe' or 'half', not {acceptance!r}.")
    if acceptance == "half" and odds >= 2:
        raise ParameterError(
            f"Accepting half of the reports needs a randomizer with ε below ln 2 = 0.693, not "
            f"{math.log(odds):.6g}. Lower it, or use acceptance='safe'."
        )


def one_bit_epsilon(epsilon: float, acceptance: Acceptance = "safe") -> float:
    """The most that a user loses when an ε-private randomizer is cut to one bit."""
    _check(acceptance, math.exp(min(positive("epsilon", epsilon), 700)))
    return epsilon if acceptance == "safe" else -math.log1p(-math.expm1(epsilon))


@lru_cache(4096)
def _verdict(chances: Chances, report: int, odds: float, acceptance: Acceptance) -> TableRandomizer:
    """Says yes with chance A · R(x)(y) / R(x₀)(y), where A is 1 / (1 + e^ε) or 1/2."""
    own, reference = chances.table[:, report], chances.table.item(0, report)
    if acceptance == "safe":  # in this order, rounding never makes a no too rare
        against = reference + np.maximum(odds * reference - own, 0)
    else:
        against = 2 * reference - own
    table = np.column_stack([against, own])
    return as_randomizer("accept", {"report": report}, chances.inputs, _BITS, table)


def _with_abstentions(inner: Question[...]) -> Question[...]:
    def answer(datum: Any, **parameters: Any) -> Any:
        said = inner(**parameters).answer(datum)
        return ABSTAINS if said is None else said

    answer.__name__ = inner.name
    return question(answer)(**inner.parameters)


class _OneBit(StandIn):
    def __init__(self, analyst: Analyst, users: int | None, acceptance: Acceptance) -> None:
        _check(acceptance, 1.0)
        seen = analyst.users if users is None else self.virtual(users, analyst.coins)
        super().__init__(analyst, seen, int(np.max(seen, initial=0)) + 1)
        self._acceptance: Acceptance = acceptance
        self._fresh = None if users is None else FreshUsers(analyst)
        if users is None:
            self.network = analyst.network

    async def _simulate(self, asks: list[Ask], timeout: float | None) -> list[Answers[Any]]:
        self._only_once(asks, "here each user sends one bit")
        laws = [chances_of(ask.mechanism) for ask in asks]
        codes = [np.full(len(ask.users), -1, np.int32) for ask in asks]
        await self._offer(asks, laws, codes, timeout)
        while self._fresh and any((found < 0).any() for found in codes):
            await self._offer(asks, laws, codes, timeout)
        kept = [np.flatnonzero(found >= 0) for found in codes]
        return [
            Answers(ask.mechanism, law.reports[found[places]], ask.users[places])
            for ask, law, found, places in zip(asks, laws, codes, kept, strict=True)
        ]

    async def _offer(
        self, asks: list[Ask], laws: list[Chances], codes: list[Array], timeout: float | None
    ) -> None:
        """One round: offer a public report for each that is missing, and note those accepted."""
        real: list[tuple[Rows, Question[...], TableRandomizer]] = []
        offers: list[tuple[Array, Array, int]] = []
        for ask, law, found in zip(asks, laws, codes, strict=True):
            odds = widest_odds(law.table)
            _check(self._acceptance, odds)
            missing = np.flatnonzero(found < 0)
            for report, part in groups_of(draw(law.table[0], len(missing), self.coins)):
                places = missing[part]
                users = self._fresh.take(len(places)) if self._fresh else ask.users[places]
                asked = ask.question_for(places)
                asked = _with_abstentions(asked) if law.may_abstain else asked
                real.append((users, asked, _verdict(law, report, odds, self._acceptance)))
                offers.append((found, places, report))
        verdicts = await self._actor.ask_all(real, timeout=timeout)
        for (users, asked, _), (found, places, report), said in zip(
            real, offers, verdicts, strict=True
        ):
            if said.reports.ndim > 1:
                raise ModelError(
                    f"{asked.name} has a vector of answers, but one bit stands for one."
                )
            found[places[arrived(users, said)][said.values]] = report


def one_bit(
    analyst: Analyst, *, users: int | None = None, acceptance: Acceptance = "safe"
) -> Analyst:
    """An analyst through whom a sequential protocol gets its answers at one bit from each user.

    The protocol may use `RandomizedResponse` and any `@randomizer`. The runtime charges each bit
    what it truly costs, which `one_bit_epsilon` gives.

    Args:
        users: With a number, the protocol sees so many virtual users, and each rejection is
            retried with a fresh real one: for data drawn independently, the protocol's answers
            keep their law exactly. Without, it sees the real users, and those who reject are
            missing from its answers, as dropouts are; that keeps the number of rounds.
        acceptance: "safe" accepts 1 report in 1 + e^ε, and costs ε. "half" accepts 1 in 2, needs
            ε < ln 2, and costs -ln(2 - e^ε), because a rejection leaks too.
    """
    return cast(Analyst, _OneBit(analyst, users, acceptance))
