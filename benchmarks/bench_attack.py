"""The black-box attack: how tight its bounds are, how fast it is, and how often it cries wolf.

python benchmarks/bench_attack.py [tightness] [speed] [alarms]
"""

import harness  # isort: skip

import math
import runpy
import statistics
import sys
from functools import partial
from pathlib import Path

import numpy as np
from deniable.audits.statistical import attack_function

RUNS = 10**6
ITEMS = 25
PRIME = 2**31 - 1
BUGS = Path(__file__).parent.parent / "examples" / "bugs"


def response(bit, n, rng, *, epsilon):
    return (rng.random(n) < 1 / (1 + math.exp(epsilon))) ^ bool(bit)


def noisy_bucket(true, buckets, n, rng, epsilon):
    is_kept = rng.random(n) < math.exp(epsilon) / (math.exp(epsilon) + buckets - 1)
    return np.where(is_kept, true, (true + rng.integers(1, buckets, n)) % buckets)


def wide_response(item, n, rng, *, epsilon):
    return noisy_bucket(item, ITEMS, n, rng, epsilon)


def unary(item, n, rng, *, epsilon):
    bits = rng.random((n, ITEMS), np.float32) < 1 / (1 + math.exp(epsilon))
    bits[:, item] = rng.random(n) < 0.5
    return bits


def hashing(item, n, rng, *, epsilon):
    buckets = round(math.exp(epsilon)) + 1
    a, b = rng.integers(1, PRIME, n), rng.integers(PRIME, size=n)
    return a, b, noisy_bucket((a * item + b) % PRIME % buckets, buckets, n, rng, epsilon)


def count(total, n, rng, *, epsilon):
    up, down = rng.geometric(-math.expm1(-epsilon), (2, n))
    return total + up - down


def median_bound(function, inputs, epsilon, audits=3):
    audit = partial(attack_function, function, inputs, epsilon=epsilon, runs=RUNS)
    return statistics.median(audit(seed=seed).epsilon_lower for seed in range(audits))


def tightness():
    for name, mechanism in [
        ("Randomized response", response),
        ("Unary encoding, 25 items", unary),
        ("Local hashing, no features given", hashing),
        ("25-ary response", wide_response),
    ]:
        for epsilon in (0.5, 1, 2, 4, 8):
            share = median_bound(partial(mechanism, epsilon=epsilon), [0, 1], epsilon) / epsilon
            work, target = f"{name}, ε = {epsilon}", 0.95 if epsilon == 8 else 0.97
            goal = () if mechanism is wide_response else (f"{target} ε", share >= target)
            harness.report(work, f"{share:.3f} ε", *goal)
    never_stops = runpy.run_path(str(BUGS / "sparse_vectors.py"))["never_stops"]
    bound = median_bound(never_stops, [[0] * 5 + [1] * 5, [1] * 5 + [0] * 5], 1, audits=21)
    harness.report("Sparse vector that never stops (truly 4.40)", f"{bound:.2f}", "4.0", bound >= 4)


def speed():
    rng = np.random.default_rng(0)
    for name, mechanism in [
        ("binary response", response),
        ("unary encoding", unary),
        ("local hashing", hashing),
    ]:
        function = partial(mechanism, epsilon=1.0)
        times = harness.race(
            {
                "numpy": lambda f=function: [f(x, RUNS, rng) for x in (0, 1)],
                "attack": partial(
                    attack_function, function, [0, 1], epsilon=1, runs=RUNS, workers=1
                ),
            },
            repeats=5,
        )
        ratio = times["attack"] / times["numpy"]
        measured = f"{times['attack'] * 1000:.0f} ms, {ratio:.1f}× drawing the samples in numpy"
        goal = ("10×", ratio <= 10) if mechanism is response else ()
        harness.report(f"Time, on {name}", measured, *goal)


def alarms():
    """Each mechanism's true ε is exactly the claim, which is the hardest case."""
    for name, mechanism, audits, runs in [
        ("response, 2,000 runs", response, 1000, 2000),
        ("noisy count, 2,000 runs", count, 1000, 2000),
        ("unary encoding, 2,000 runs", unary, 200, 2000),
        ("response, early stopping to 10⁶ runs", response, 1000, None),
        ("noisy count, early stopping to 10⁶ runs", count, 200, None),
    ]:
        audit = partial(attack_function, partial(mechanism, epsilon=1.0), [0, 1], epsilon=1.0)
        accused = sum(
            audit(runs=runs, seed=seed, seconds=math.inf, workers=1).verdict == "violation"
            for seed in range(audits)
        )
        measured = f"{accused} of {audits:,}"
        harness.report(f"False alarms: {name}", measured, "5%", accused <= 0.05 * audits)


if __name__ == "__main__":
    for part in (tightness, speed, alarms):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
