"""Three published sparse vectors that are not private, and the one that is.

Each says which of ten counts pass a threshold of 1, and claims ε = 1. One person moves each count
by at most 1. They are Algorithms 5, 6 and 4 of Lyu, Su and Li, arXiv:1603.01699.
"""

import numpy as np


def laplace(rng, scale, size):
    chance = -np.expm1(-1 / scale)
    return rng.geometric(chance, size) - rng.geometric(chance, size)


def answers(counts, n, rng, *, threshold_scale, query_scale):
    threshold = 1 + laplace(rng, threshold_scale, (n, 1))
    noise = laplace(rng, query_scale, (n, len(counts))) if query_scale else 0
    return np.add(counts, noise) >= threshold


def up_to_first_yes(rows):
    return [row[: row.index(True) + 1] if True in row else row for row in rows.tolist()]


def no_query_noise(counts, n, rng):
    """Bug 1: only the threshold is noisy, and it never stops. The true ε is infinite.

    deniable probe examples/bugs/sparse_vectors.py:no_query_noise --epsilon 1 \
        --inputs '[[0,0,0,0,0,1,1,1,1,1], [1,1,1,1,1,0,0,0,0,0]]'
    """
    return answers(counts, n, rng, threshold_scale=2, query_scale=0)


def never_stops(counts, n, rng):
    """Bug 2: every yes costs privacy, and it goes on after the first. The true ε is 4.40.

    deniable probe examples/bugs/sparse_vectors.py:never_stops --epsilon 1 \
        --inputs '[[0,0,0,0,0,1,1,1,1,1], [1,1,1,1,1,0,0,0,0,0]]'
    """
    return answers(counts, n, rng, threshold_scale=2, query_scale=2)


def too_little_noise(counts, n, rng):
    """Bug 3: the counts' noise is sized as if all moved the same way. The true ε is 1.74.

    deniable probe examples/bugs/sparse_vectors.py:too_little_noise --epsilon 1 \
        --inputs '[[0,0,0,0,0,1,1,1,1,1], [1,1,1,1,1,0,0,0,0,0]]'
    """
    return up_to_first_yes(answers(counts, n, rng, threshold_scale=4, query_scale=4 / 3))


def repaired(counts, n, rng):
    """Noise of scale 2/ε on the threshold and 4/ε on each count, and a stop at the first yes."""
    return up_to_first_yes(answers(counts, n, rng, threshold_scale=2, query_scale=4))
