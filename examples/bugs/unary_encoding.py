"""Optimised unary encoding of one of 25 items, claiming ε = 1.

LDP-Auditor (Arcolezi and Gambs, arXiv:2309.01597) found this bug in pure-LDP 1.1.2.
"""

import math

ITEMS = 25
FALSE_ONE = 1 / (math.e + 1)


def never_cleared(item, n, rng):
    """Bug 4: the true bit is noised as a zero and may then be set. The true ε is 1.55.

    deniable probe examples/bugs/unary_encoding.py:never_cleared --epsilon 1 --inputs '[0, 1]'
    """
    bits = rng.random((n, ITEMS)) < FALSE_ONE
    bits[:, item] |= rng.random(n) < 0.5
    return bits


def repaired(item, n, rng):
    """The true bit is a fair coin, whatever it was before."""
    bits = rng.random((n, ITEMS)) < FALSE_ONE
    bits[:, item] = rng.random(n) < 0.5
    return bits
