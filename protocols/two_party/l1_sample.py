"""Sampling in proportion to the sum of two parties' weights."""

from typing import Any

from ...actors import Party
from ...mechanisms import Array
from ._trials import Trial, repeat
from ._vectors import (
    Pair,
    Samples,
    checked_samples,
    normalized,
    own_vector,
    random_weights,
    total_variation,
    weights,
)
from .secure import Backend, Distribution, Secret, Secure, index_bits, secure_protocol


def totals(secure: Secure, vector: Array, width: int) -> tuple[Secret, Secret]:
    """alice's total weight, and that of both parties."""
    bits = width + index_bits(len(vector))
    own: Any = vector.sum(dtype=None if bits < 63 else object)
    first, second = secure.inputs(own, bits)
    return first, first + second


def sum_trial(secure: Secure, vector: Array, width: int) -> Trial:
    """Draws from the sum of the parties' whole weights. It fails only if all of them are 0."""
    first, total = totals(secure, vector, width)
    alice, bob = (Distribution.of(secure, owner, vector) for owner in ("alice", "bob"))
    has_weight = total > 0

    def run(lanes: int) -> tuple[Secret, Secret]:
        index = secure.select(secure.coin(first, total, lanes), alice.draw(lanes), bob.draw(lanes))
        return index, has_weight

    return Trial(run, [first, total, has_weight, alice.table, bob.table])


def sum_law(data: Pair) -> Array:
    return normalized(data[0].astype(float) + data[1])


@secure_protocol(
    domain=weights,
    notes="Leakage: each party learns the samples and nothing else.",
    instance=random_weights,
    truth=sum_law,
    error=total_variation,
)
async def l1_sample(
    party: Party,
    *,
    samples: int = 1,
    backend: Backend = "ideal",
    weight_bits: int = 16,
    precision: int = 6,
) -> Samples:
    """Draw index i with chance proportional to a[i] + b[i], without sending either vector.

    An index is drawn obliviously from each party's weights, and a hidden coin, biased by their
    totals, picks one of the two. A sample is null only if every weight is 0.

    Privacy: a semi-honest party learns the samples and nothing else, not even the other's total.
    The samples themselves are not differentially private.
    Accuracy: within 2^-39 of the target in total variation, after weights are rounded.
    Source: Choi, Dachman-Soled, Gordon, Liu and Yerukhimovich, eprint.iacr.org/2022/660.

    Args:
        samples: How many independent indices to draw.
        backend: "ideal" uses a trusted functionality, and "real" cryptography between the two.
    """
    domain, secure = weights(weight_bits=weight_bits, precision=precision), Secure(party, backend)
    trial = sum_trial(secure, domain.scaled(own_vector(party)), domain.width)
    return (await repeat(secure, trial, checked_samples(samples), "fixed", cap=1)).indices
