"""Chances as whole numbers of ticks, out of the 2⁶⁴ values of a coin word.

Every chance of noise rounds up, to one tick at least, so a true loss is never above its ε.
"""

import math
from collections.abc import Callable
from decimal import Context, Decimal
from functools import lru_cache

import numpy as np

from ._checks import Array, ParameterError

GRID = 2**64


@lru_cache(1024)
def lie_ticks(epsilon: float, options: int, grid: int = GRID, favoured: int = 1) -> int:
    """The chance of each other option, where `favoured` ones are e^ε times as likely."""
    context = Context(prec=60)
    odds = context.exp(Decimal(-min(epsilon, 1000.0)))
    chance = context.divide(odds, context.fma(options - favoured, odds, favoured))
    return informative(math.floor(context.multiply(chance, grid)) + 1, options, epsilon, grid)


def informative(ticks: int, options: int, epsilon: float, grid: int = GRID) -> int:
    """`ticks`, unless that many for each option leave none for the truth."""
    if ticks * options >= grid:
        raise ParameterError(f"epsilon is too small for reports to carry anything: {epsilon!r}.")
    return ticks


def log_ratio(more: int, less: int) -> float:
    """ln(more / less), precise even where they differ by a hair."""
    return math.log1p((more - less) / less)


def respond(truths: Array, words: Array, ticks: int, options: int) -> Array:
    """Each option owns `ticks` words, and all the words left over tell the truth."""
    drawn = words // np.uint64(ticks)
    # Arithmetic, since np.where stalls on a condition that is a coin toss.
    return truths ^ (truths ^ drawn.astype(truths.dtype)) * (drawn < options)


def responder(ticks: int, options: int) -> Callable[[int, int], int]:
    """`respond`, for one truth and one word."""
    lies = ticks * options
    return lambda truth, word: word // ticks if word < lies else truth
