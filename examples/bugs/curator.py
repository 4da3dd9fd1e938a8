"""A histogram and a sum, each claiming ε = 1 when one row is replaced."""

import math
import random

COLOURS = ("red", "green", "blue")
LARGEST = 3


def laplace(scale):
    return math.floor(random.expovariate(1 / scale)) - math.floor(random.expovariate(1 / scale))


def keys_from_data(colours):
    """Bug 7: only the colours that occur are listed.

    deniable probe examples/bugs/curator.py:keys_from_data --epsilon 1 \
        --inputs '[["red", "green", "red"], ["red", "green", "blue"]]'
    """
    return {c: colours.count(c) + laplace(2) for c in COLOURS if c in colours}


def half_the_noise(colours):
    """Bug 11: replacing a row moves two counts, and the noise hides one. The true ε is 2.

    deniable probe examples/bugs/curator.py:half_the_noise --epsilon 1 \
        --inputs '[["red", "green", "red"], ["red", "green", "blue"]]'
    """
    return {c: colours.count(c) + laplace(1) for c in COLOURS}


def repaired(colours):
    """Every declared colour is listed, with noise of scale 2/ε."""
    return {c: colours.count(c) + laplace(2) for c in COLOURS}


def scale_from_data(values):
    """Bug 12: the noise is scaled to the largest value present, and so shows it.

    deniable probe examples/bugs/curator.py:scale_from_data --epsilon 1 \
        --inputs '[[1, 1, 1], [1, 1, 3]]'
    """
    return sum(values) + laplace(max(values))


def scale_from_data_repaired(values):
    """Values are clipped to public bounds, and the noise is scaled to those."""
    return sum(min(max(value, 0), LARGEST) for value in values) + laplace(LARGEST)
