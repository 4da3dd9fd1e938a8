"""Two releases that each look right alone, and claim ε = 1 together."""

import math
import random

FLIP = 1 / (1 + math.e)


def respond(bit, seed):
    return bit ^ (random.Random(seed).random() < FLIP)


def shared_seed(bits):
    """Bug 5: two users share a seed, so the XOR of their answers is that of their bits.

    deniable probe examples/bugs/shared_noise.py:shared_seed --epsilon 1 \
        --inputs '[[0, 0], [0, 1]]'
    """
    seed = random.getrandbits(64)
    return [respond(bit, seed) for bit in bits]


def shared_seed_repaired(bits):
    """Each user has a seed of their own."""
    return [respond(bit, random.getrandbits(64)) for bit in bits]


def counts_with(noise, ages):
    return {
        "adults": sum(age >= 18 for age in ages) + noise[0],
        "seniors": sum(age >= 65 for age in ages) + noise[-1],
    }


def noise_for_half_the_budget(rng, size):
    one, other = rng.geometric(1 - math.exp(-0.5), (2, *size))
    return one - other


def one_draw(ages, n, rng):
    """Bug 8: one draw serves two counts, so their difference is exact.

    deniable probe examples/bugs/shared_noise.py:one_draw --epsilon 1 \
        --inputs '[[30, 70, 10], [30, 70, 40], [30, 70, 80]]'
    """
    return counts_with(noise_for_half_the_budget(rng, (1, n)), ages)


def one_draw_repaired(ages, n, rng):
    """Each count has a draw of its own."""
    return counts_with(noise_for_half_the_budget(rng, (2, n)), ages)
