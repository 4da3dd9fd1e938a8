"""A noisy count that claims ε = 1. Its proof is about real numbers, and floats are not."""

import math


def low_bits(count, n, rng):
    """Bug 6: 1 + noise is rounded to coarser floats than 0 + noise is (Mironov 2012).

    deniable probe examples/bugs/float_laplace.py:low_bits --epsilon 1 --inputs '[0, 1]'
    """
    return count + rng.laplace(0, 1, n)


def repaired(count, n, rng):
    """Whole noise: the difference of two geometric draws is discrete Laplace."""
    up, down = rng.geometric(1 - 1 / math.e, (2, n))
    return count + up - down
