"""Two samplers whose outputs are right and whose views are not. For teaching only."""

import numpy as np

from ...actors import Party
from ...mechanisms import Array, Coins
from ._trials import repeat
from ._vectors import (
    Pair,
    Samples,
    checked_samples,
    own_vector,
    random_weights,
    total_variation,
    weights,
)
from .l1_sample import sum_law, totals
from .lp_sample import corrective_trial, power_law, trials_needed
from .secure import Backend, Secure, index_bits, secure_protocol


def _draw_in_the_clear(coins: Coins, vector: Array, count: int) -> Array:
    ends = np.cumsum(vector, dtype=object)
    if not ends[-1]:
        return np.zeros(count, int)
    return ends.searchsorted([coins.below(ends[-1]) for _ in range(count)], "right")


@secure_protocol(
    domain=weights,
    notes="LEAKY, for teaching only: each party sees its own draw beside the output, and so learns "
    "about the other's weights. Use l1-sample.",
    instance=random_weights,
    truth=sum_law,
    error=total_variation,
)
async def leaky_l1_sample(
    party: Party,
    *,
    samples: int = 1,
    backend: Backend = "ideal",
    weight_bits: int = 16,
    precision: int = 6,
) -> Samples:
    """Leaky, for teaching: L1 sampling in which each party draws its own candidate.

    A hidden coin, biased by the totals, picks which candidate is the output.

    Privacy: broken. With alice's weights (1, 1, 1, 1), the output is uniform whether bob's are all
    0 or all 1, yet it equals her candidate with chance 1 or 5/8.
    Accuracy: as l1-sample.
    Source: the first attempt in the talk on eprint.iacr.org/2022/660.

    Args:
        samples: How many independent indices to draw.
        backend: "ideal" uses a trusted functionality, and "real" cryptography between the two.
    """
    domain, secure = weights(weight_bits=weight_bits, precision=precision), Secure(party, backend)
    vector, samples = domain.scaled(own_vector(party)), checked_samples(samples)
    own = _draw_in_the_clear(party.private_coins, vector, samples)  # the leak
    first, total = totals(secure, vector, domain.width)
    candidates = secure.inputs(own, index_bits(len(vector)), samples)
    index = secure.select(secure.coin(first, total, samples), *candidates)
    revealed = await secure.reveal(secure.select(total > 0, index + 1, 0))
    return [number - 1 if number else None for number in revealed]


def square_law(data: Pair) -> Array:
    return power_law(data, p=2)


@secure_protocol(
    domain=weights,
    notes="LEAKY, for teaching only: the number of trials tells both parties, and this transcript, "
    "about the inner product of the vectors. Use lp-sample.",
    instance=random_weights,
    truth=square_law,
    error=total_variation,
)
async def leaky_l2_sample(
    party: Party,
    *,
    samples: int = 1,
    backend: Backend = "ideal",
    weight_bits: int = 16,
    precision: int = 6,
) -> Samples:
    """Leaky, for teaching: L2 sampling that stops at the first accepted trial.

    Privacy: broken. A trial is accepted with chance 1/2 + <a, b> / (|a|² + |b|²). With alice's
    weights (1, 1), the output is uniform whether bob's are (1, 1) or (0, 0), yet the first trial
    ends the run with chance 1 or 1/2.
    Accuracy: as lp-sample.
    Source: corrective sampling, from the talk on eprint.iacr.org/2022/660.

    Args:
        samples: How many independent indices to draw.
        backend: "ideal" uses a trusted functionality, and "real" cryptography between the two.
    """
    domain, secure = weights(weight_bits=weight_bits, precision=precision), Secure(party, backend)
    trial = corrective_trial(secure, domain.scaled(own_vector(party)), domain.width, p=2)
    outcomes = await repeat(secure, trial, checked_samples(samples), "first", trials_needed(2))
    return outcomes.indices
