"""The least weight that a polynomial for OR can have, with a proof that needs no solver.

Averaging over permutations raises neither weight nor error, so the best polynomial is symmetric
and solves a small linear program. A solution of its dual is the proof.
"""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from math import comb

import attrs

from ....mechanisms import ParameterError, whole
from ._polynomials import Rational, SymmetricPolynomial, checked_error, krawtchouk


def certified_weight(
    d: int, degree: int, gamma: Rational, certificate: Iterable[Fraction | int]
) -> Fraction | float:
    """The lower bound on weight that a certificate ψ_0, ..., ψ_k proves, in exact arithmetic.

    It holds for every polynomial of this degree in d variables, symmetric or not, that is within
    `gamma` of OR on inputs with at most k ones. Infinity means that there is no such polynomial.
    """
    psi, gamma = [Fraction(value) for value in certificate], checked_error(gamma)
    if not 2 <= len(psi) <= whole("d", d) + 1:
        raise ParameterError(f"A certificate has from 2 to {d + 1} entries, not {len(psi)}.")
    # Weighted by ψ, such a polynomial sums to at least `gain`, and a monomial to at most `reach`.
    gain = sum(psi[1:]) - gamma * sum(map(abs, psi))
    reach = max(
        Fraction(abs(sum(value * krawtchouk(d, j, h) for h, value in enumerate(psi))), comb(d, j))
        for j in range(min(whole("degree", degree, least=0), d) + 1)
    )
    if gain <= 0:
        return Fraction(0)
    return gain / reach if reach else math.inf


@attrs.frozen
class Optimum:
    """The lightest `polynomial`, or `None` if there is none, and the `certificate` of that."""

    polynomial: SymmetricPolynomial | None
    certificate: tuple[int, ...]

    @property
    def weight(self) -> Fraction | float:
        return self.polynomial.weight if self.polynomial else math.inf


def optimal_weight(d: int, k: int, degree: int, gamma: Rational) -> Optimum:
    """The lightest polynomial of a degree that is within `gamma` of OR on at most k ones of d."""
    k, gamma = whole("k", k, most=whole("d", d)), checked_error(gamma)
    degrees = range(min(whole("degree", degree, least=0), d) + 1)
    # The dual: maximise the gain of ψ = plus - minus, while no monomial reaches past ±1.
    rows: list[list[int]] = []
    for j in degrees:
        sums = [krawtchouk(d, j, h) for h in range(k + 1)]
        rising = sums + [-value for value in sums]
        rows += [[*rising, comb(d, j)], [*(-value for value in rising), comb(d, j)]]
    scale = gamma.denominator
    gains = [sign * scale * (h > 0) - gamma.numerator for sign in (1, -1) for h in range(k + 1)]
    point, prices = _maximise(gains, rows)
    psi = [point[h] - point[k + 1 + h] for h in range(k + 1)]
    certificate = tuple(value // (math.gcd(*psi) or 1) for value in psi)
    if prices is None:
        return Optimum(None, certificate)
    levels = tuple((prices[2 * j] - prices[2 * j + 1]) * comb(d, j) / scale for j in degrees)
    return Optimum(SymmetricPolynomial(d, levels), certificate)


def _maximise(
    gains: Sequence[int], rows: Sequence[list[int]]
) -> tuple[list[int], list[Fraction] | None]:
    """Maximise gains·x over x ≥ 0 with row[:-1]·x ≤ row[-1], by the simplex method in integers.

    Returns a multiple of the best x and the rows' prices, or else an unbounded ray and `None`.
    A solver in floats would do for small sizes, but its certificates are only nearly tight, and
    its last digits, which decide `ctuw`'s questions, differ between machines.
    """
    size = len(gains)
    table, divisor = [*rows, [*(-gain for gain in gains), 0]], 1
    free, basic = list(range(size)), list(range(size, size + len(rows)))

    def among_x(values: Iterable[tuple[int, int]]) -> list[int]:
        found = dict(values)
        return [found.get(variable, 0) for variable in range(size)]

    is_stalled = False
    while improving := [c for c in range(size) if table[-1][c] < 0]:
        # The steepest column is quick; Bland's rule, after a step of no length, cannot cycle.
        c = min(improving, key=free.__getitem__ if is_stalled else table[-1].__getitem__)
        limits = [r for r in range(len(basic)) if table[r][c] > 0]
        if not limits:
            ray = [(variable, -table[r][c]) for r, variable in enumerate(basic)]
            return among_x([*ray, (free[c], divisor)]), None
        r = min(limits, key=lambda r: (Fraction(table[r][-1], table[r][c]), basic[r]))
        pivot_row, pivot = table[r], table[r][c]
        for at, row in enumerate(table):
            pairs = zip(row, pivot_row, strict=True)
            table[at] = (
                [*row] if at == r else [(a * pivot - row[c] * b) // divisor for a, b in pairs]
            )
            table[at][c] = divisor if at == r else -row[c]
        free[c], basic[r], divisor, is_stalled = basic[r], free[c], pivot, not pivot_row[-1]
    prices = dict(zip(free, table[-1], strict=False))
    return (
        among_x((variable, table[r][-1]) for r, variable in enumerate(basic)),
        [Fraction(prices.get(size + r, 0), divisor) for r in range(len(basic))],
    )
