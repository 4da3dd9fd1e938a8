"""The protocols on interaction and locality: speed against bare numpy, memory, and accuracy.

    python benchmarks/bench_separations.py                      speed and memory
    python benchmarks/bench_separations.py accuracy [NAME...]   errors, of the protocols so named

A bare loop reads the same data, deals users out at random, draws the same noise and decodes it.
It keeps no budget and no transcript, and its coins are not cryptographic.
"""

import harness  # isort: skip

import math
import sys
from statistics import NormalDist

import numpy as np
from deniable.protocols.central.rank import rank
from deniable.protocols.local.gaussian_mean import (
    gaussian_mean,
    gaussian_mean_naive,
    gaussian_mean_one_round,
)
from deniable.protocols.local.masked_parity import masked_parity, masked_parity_one_round
from deniable.protocols.local.most_common import most_common, most_common_one_round
from deniable.protocols.local.online_sums import online_sums
from deniable.protocols.local.perceptron import perceptron
from deniable.protocols.local.quantile import quantile
from deniable.protocols.local.rank_local import rank_local
from deniable.protocols.local.secure_sum import secure_sum
from deniable.protocols.local.sum_game import sum_release_first

RNG = np.random.default_rng(0)
FLIP, SIGNAL = 1 / (1 + math.e), math.tanh(0.5)


def respond(bits, flip=FLIP):
    return bits ^ (RNG.random(len(bits)) < flip)


def groups(size, parts):
    return np.array_split(RNG.permutation(size), parts)


def parity(x):
    return np.bitwise_count(x) & 1 == 1


def bare_weights(values, bits=32):
    edges, masses = np.array([0.0, 2.0**bits]), np.ones(1)
    rate = 2 * math.sqrt(bits * math.log(2) / len(values))
    for group in groups(len(values), 8 * bits):
        totals = np.append(0, masses.cumsum())
        cut = np.interp(totals[-1] / 2, totals, edges)
        at = edges.searchsorted(cut)
        edges, masses = np.insert(edges, at, cut), np.diff(np.insert(totals, at, totals[-1] / 2))
        lead = 2 * np.count_nonzero(respond(values[group] < cut)) - len(group)
        masses[:at] *= math.exp(min(max(rate * lead, -2), 2))
    return edges


def bare_bisect(values, bits=32):
    low = 0
    for done, group in enumerate(groups(len(values), bits)):
        middle = low + (1 << bits - 1 - done)
        low = low if respond(values[group] < middle).mean() > 0.5 else middle
    return low


def bare_haar(values, bits=32):
    node, before, mass = 0, 0.0, 1.0
    for height, group in zip(reversed(range(bits)), groups(len(values), bits), strict=True):
        masks, child = RNG.integers(2**bits, size=len(group)), values[group] >> height
        reports = respond((child & 1 == 0) ^ parity(child >> 1 & masks))
        lean = (2 * (reports ^ parity(node & masks)).mean() - 1) / SIGNAL
        left = min(max((mass + lean) / 2, 0), mass)
        if before + left >= 0.5:
            node, mass = 2 * node, left
        else:
            node, before, mass = 2 * node + 1, before + left, mass - left
    return node


def bare_parity(data, d=16, rounds=1):
    x, i, b, y = (data[name] for name in "xiby")
    coins = RNG.integers(2 << d, size=len(x), dtype=np.uint32)
    label = y ^ (~b & parity(x & x >> d // 2)) if rounds == 1 else y & b
    reports = respond(label ^ (coins >> np.where(b, i, d) & 1 == 1))
    coins ^= -reports.astype(np.uint32)
    r = sum((np.count_nonzero(coins & 1 << j) > len(x) / 2) << j for j in range(d + 1))
    return r if rounds == 1 else respond(y[:201] ^ parity(x[:201] & r)).mean()


def bare_perceptron(rows, rounds=50):
    size = rows.shape[1]
    weights = np.zeros(size)
    for group in groups(len(rows), rounds):
        x = 2.0 * rows[group] - 1
        y, x[:, -1], own = x[:, -1].copy(), 1, np.arange(len(group)) % size
        coins = RNG.random(len(group)) < 0.5
        bits = np.where(y * (x @ weights) < 1, y == x[np.arange(len(group)), own], coins)
        weights += 2 * (2 * np.bincount(own, respond(bits)) / np.bincount(own) - 1) / SIGNAL
    return weights


def bare_sums(rows, method, queries):
    if method == "split":
        return [respond(rows[group, 0]).mean() for group in groups(len(rows), queries)]
    if method == "rr":
        return [respond(rows[:, 0], 0.494).mean() for _ in range(queries)]
    return [(rows[:, 0] + RNG.normal(0, 42, len(rows)).round()).sum() for _ in range(queries)]


def bare_release(x, d=16):
    return respond(parity(x & x >> d // 2))


def bare_rank(rows):
    basis = []
    for vector in (rows @ (1 << np.arange(rows.shape[1]))).tolist():
        for known in basis:
            vector = min(vector, vector ^ known)
        basis += [vector] * (vector > 0)
    return len(basis) + RNG.geometric(1 - 1 / math.e) - RNG.geometric(1 - 1 / math.e)


def bare_rank_local(rows):
    size, d = rows.shape
    vectors = RNG.permutation(rows @ (1 << np.arange(d))).tolist()
    flips, draws = (
        (RNG.random(size) < FLIP).tolist(),
        iter(RNG.integers(1, 2**d, size + 1).tolist()),
    )
    r, score, gain, loss = next(draws), 0.0, math.log(2 - 2 * FLIP), math.log(2 * FLIP)
    for vector, flip in zip(vectors, flips, strict=True):
        score += gain if (vector & r).bit_count() & 1 == flip else loss
        if score < 0:
            r, score = next(draws), 0.0
        elif score >= d / 2 * math.log(2) + 5:
            return d // 2
    return d


def bare_gaussian(values, bits=20):
    values, mean = RNG.permutation(values), 0.0
    for level in reversed(range(bits + 1)):
        size = 100 if level else 300
        own, values = values[:size], values[size:]
        angles = RNG.integers(16, size=size) * math.tau / 16
        z = 2.0 * respond(np.cos(own / 2**level - angles) >= 0) - 1
        phase = math.atan2(z @ np.sin(angles), z @ np.cos(angles))
        mean += 2**level * math.remainder(phase - mean / 2**level, math.tau)
    above = (respond(values > mean).mean() - FLIP) / SIGNAL
    return mean + NormalDist().inv_cdf(min(max(above, 0.01), 0.99))


def bare_most_common(rows, rounds):
    alive = np.arange(rows.shape[1])
    for group in groups(len(rows), rounds):
        own = np.arange(len(group)) % len(alive)
        shares = np.bincount(own, respond(rows[group, alive[own]])) / np.bincount(own)
        alive = alive[np.argsort(-shares)[: len(alive) // 2]]
    return alive[0]


def bare_secure_sum(bits):
    size = len(bits)
    noise = RNG.negative_binomial(1 / size, 1 - 1 / math.e, (2, size))
    first = RNG.integers(-(2**63), 2**63, size)
    return np.array([first.sum(), (bits + noise[0] - noise[1] - first).sum()]).sum()


RACES = [
    (quantile(bits=32), 100_000, bare_weights),
    (quantile(bits=32, method="bisect"), 100_000, bare_bisect),
    (quantile(bits=32, method="haar"), 100_000, bare_haar),
    (masked_parity(d=16), 29_734, lambda data: bare_parity(data, rounds=2)),
    (masked_parity_one_round(d=16), 2_016_081, bare_parity),
    (perceptron(), 1_000_000, bare_perceptron),
    (online_sums(queries=100), 10_000, lambda rows: bare_sums(rows, "rr", 100)),
    (online_sums(queries=100, method="gauss"), 10_000, lambda rows: bare_sums(rows, "gauss", 100)),
    (online_sums(queries=100, method="split"), 10_000, lambda rows: bare_sums(rows, "split", 100)),
    (sum_release_first(d=16), 504_627, bare_release),
    (rank(d=24), 49, bare_rank),
    (rank_local(d=20), 18_600, bare_rank_local),
    (gaussian_mean(bits=20), 40_000, bare_gaussian),
    (most_common(), 200_000, lambda rows: bare_most_common(rows, 8)),
    (most_common_one_round(), 200_000, lambda rows: bare_most_common(rows, 1)),
    (secure_sum(), 10, bare_secure_sum),
    (secure_sum(), 10_000, bare_secure_sum),
]


def timed(number):
    bound, users, bare = RACES[number]
    instance = bound.instance(users, seed=2)
    rivals = {
        "ours": lambda: bound.run(instance, seed=2, engine="batch"),
        "bare": lambda: bare(instance.data),
    }
    return harness.race(rivals, repeats=5)


def speed():
    for number, (bound, users, _) in enumerate(RACES):
        seconds, megabytes = harness.in_fresh_process(timed, number)
        ratio = seconds["ours"] / seconds["bare"]
        harness.report(
            f"`{bound}`, {users:,} users",
            f"{seconds['ours'] * 1e3:.1f} ms, {ratio:.1f}× bare numpy, {megabytes:.0f} MB",
            "10×, 500 MB",
            ratio <= 10 and megabytes < 500,
        )


def errors(bound, users, trials):
    instances = (bound.instance(users, seed=seed) for seed in range(trials))
    runs = (bound.run(each, seed=seed, engine="batch") for seed, each in enumerate(instances))
    return np.array([run.compare().error for run in runs])


def check(bound, users, trials, expected, statistic=np.mean):
    """`expected` comes from a separate numpy simulation, or from binomial sums."""
    if not bound.protocol.name.startswith(tuple(sys.argv[2:]) or ""):
        return
    found = errors(bound, users, trials)
    spread = statistic(RNG.choice(found, (200, trials)), axis=1).std()
    measured = statistic(found)
    harness.report(
        f"`{bound}`, {users:,} users, {trials:,} runs",
        f"{statistic.__name__} error {measured:.3g} ± {spread:.1g}",
        f"{expected:g}",
        measured - expected <= max(0.1 * expected, 4 * spread),
    )


def rms(values, axis=None):
    return np.sqrt(np.square(values).mean(axis=axis))


def accuracy():
    sizes = [(8, 10_000), (16, 10_000), (32, 10_000), (32, 100_000)]
    medians = {
        "haar": (0.026, 0.050, 0.078, 0.025),
        "bisect": (0.0099, 0.021, 0.032, 0.0092),
        "weights": (0.0055, 0.0090, 0.011, 0.0032),
    }
    for method, row in medians.items():
        for (bits, users), expected in zip(sizes, row, strict=True):
            check(quantile(method=method, bits=bits), users, 400, expected)
    for d, users in {4: 1334, 8: 6136, 12: 15_450, 16: 29_734, 20: 49_304}.items():
        check(masked_parity(d=d), users, 1000, 0.1)
    for d, users, trials in (
        (4, 1241, 1000),
        (8, 9365, 1000),
        (12, 126_005, 500),
        (16, 2_016_081, 200),
    ):
        check(masked_parity_one_round(d=d), users, trials, 0.1)
    check(masked_parity_one_round(d=16), 29_734, 1000, 0.49)
    for rounds, row in {1: (0.066, 0.040, 0.040), 50: (0.13, 0.029, 0.015)}.items():
        for users, expected in zip((10**4, 10**5, 10**6), row, strict=True):
            check(perceptron(rounds=rounds), users, 40 if users == 10**6 else 100, expected)
    for method, expected in {"rr": 4165, "gauss": 4225, "split": 1059}.items():
        check(online_sums(queries=100, method=method), 10_000, 50, expected, rms)
    for d, users, expected in (4, 123, 0.093), (8, 1969, 0.104), (8, 25, 0.444), (16, 25, 0.497):
        check(sum_release_first(d=d), users, 2000, expected)
    for d, expected in {8: 0.072, 16: 0.010, 24: 0.001}.items():
        check(rank(d=d), 2 * d + 1, 4000, expected)
    for d, users in {8: 380, 12: 1200, 16: 4400, 20: 18_600}.items():
        check(rank_local(d=d), users, 600, 0.1)
    means = {
        gaussian_mean_naive: (13, 16_000, 8000),
        gaussian_mean_one_round: (0.028, 0.030, 0.012),
        gaussian_mean: (0.021, 0.020, 0.010),
    }
    for protocol, row in means.items():
        for bits, users, expected in zip((10, 20, 20), (10_000, 10_000, 40_000), row, strict=True):
            check(protocol(bits=bits), users, 600, expected, np.median)
    tops = {most_common_one_round: (0.84, 0.65, 0.16), most_common: (0.40, 0.16, 0.003)}
    for protocol, row in tops.items():
        for users, expected in zip((20_000, 50_000, 200_000), row, strict=True):
            check(protocol(), users, 200 if users > 50_000 else 400, expected)
    check(secure_sum(), 10, 4000, 1.430, rms)


if __name__ == "__main__":
    accuracy() if sys.argv[1:2] == ["accuracy"] else speed()
