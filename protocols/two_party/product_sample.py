"""Sampling in proportion to the product of two parties' weights."""

from typing import Literal, get_args

import numpy as np

from ...actors import Party
from ...mechanisms import Array, Coins, ParameterError
from ._trials import Stop, Trial, check_stopping, repeat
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
from .secure import KAPPA, Backend, Distribution, Secret, Secure, secure_protocol

Method = Literal["collide", "thin"]


def check_method(trial: Method) -> None:
    if trial not in get_args(Method):
        raise ParameterError(f"trial must be 'collide' or 'thin', not {trial!r}.")


def product_trial(secure: Secure, vector: Array, method: Method, kappa: int = KAPPA) -> Trial:
    """Draws from alice's whole weights, and keeps the index with a chance that follows bob's."""
    first, second = secure.inputs(bool(vector.any()), 1)
    have_weight = first & second
    alice = Distribution.of(secure, "alice", vector, kappa)
    if method == "collide":
        bob = Distribution.of(secure, "bob", vector, kappa)
        table = bob.table

        def keeps(index: Secret) -> Secret:
            return index == bob.draw(index.lanes)
    else:
        chances = None if secure.party.is_first else _relative_to_largest(vector, kappa)
        table = secure.table("bob", chances, kappa + 1, len(vector))

        def keeps(index: Secret) -> Secret:
            return secure.random(kappa, index.lanes) < secure.retrieve(table, index)

    def run(lanes: int) -> tuple[Secret, Secret]:
        index = alice.draw(lanes)
        return index, keeps(index) & have_weight

    return Trial(run, [have_weight, alice.table, table])


def _relative_to_largest(vector: Array, kappa: int) -> Array:
    return (vector.astype(object) << kappa) // max(1, int(vector.max()))


def skewed_weights(coins: Coins, *, length: int = 100, weight_bits: int = 16) -> Pair:
    """
    Args:
        length: The length of each party's vector in sample data.
    """
    first, second = random_weights(coins, length=length, weight_bits=weight_bits)
    ranks = np.arange(1, length + 1)
    return first // ranks, second // ranks


def product_law(data: Pair) -> Array:
    return normalized(data[0].astype(float) * data[1])


def leakage(*, trial: Method = "collide", stop: Stop = "first", cap: int = 4096) -> list[str]:
    check_method(trial)
    check_stopping(stop, cap)
    chance = "the inner product of the normalized vectors"
    if trial == "thin":
        chance += ", divided by bob's largest normalized weight"
    seen = "which samples are null" if stop == "fixed" else "each sample's number of trials"
    return [
        f"Leakage: besides the samples, both parties and this transcript show {seen}. That "
        f"depends only on a trial's chance of success, which is {chance}.",
        f"A sample is null if it is not found within {cap:,} trials (--cap).",
    ]


def chance_of_success(data: Pair, *, trial: Method = "collide") -> float:
    first, second = (vector.astype(float) for vector in data)
    scale = first.sum() * (second.sum() if trial == "collide" else second.max())
    return float((first * second).sum() / scale) if scale else 0.0


@secure_protocol(
    domain=weights,
    notes=leakage,
    instance=skewed_weights,
    truth=product_law,
    error=total_variation,
    leaks=chance_of_success,
)
async def product_sample(
    party: Party,
    *,
    samples: int = 1,
    trial: Method = "collide",
    stop: Stop = "first",
    cap: int = 4096,
    backend: Backend = "ideal",
    weight_bits: int = 16,
    precision: int = 6,
) -> Samples:
    """Draw index i with chance proportional to a[i] · b[i], cheaply if the vectors overlap well.

    Each party's distribution is sampled obliviously until the two indices agree. That takes 1/ρ
    trials on average, for ρ the inner product of the normalized vectors.

    Privacy: a semi-honest party learns the samples and the numbers of trials, which tell it at
    most ρ. Nothing here is differentially private.
    Accuracy: a sample that is not null has the target law, up to rounding of the weights and of
    chances to 40 bits.
    Source: Choi, Dachman-Soled, Gordon, Liu and Yerukhimovich, eprint.iacr.org/2022/660.

    Args:
        samples: How many independent indices to draw.
        trial: "collide" draws from both vectors. "thin" draws from alice's and keeps the index
            with a chance that follows bob's weight: fewer trials, but their number also depends
            on his largest share.
        stop: "first" stops at the first success, "fixed" always runs `cap` trials, and "private"
            goes on for a random while after the first success.
        cap: The most trials for one sample. It must not be chosen by looking at the data.
        backend: "ideal" uses a trusted functionality, and "real" cryptography between the two.
    """
    domain, secure = weights(weight_bits=weight_bits, precision=precision), Secure(party, backend)
    each = product_trial(secure, domain.scaled(own_vector(party)), trial)
    return (await repeat(secure, each, checked_samples(samples), stop, cap)).indices
