"""Polynomials that approximate OR on inputs with at most k ones, in exact fractions.

A polynomial is Σ c_T χ_T(s) in the ±1 variables 1 - 2s_i, and its weight is Σ |c_T|. These are
the constructions of Chandrasekaran, Thaler, Ullman and Wan, arXiv:1304.3754; the constants are
worked out here and are not the paper's.
"""

from collections.abc import Sequence
from fractions import Fraction
from math import comb

import attrs

from ....mechanisms import ParameterError, whole

Rational = Fraction | float | str


def checked_error(gamma: Rational) -> Fraction:
    """An error bound as a fraction. A float is read as it prints, so 0.1 is 1/10."""
    try:
        exact = Fraction(str(gamma))
    except (ValueError, ZeroDivisionError):
        exact = None
    if exact is None or not 0 <= exact < 1:
        raise ParameterError(f"gamma must be at least 0 and below 1, not {gamma!r}.")
    return exact


def krawtchouk(d: int, j: int, h: int) -> int:
    """The sum of χ_T(s) over all sets T of j of d columns, for an s with h ones."""
    return sum((-1) ** i * comb(h, i) * comb(d - h, j - i) for i in range(min(h, j) + 1))


@attrs.frozen
class OuterPolynomial:
    """q(z) = Σ newton[l] C(z, l), with q(0) = 0 and q(1), ..., q(k) within `error` of 1."""

    newton: tuple[Fraction, ...]
    error: Fraction

    @property
    def degree(self) -> int:
        return len(self.newton) - 1

    def __call__(self, z: int) -> Fraction:
        return sum((a * comb(z, order) for order, a in enumerate(self.newton)), Fraction(0))


def outer_polynomial(k: int, gamma: Rational) -> OuterPolynomial:
    """The shifted Chebyshev polynomial of least degree with error `gamma`, or else exact OR."""
    k, gamma = whole("k", k), checked_error(gamma)
    for degree in range(1, k):
        peak = _chebyshev(degree, Fraction(k + 1, k - 1))
        if gamma * peak >= 1:
            points = [Fraction(k + 1 - 2 * z, k - 1) for z in range(degree + 1)]
            values = [1 - _chebyshev(degree, point) / peak for point in points]
            return OuterPolynomial(_differences(values), 1 / peak)
    return OuterPolynomial(_differences([Fraction(z > 0) for z in range(k + 1)]), Fraction(0))


def _chebyshev(degree: int, x: Fraction) -> Fraction:
    current, following = Fraction(1), x
    for _ in range(degree):
        current, following = following, 2 * x * following - current
    return current


def _differences(values: Sequence[Fraction]) -> tuple[Fraction, ...]:
    return tuple(
        sum(((-1) ** (n - z) * comb(n, z) * values[z] for z in range(n + 1)), Fraction(0))
        for n in range(len(values))
    )


@attrs.frozen
class BlockPolynomial:
    """OR as an OR of ORs: p(s) = outer(the number of blocks in which s has a 1)."""

    sizes: tuple[int, ...]
    outer: OuterPolynomial

    @property
    def degree(self) -> int:
        return sum(self.sizes[: self.outer.degree])

    @property
    def error(self) -> Fraction:
        return self.outer.error

    def __call__(self, bits: Sequence[int]) -> Fraction:
        owners = [block for block, size in enumerate(self.sizes) for _ in range(size)]
        return self.outer(len({block for block, bit in zip(owners, bits, strict=True) if bit}))

    @property
    def weight(self) -> Fraction:
        """Σ |c_T|, with the monomials grouped by how many long and short blocks they touch."""
        longs = self.sizes.count(self.sizes[0])
        shorts, newton = len(self.sizes) - longs, self.outer.newton
        # A block's OR has this constant term, and its other terms weigh as much again.
        u, v = (1 - Fraction(1, 2**size) for size in (self.sizes[0], self.sizes[-1]))

        def picks(of_long: int, of_short: int, i: int, j: int) -> Fraction:
            return comb(of_long, i) * u**i * comb(of_short, j) * v**j

        def coefficient(i: int, j: int) -> Fraction:
            terms = (
                a * picks(longs - i, shorts - j, more, extra - more)
                for extra, a in enumerate(newton[i + j :])
                for more in range(extra + 1)
            )
            return sum(terms, Fraction(0))

        touched = (
            picks(longs, shorts, i, j) * abs(coefficient(i, j))
            for i in range(min(longs, self.outer.degree) + 1)
            for j in range(min(shorts, self.outer.degree - i) + 1)
        )
        return sum(touched, Fraction(0))


def block_polynomial(d: int, k: int, blocks: int, gamma: Rational) -> BlockPolynomial:
    """Cut d variables into consecutive `blocks`. More blocks: lower degree, greater weight."""
    blocks = whole("blocks", blocks, most=whole("d", d))
    sizes = tuple(d // blocks + (block < d % blocks) for block in range(blocks))
    return BlockPolynomial(sizes, outer_polynomial(min(whole("k", k), blocks), gamma))


@attrs.frozen
class SymmetricPolynomial:
    """Each of the C(d, j) monomials of degree j has the coefficient `levels[j]` / C(d, j)."""

    d: int
    levels: tuple[Fraction, ...]

    @property
    def degree(self) -> int:
        return max((j for j, total in enumerate(self.levels) if total), default=0)

    @property
    def weight(self) -> Fraction:
        return sum(map(abs, self.levels), Fraction(0))

    def __call__(self, bits: Sequence[int]) -> Fraction:
        d, ones = self.d, sum(map(bool, bits))
        if len(bits) != d:
            raise ParameterError(f"This polynomial takes {d} bits, not {len(bits)}.")
        terms = (b * krawtchouk(d, j, ones) / comb(d, j) for j, b in enumerate(self.levels))
        return sum(terms, Fraction(0))
