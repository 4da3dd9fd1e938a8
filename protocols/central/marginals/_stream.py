"""The built-in analyst of the online methods: it asks every disjunction, in a random order."""

from collections import Counter

import numpy as np

from ....mechanisms import Array, Coins
from ._ctuw import MonomialWeights
from ._queries import Cell
from ._session import Answer, LearningSession, Session
from ._subsets import disjunctions_of_moments, moments_of_disjunctions, sets_of


async def ask_everything(session: Session, coins: Coins) -> tuple[Array, dict[str, int]]:
    """The parities' means that the answers lead to, and how many answers had each status."""
    d, k = len(session.columns), session.k
    sets: list[tuple[int, ...]] = [
        tuple(columns) for j in range(k + 1) for columns in sets_of(d, j).tolist()
    ]
    (shares, tolerances), statuses = np.zeros((2, len(sets))), Counter[str]()
    order: list[int] = (1 + coins.permutation(len(sets) - 1)).tolist()
    for place in order:
        nobody = Cell(sets[place], (False,) * len(sets[place]))
        if isinstance(session, LearningSession) and not session.updates_left:
            answer = Answer(session.guess(nobody) / session.size, "unchecked")
        else:
            answer = await session.share_of(nobody)
        shares[place], tolerances[place] = 1 - min(max(answer.value, 0), 1), answer.tolerance
        statuses["refused" if answer.status == "unchecked" else answer.status] += 1
    if isinstance(session, LearningSession) and not isinstance(session.learner, MonomialWeights):
        # These learners end up wiser than their early answers, except where those were sharp.
        learned = disjunctions_of_moments(session.learner.moments(k), d, k)
        shares = np.clip(learned, shares - tolerances, shares + tolerances)
    return moments_of_disjunctions(shares, d, k), dict(sorted(statuses.items()))
