"""The nearest shares that are not negative and add up to 1. Post-processing costs no privacy."""

from collections.abc import Iterable

import numpy as np

from ._checks import Array, ParameterError


def project_onto_simplex(values: Iterable[float]) -> Array:
    """The point of the probability simplex nearest to `values`, in the L2 norm.

    It is never further from the true shares than `values` are, but it is biased. Clipping and
    rescaling has no such guarantee: it crushes the common categories.
    """
    given: Array = np.fromiter(values, float)
    if not given.size or not np.isfinite(given).all():
        raise ParameterError(f"values must be one or more finite numbers, not {given}.")
    given -= given.max()  # moves nothing, and keeps the 1 from being lost beside huge values
    ordered = np.sort(given)[::-1]
    levels = (np.cumsum(ordered) - 1) / np.arange(1, len(ordered) + 1)
    return np.maximum(given - levels[np.flatnonzero(ordered > levels)[-1]], 0)
