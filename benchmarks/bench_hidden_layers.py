"""Hidden layers: speed and memory beside bare numpy, and success rates at the stated sizes.

`--full` measures every cell of the table of users needed, with more runs.
"""

import math
import sys

from harness import in_fresh_process, race, report

# isort: split
import numpy as np
from deniable.protocols.local.hidden_layers import hidden_layers, hidden_layers_success
from deniable.protocols.local.hidden_layers_sequential import hidden_layers_sequential

FLIP = 1 / (1 + math.e)
KS = (1, 2, 3, 4, 6, 8)
LOCATE = {  # users for 90% success, by log2(depth) and k
    1: (83, 156, 232, 300, 438, 554),
    4: (113, 187, 260, 333, 469, 585),
    8: (147, 214, 287, 355, 491, 609),
    16: (213, 277, 350, 418, 553, 667),
    64: (554, 608, 675, 735, 866, 976),
    256: (1863, 1907, 1961, 2015, 2139, 2237),
}
GUESS = {1: 73, 2: 255, 3: 816, 4: 2800, 6: 37_000}


def run(bound, users, seed=1):
    return bound.run(bound.instance(users, seed=seed), seed=seed, engine="batch")


def bare_full(k, depth, users):
    rng, flip, is_bob = np.random.default_rng(1), 1 / (1 + math.exp(0.5)), np.arange(users) % 2
    path = []
    for layer in range(depth):
        bits = rng.random((users, 1 << k)) < flip
        if layer < 2:
            bits[is_bob == layer, 1] ^= True
        path.append(bits.sum(axis=0).argmax())
    return path


def bare_guess(k, users):
    """One bit a round. Nothing is hashed: whether a leaf obeys a layer is a coin."""
    rng, chances = np.random.default_rng(1), np.array([FLIP, 0.5, 1 - FLIP])
    prior = np.array([(2**k - 1) ** 2, 2 * (2**k - 1), 1]) / 4**k
    belief = np.zeros(3)
    for _ in range(users):
        if belief[2] < 0.999 * prior[2]:
            belief, obeys = prior, rng.random(2) < 2.0**-k
        side, noise = rng.random(2)
        belief = belief * (chances if obeys[int(side < 0.5)] ^ (noise < FLIP) else chances[::-1])
        belief /= belief.sum()


def bare_search(users):
    """Bayesian bisection on a dense posterior of 256 values, with one bit a round."""
    rng, weights = np.random.default_rng(1), np.ones(256)
    for _ in range(users):
        totals = weights.cumsum()
        cut = totals.searchsorted(totals[-1] / 2) + 1
        weights /= totals[-1]
        weights[:cut] *= math.e if (cut > 99) ^ (rng.random(1) < FLIP)[0] else 1 / math.e
    return weights.argmax()


def largest():
    done = run(hidden_layers(k=4), 213)
    return done.transcript.size, done.epsilon


def compare(name, ours, bare, repeats=3):
    best = race({"ours": ours, "bare": bare}, repeats)
    ratio = best["ours"] / best["bare"]
    measured = f"{best['ours']:.3g} s, {ratio:.1f}× numpy's {best['bare']:.3g} s"
    report(name, measured, "10×", ratio <= 10)


def speed():
    (size, _), peak = in_fresh_process(largest)
    measured = f"{peak:.0f} MB peak, {size / 2**20:.0f} MB transcript"
    report("full, k = 4, depth 2^16, 213 users", measured, "500 MB", peak < 500)
    for k, depth, users, repeats in ((4, 2**16, 213, 1), (3, 256, 178, 5), (8, 256, 343, 3)):
        bound = hidden_layers(k=k, depth=depth)
        compare(
            f"full, k = {k}, depth {depth:,}, {users} users",
            lambda bound=bound, users=users: run(bound, users),
            lambda k=k, depth=depth, users=users: bare_full(k, depth, users),
            repeats,
        )
    locate, guess = hidden_layers_sequential(k=8), hidden_layers_sequential(k=6, method="guess")
    name = "locate, k = 8, depth 2^256, 2,237 users"
    compare(name, lambda: run(locate, 2237), lambda: bare_search(2237), 5)
    asked = run(guess, 37_000).transcript.rounds
    name = f"guess, k = 6, {asked:,} users asked"
    compare(name, lambda: run(guess, 37_000), lambda: bare_guess(6, asked))


def success(name, bound, users, trials, expected=0.9):
    rate = 1 - np.mean([run(bound, users, seed).compare().error for seed in range(trials)])
    allowed = 4 * math.sqrt(expected * (1 - expected) / trials)
    target = f"{expected:.3f} ± {allowed:.3f}"
    measured = f"{rate:.3f} of {trials:,} runs"
    report(f"{name}, {users:,} users", measured, target, abs(rate - expected) <= allowed)


def trials_for(users):
    return min(400, max(25, 100_000 // users))


def accuracy(is_full):
    effort = 4 if is_full else 1
    exact = hidden_layers_success(178, k=3)
    success("full, k = 3, depth 4", hidden_layers(depth=4), 178, 1000 * effort, exact)
    success("full, k = 3, depth 64", hidden_layers(depth=64), 178, 250 * effort, exact)
    for k, users in GUESS.items():
        bound = hidden_layers_sequential(k=k, method="guess")
        success(f"guess, k = {k}", bound, users, effort * trials_for(users))
    for bits, row in LOCATE.items():
        for k, users in zip(KS, row, strict=True):
            if is_full or bits in (1, 2**k):
                bound = hidden_layers_sequential(k=k, depth=2**bits, method="locate")
                trials = effort * trials_for(users)
                success(f"locate, k = {k}, depth 2^{bits}", bound, users, trials)


if __name__ == "__main__":
    speed()
    accuracy("--full" in sys.argv)
