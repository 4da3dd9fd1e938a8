from fractions import Fraction

import pytest
from deniable.mechanisms import ParameterError
from deniable.protocols.local.main_lemma import (
    bent_channel,
    count_subspaces,
    lemma_bound,
    mean_subspace_distance,
    parity_channel,
    subspace_distance,
    subspaces,
)
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("k", "count", "distance", "bound"),
    [
        (1, 63, "13/144", 0.375),
        (2, 651, "295/4464", 0.2134),
        (3, 1395, "623/13392", 0.125),
        (4, 651, "139/4464", 0.0754),
        (5, 63, "1/48", 0.0469),
    ],
)
def test_the_bent_channel_in_six_dimensions(k, count, distance, bound):
    listed = [frozenset(space) for space in subspaces(6, k)]
    assert len(listed) == len(set(listed)) == count_subspaces(6, k) == count
    assert all(len(space) == 2**k and max(space) ^ x in space for space in listed for x in space)
    assert mean_subspace_distance(bent_channel(6), k) == Fraction(distance)
    assert round(lemma_bound(k), 4) == bound


@pytest.mark.parametrize("k", range(5))
def test_a_random_parity_is_equally_far_on_every_subspace(k):
    channel, signal = parity_channel(4, odds=3), Fraction(1, 2)
    distances = {subspace_distance(channel, space) for space in subspaces(4, k)}
    assert distances == {signal / 2 * (Fraction(1, 2**k) - Fraction(1, 16))}


@settings(max_examples=30)
@given(st.lists(st.permutations([2, 2, 1, 1, 1]), min_size=16, max_size=16), st.integers(0, 4))
def test_the_bound_holds_for_any_private_channel(odds, k):
    assert mean_subspace_distance(
        [[Fraction(x, 7) for x in row] for row in odds], k
    ) <= lemma_bound(k)


def test_a_channel_without_privacy_breaks_the_bound():
    identity = [[float(y == z) for z in range(16)] for y in range(16)]
    assert mean_subspace_distance(identity, 2) == Fraction(3, 4) > lemma_bound(2)


def test_refusals():
    with pytest.raises(ParameterError, match="can be listed"):
        subspaces(12, 6)
    with pytest.raises(ParameterError, match="has 3 rows"):
        subspace_distance([[1]] * 3, [1])
    with pytest.raises(ParameterError, match="Row 1"):
        subspace_distance([[1, 0], [1, 1]], [1])
