"""One user answers several times, and ε = 1 is claimed for all the answers together."""

import math
import random


def respond(bit, epsilon):
    return bit ^ (random.random() < 1 / (1 + math.exp(epsilon)))


def whole_budget_each(bit):
    """Bug 9: each of four answers spends the whole budget. The true ε is 4.

    deniable probe examples/bugs/repeated_questions.py:whole_budget_each --epsilon 1 \
        --inputs '[0, 1]'
    """
    return [respond(bit, 1) for _ in range(4)]


def whole_budget_each_repaired(bit):
    """Each answer spends a quarter."""
    return [respond(bit, 1 / 4) for _ in range(4)]


def memoised(history):
    """Bug 10: each value's answer is kept and resent, so a changed answer shows a changed value.

    deniable probe examples/bugs/repeated_questions.py:memoised --epsilon 1 \
        --inputs '[[0, 0], [0, 1]]'
    """
    memo = {bit: respond(bit, 1 / 2) for bit in (0, 1)}
    return [memo[bit] for bit in history]


def memoised_repaired(history):
    """Each day's answer is fresh, and the days share the budget."""
    return [respond(bit, 1 / len(history)) for bit in history]
