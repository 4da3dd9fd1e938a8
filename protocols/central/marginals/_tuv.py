"""`tuv`: release the coefficients of a low-degree polynomial for OR, once.

Source: Hardt, Rothblum and Servedio, SODA 2012; Thaler, Ullman and Vadhan, ICALP 2012.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from ....actors import question
from ....mechanisms import Array
from ._curator import COUNTS, Allowance, Survey, checked, matrix
from ._polynomials import outer_polynomial
from ._subsets import count_sets, moments_of_disjunctions, product_sums, sum_over_subsets


def _l1(*, d: int, degree: int) -> int:
    return count_sets(d, degree) - 1


def _l2(*, d: int, degree: int) -> float:
    return math.nextafter(math.sqrt(_l1(d=d, degree=degree)), math.inf)


@question(sensitivity=_l1, l2_sensitivity=_l2)
def conjunctions(table: Any, *, counts: Array = COUNTS, d: int, degree: int) -> Array:
    """For each set of 1 to `degree` of the d columns, how many people have a yes in all."""
    return product_sums(matrix(table), checked(counts), degree)[1:]


async def tuv(survey: Survey, gamma: Fraction) -> tuple[int, Array]:
    """The number of people and the parities' means. A disjunction's bias is at most `gamma`."""
    analyst, d, k = survey.analyst, survey.d, survey.k
    outer = outer_polynomial(k, gamma)
    size, allowance = await survey.size(Allowance.of(survey.budget, _l1(d=d, degree=outer.degree)))
    asked = conjunctions(d=d, degree=outer.degree)
    shares = np.zeros(count_sets(d, k))
    shares[1 : count_sets(d, outer.degree)] = (
        await analyst.ask(analyst.curator, asked, allowance.noise) / size
    )
    newton = [*map(float, outer.newton), *[0.0] * k]
    disjunctions = sum_over_subsets(shares, d, k, lambda _, t: newton[t])
    return size, moments_of_disjunctions(disjunctions, d, k)
