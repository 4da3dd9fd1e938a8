"""A count with a curator's accuracy and no curator: secret shares, and noise made jointly."""

import math
from fractions import Fraction

import attrs
import trio

from ...actors import Actor, Analyst, User, protocol
from ...mechanisms import (
    Array,
    Coins,
    Estimate,
    NoAnswersError,
    NoisyCount,
    ParameterError,
    YesNo,
    probability,
    whole,
)
from ._experiments import sample_size

SERVERS = [f"server-{number}" for number in range(1, 6)]
MODULUS = 2**64
_LEAST_EPSILON = 1e-12  # keeps the noise of millions of users far below the modulus


class AbortError(NoAnswersError):
    """The servers published nothing, because the sum would not have been private."""


@attrs.frozen
class Missing:
    """The users from whom one server heard nothing."""

    users: list[int]


@attrs.frozen
class Subtotal:
    """A server's last word: the sum of its shares, or else why it aborted."""

    total: int | None
    missing: int
    refusal: str = ""


def noise_share(coins: Coins, epsilon: float, parts: int) -> int:
    """A draw such that any `parts` independent ones add up to discrete Laplace noise, exactly."""
    geometric: list[int] = []
    while len(geometric) < 2:
        geometric += [
            z for z in coins.discrete_laplace(1 / Fraction(epsilon), 6).tolist() if z >= 0
        ]
    return _thinned(coins, geometric[0], parts) - _thinned(coins, geometric[1], parts)


def _thinned(coins: Coins, total: int, parts: int) -> int:
    """Makes a geometric draw negative binomial, with shape 1/parts.

    That is Pólya's urn, which at step t adds 1 to N with chance (1/parts + N) / (t + 1). Its draws
    clump like the cycles of a random permutation, so it takes only log(total) steps.
    """
    kept = 0
    while total:
        cycle = 1 + coins.below(total)
        kept, total = kept + cycle * (coins.below(parts) == 0), total - cycle
    return kept


def _noise_makers(users: int, honest: int | None, dropouts: int) -> int:
    """How many honest users are sure to be heard. Those who drop out may all be honest."""
    honest = users if honest is None else whole("honest", honest, most=users)
    if dropouts >= honest:
        raise ParameterError(
            f"dropouts must be fewer than the {honest:,} honest users, not {dropouts:,}: "
            "somebody must be left to make the noise."
        )
    return honest - dropouts


async def share_out(
    user: User, *, epsilon: float, servers: int, honest: int | None, dropouts: int
) -> None:
    coins, parts = user.private_coins, _noise_makers(len(user.users), honest, dropouts)
    value = int(user.input) + noise_share(coins, epsilon, parts)
    shares = [coins.below(MODULUS) for _ in range(servers - 1)]
    for server, share in zip(SERVERS, [*shares, (value - sum(shares)) % MODULUS], strict=False):
        await user.send(server, share.to_bytes(8), private=True)


async def add_up(server: Actor, *, servers: int, dropouts: int) -> None:
    if server.address not in SERVERS[:servers]:
        return
    others = [name for name in SERVERS[:servers] if name != server.address]
    waiting, total = set(server.users), 0
    with trio.move_on_after(server.network.longest_round_trip):
        while waiting:
            user, share = await server.receive_from(bytes)
            if isinstance(user, int) and user in waiting:
                waiting.remove(user)
                total += int.from_bytes(share)
    missing = Missing(sorted(waiting))
    for other in others:
        await server.send(other, missing)
    agree = [await server.receive(Missing, sender=other) == missing for other in others]
    subtotal = Subtotal(total % MODULUS, len(waiting))
    if not all(agree):
        subtotal = Subtotal(None, len(waiting), "They heard from different users.")
    elif len(waiting) > dropouts:
        reason = (
            f"{len(waiting):,} users were missing, and the noise allows for {dropouts:,}. "
            "Allow for more with --dropouts (dropouts= in Python)."
        )
        subtotal = Subtotal(None, len(waiting), reason)
    await server.send(server.leader, subtotal)


def guarantee(*, epsilon: float, servers: int, honest: int | None, dropouts: int) -> str:
    whole("servers", servers, least=2, most=len(SERVERS))
    whole("dropouts", dropouts, least=0)
    if epsilon < _LEAST_EPSILON:
        raise ParameterError(f"epsilon must be at least 1e-12 for 64-bit sums, not {epsilon!r}.")
    users = "no user" if honest is None else f"all but {whole('honest', honest):,} of the users"
    return (
        f"Secure sum: if all follow the protocol, it is {epsilon:.6g}-differentially private "
        f"against a coalition of the analyst, {servers - 1} of the {servers} servers and {users}, "
        f"with up to {dropouts:,} dropouts. All the servers together see each user's bit with "
        "almost no noise. This rests on a proof, not on the runtime."
    )


def sample_bits(coins: Coins, users: int = 1_000, *, rate: float = 0.3) -> Array:
    """
    Args:
        rate: The chance of a yes in sample data.
    """
    return coins.bernoulli(probability("rate", rate), sample_size(users, bytes_each=8_000))


def true_count(data: Array) -> int:
    return int(data.sum())


@protocol(
    model="noninteractive",
    guarded=False,
    user=share_out,
    roles=dict.fromkeys(SERVERS, add_up),
    domain=YesNo(),
    notes=guarantee,
    instance=sample_bits,
    truth=true_count,
)
async def secure_sum(
    analyst: Analyst,
    *,
    epsilon: float = 1.0,
    servers: int = 2,
    honest: int | None = None,
    dropouts: int = 0,
) -> Estimate:
    """Count the yeses as accurately as a curator could, by sharing them among servers in secret.

    Each user adds a sliver of noise to their bit, splits it into uniform shares, and sends one to
    each server privately. The servers publish their sums, unless too many users are missing.

    Privacy: ε-differentially private against the analyst, all servers but one and all users but
    `honest`, if everyone follows the protocol. It is not locally private, and runs unguarded.
    Accuracy: unbiased, with variance n / (honest - dropouts) times that of discrete Laplace noise:
    a standard deviation of 1.36 at ε = 1 for any n, against 0.96 √n by randomized response.
    Source: after Dwork, Kenthapadi, McSherry, Mironov and Naor 2006, whose noise differs.

    Args:
        epsilon: Privacy loss for each user. Smaller hides more.
        servers: How many servers hold shares, from 2 to 5. One must be honest.
        honest: How many users keep their noise to themselves. By default, all.
        dropouts: How many users may go missing before the servers abort.
    """
    size = len(analyst.users)
    parts = _noise_makers(size, honest, dropouts)
    subtotals = [await analyst.receive(Subtotal, sender=name) for name in SERVERS[:servers]]
    for refusal in (subtotal.refusal for subtotal in subtotals if subtotal.total is None):
        raise AbortError(f"The servers aborted. {refusal}")
    total = (sum(s.total or 0 for s in subtotals) + MODULUS // 2) % MODULUS - MODULUS // 2
    heard = size - subtotals[0].missing
    # The missing are taken to be like the rest. Laplace tails need 2.2 deviations for 95%.
    variance = heard / parts * NoisyCount(epsilon).variance + heard * (size - heard) / size / 4
    value, half = total * size / heard, math.ceil(2.2 * math.sqrt(variance) * size / heard)
    return Estimate(value, value - half, value + half)
