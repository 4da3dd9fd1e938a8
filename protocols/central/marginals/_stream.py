"""The built-in analyst of the online methods: it asks every disjunction, in a random order."""

from collections import Counter

import numpy as np

from ....mechanisms import Array, Coins
from ._ctuw import MonomialWeights
from ._queries import Cell
from ._session import LearningSession, Session
from ._subsets import moments_of_disjunctions, sets_of


async def ask_everything(session: Session, coins: Coins) -> tuple[Array, dict[str, int]]:
    """The parities' means that the answers lead to, and how many answers had each status."""
    d, k = len(session.columns), session.k
    sets: list[tuple[int, ...]] = [
        tuple(columns) for j in range(k + 1) for columns in sets_of(d, j).tolist()
    ]
    shares, statuses = np.zeros(len(sets)), Counter[str]()
    order: list[int] = (1 + coins.permutation(len(sets) - 1)).tolist()
    for place in order:
        nobody = Cell(sets[place], (False,) * len(sets[place]))
        if isinstance(session, LearningSession) and not session.updates_left:
            share, status = session.guess(nobody) / session.size, "refused"
        else:
            answer = await session.share_of(nobody)
            share, status = answer.value, answer.status
        shares[place] = 1 - min(max(share, 0.0), 1.0)
        statuses[status] += 1
    tally = dict(sorted(statuses.items()))
    if isinstance(session, LearningSession) and not isinstance(session.learner, MonomialWeights):
        # These learners end up wiser than their early answers. ctuw vouches for its answers only.
        return session.learner.moments(k), tally
    return moments_of_disjunctions(shares, d, k), tally
