import math

import numpy as np
import pytest
from deniable.mechanisms import (
    Answers,
    AtMost,
    ParameterError,
    RandomizedResponse,
    Rows,
    ShuffledAnswers,
    amplified_epsilon,
)
from scipy.stats import binom


@pytest.mark.parametrize(
    ("users", "local", "delta", "closed", "exact_sum"),
    [
        (100, 1, 1e-6, 1, 0.643689),
        (1000, 1, 1e-6, 0.566201, 0.182412),
        (10_000, 1, 1e-6, 0.214026, 0.053005),
        (10_000, 4, 1e-6, 4, 0.600909),
        (100_000, 4, 1e-6, 0.534634, 0.169770),
        (1_000_000, 6, 1e-8, 0.539297, 0.189466),
    ],
)
def test_known_bounds(users, local, delta, closed, exact_sum):
    assert amplified_epsilon(local, users, delta, closed_form=True) == pytest.approx(closed, 1e-5)
    assert exact_sum - 1e-6 <= amplified_epsilon(local, users, delta) <= exact_sum * 1.0004


@pytest.mark.parametrize(("users", "local"), [(2, 0.5), (30, 0.1), (60, 1), (200, 3), (200, 9)])
@pytest.mark.parametrize("delta", [1e-2, 1e-9])
def test_no_pair_of_neighbours_breaks_the_bound_on_shuffled_binary_response(users, local, delta):
    odds, flip = math.exp(amplified_epsilon(local, users, delta)), 1 / (1 + math.exp(local))
    ones, counts = np.arange(users + 1)[:, None], np.arange(users + 1)
    parts = binom.pmf(counts, ones, 1 - flip), binom.pmf(counts, users - ones, flip)
    laws = np.array([np.convolve(*pair) for pair in zip(*parts, strict=True)])
    assert np.maximum(laws[1:] - odds * laws[:-1], 0).sum(axis=1).max() <= delta


@pytest.mark.parametrize("local", [1e-9, 40.0, 1000.0])
@pytest.mark.parametrize("users", [0, 1, 2, 10**7])
def test_the_bound_is_positive_and_never_above_the_local_loss(local, users):
    assert 0 < amplified_epsilon(local, users, 1e-30) <= local


def test_only_a_whole_batch_without_senders_is_amplified():
    response, bits = RandomizedResponse(1.0), np.zeros(1000, bool)
    batch = ShuffledAnswers(response, bits)
    assert batch.central_epsilon(1e-6) == amplified_epsilon(1.0, 1000, 1e-6)
    pairs = ShuffledAnswers(response, bits.reshape(-1, 2))
    assert pairs.central_epsilon(1e-6) == amplified_epsilon(2.0, 500, 1e-6)
    named = Answers(response, bits, Rows(range(1000)))
    for other in (named, batch + named, batch + batch, batch[:500]):
        assert not hasattr(other, "central_epsilon")
    with pytest.raises(ParameterError, match="may not name their senders"):
        ShuffledAnswers(response, bits, named.users)
    with pytest.raises(ParameterError, match="No amplification is known"):
        ShuffledAnswers(AtMost(1, response), bits).central_epsilon(1e-6)
    for delta in (0, 1, math.nan):
        with pytest.raises(ParameterError, match="delta must"):
            batch.central_epsilon(delta)
