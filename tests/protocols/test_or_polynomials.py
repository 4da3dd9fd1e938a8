import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from deniable.mechanisms import ParameterError
from deniable.protocols.central.marginals import (
    block_polynomial,
    certified_weight,
    optimal_weight,
    outer_polynomial,
    plot_weights,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.linalg import hadamard
from scipy.optimize import linprog

GAMMAS = st.sampled_from([Fraction(0), Fraction(1, 100), Fraction(1, 10), Fraction(1, 3)])


def cube(d):
    return list(itertools.product((0, 1), repeat=d))


@pytest.mark.parametrize(
    ("gamma", "degrees"), [(0.1, [2, 3, 3, 4, 5, 6, 12]), (0.01, [2, 3, 4, 5, 8, 11, 22])]
)
def test_chebyshev_lowers_the_degree_from_four_ones_on(gamma, degrees):
    for k, degree in zip([2, 3, 4, 5, 8, 16, 64], degrees, strict=True):
        q = outer_polynomial(k, gamma)
        assert (q.degree, q(0)) == (degree, 0)
        assert max(abs(q(z) - 1) for z in range(1, k + 1)) == q.error <= gamma


@pytest.mark.parametrize(
    ("sizes", "outer", "degree", "error", "weight", "least"),
    [
        ((8, 4, 4, "1/10"), 3, 6, "27/365", Fraction(732, 365), 1.66),
        ((10, 3, 4, "1/100"), 3, 8, "0", Fraction(31, 4), 1.90875),
        ((16, 3, 16, "1/100"), 3, 3, "0", 456, 415.69),
        ((16, 3, 8, "1/100"), 3, 6, "0", 138, 22.49),
        ((16, 3, 4, "1/100"), 3, 12, "0", Fraction(1635, 128), 1.935),
        ((64, 3, 8, "1/100"), 3, 24, "0", Fraction(91116345, 262144), 13.615926),
        ((64, 8, 16, "1/10"), 5, 20, "16807/338409", pytest.approx(10418.626012), 4.159067),
    ],
)
def test_known_block_weights(sizes, outer, degree, error, weight, least):
    d, k, _, gamma = sizes
    p = block_polynomial(*sizes)
    assert (p.outer.degree, p.degree, p.error) == (outer, degree, Fraction(error))
    assert p.weight == weight
    assert float(optimal_weight(d, k, degree, gamma).weight) == pytest.approx(least, abs=1e-6)


@settings(max_examples=40)
@given(st.integers(1, 8), st.integers(1, 8), st.integers(1, 8), GAMMAS)
def test_blocks_agree_with_their_fourier_transform(d, k, blocks, gamma):
    p = block_polynomial(d, k, min(blocks, d), gamma)
    values = [p(bits) for bits in cube(d)]
    coefficients = hadamard(2**d) @ np.array(values, float) / 2**d
    assert np.abs(coefficients).sum() == pytest.approx(float(p.weight))
    assert max(int(t).bit_count() for t in np.flatnonzero(abs(coefficients) > 1e-12)) == p.degree
    gaps = [abs(v - any(bits)) for v, bits in zip(values, cube(d), strict=True) if sum(bits) <= k]
    assert max(gaps) == p.error <= gamma


@pytest.mark.parametrize(
    ("d", "k", "degree", "gamma", "weight", "certificate"),
    [
        (8, 2, 2, 0, 20, (-21, 48, -28)),
        (8, 4, 3, 0.1, Fraction(13, 2), (-21, 64, -56, 0, 14)),
        (16, 3, 2, 0.1, math.inf, (-1, 3, -3, 1)),
        (16, 3, 3, 0.01, Fraction("415.69"), (-455, 1456, -1560, 560)),
        (16, 3, 4, 0.01, Fraction("122.49"), (-135, 466, -540, 210)),
        (16, 3, 8, 0.01, Fraction("4.01"), (-16, 95, -180, 105)),
        (64, 1, 4, 0, 16, (-15, 16)),
        (64, 3, 3, 0.01, Fraction("36458.25"), None),
        (64, 3, 8, 0.01, pytest.approx(1301.45, abs=0.005), None),
        (64, 3, 16, 0.01, pytest.approx(95.49, abs=0.005), None),
        (64, 3, 32, 0.01, pytest.approx(1.97, abs=0.005), None),
        (256, 4, 32, 0.01, pytest.approx(15417.595877), None),
    ],
)
def test_known_optima_and_certificates(d, k, degree, gamma, weight, certificate):
    best = optimal_weight(d, k, degree, gamma)
    assert best.weight == weight
    assert certified_weight(d, degree, gamma, best.certificate) == best.weight
    assert certified_weight(d, degree, gamma, certificate or best.certificate) == weight


@settings(max_examples=60)
@given(st.integers(1, 6), st.integers(1, 6), st.integers(0, 6), GAMMAS)
def test_the_optimum_is_that_of_the_program_over_all_monomials(d, k, degree, gamma):
    k, ones = min(k, d), np.bitwise_count(np.arange(2**d))
    parities, wanted = hadamard(2**d)[ones <= k][:, ones <= degree], (ones > 0)[ones <= k]
    both = np.hstack([parities, -parities])
    limits = np.concatenate([wanted + float(gamma), float(gamma) - wanted])
    solved = linprog(np.ones(both.shape[1]), np.vstack([both, -both]), limits)

    best = optimal_weight(d, k, degree, gamma)
    assert float(best.weight) == pytest.approx(solved.fun if solved.success else math.inf)
    assert certified_weight(d, degree, gamma, best.certificate) == best.weight
    if best.polynomial:
        assert best.polynomial.degree <= degree
        assert all(abs(best.polynomial(s) - any(s)) <= gamma for s in cube(d) if sum(s) <= k)


@given(st.lists(st.integers(-99, 99), min_size=4, max_size=4))
def test_no_certificate_proves_too_much(certificate):
    assert certified_weight(16, 4, 0.01, certificate) <= Fraction("122.49")


def test_one_bit_already_forces_weight_on_a_low_degree():
    assert certified_weight(100, 5, 0.1, (-1, 1)) == Fraction(8, 10) * 100 / (2 * 5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: optimal_weight(4, 5, 2, 0), "k must be a whole number from 1 to 4"),
        (lambda: block_polynomial(4, 2, 5, 0), "blocks must be"),
        (lambda: outer_polynomial(3, math.nan), "gamma must be"),
        (lambda: certified_weight(2, 1, 0, (1, 2, 3, 4)), "from 2 to 3 entries"),
    ],
)
def test_bad_sizes_are_refused(call, words):
    with pytest.raises(ParameterError, match=words):
        call()


def test_the_plot_puts_no_block_below_the_optimum():
    axes = Figure().subplots()
    plot_weights(axes, 16, 3, 0.01)
    blocks, least = (dict(line.get_xydata().tolist()) for line in axes.lines)
    assert (blocks[6], least[6]) == (138, 22.49)
    assert all(weight >= least[degree] for degree, weight in blocks.items())
