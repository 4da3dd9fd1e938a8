"""Accuracy, time and memory of `marginals` on census records, at ε = 1 and δ = 10⁻⁹.

`--aim PYTHON` also times AIM, under an interpreter that has the package dpmm. It gets 16 rounds
of 100 iterations, far fewer than its defaults, under which it takes minutes.
"""

import harness  # isort: skip

import argparse
import csv
import itertools
import subprocess
from pathlib import Path

import numpy as np
from deniable.actors import protocol
from deniable.mechanisms import Coins, YesNo
from deniable.protocols.central.marginals import cell_errors, marginals, open_session

ADULT = Path(__file__).parent.parent / "tests" / "data" / "adult64.csv"
SEEDS = 10
AIM = """
import sys, time, pandas
from dpmm.models.aim import AIM
table = pandas.read_csv(sys.argv[1]).iloc[:, :16]
start = time.process_time()
domain = dict.fromkeys(table, 2)
AIM(1.0, 1e-9, degree=3, rounds=16, n_iters=100, domain=domain, n_jobs=1).fit(table)
print(time.process_time() - start)
"""


def adult(d):
    return np.asfortranarray(np.loadtxt(ADULT, np.int8, delimiter=",", skiprows=1)[:, :d] > 0)


def release(bits, seed=0, method="release"):
    return marginals(method=method, neighbours="add-remove").run(bits, seed=seed).result


def exact_tables(bits):
    """All cells of all 3-way tables, with no privacy: a matrix product for each column."""
    n, d = bits.shape
    z = 1.0 - 2.0 * bits
    ones, pairs, triples = z.sum(axis=0), z.T @ z, np.array([(z.T * column) @ z for column in z.T])
    i, j, k = np.array([*itertools.combinations(range(d), 3)]).T
    parities = [n + 0 * i, ones[i], ones[j], pairs[i, j], ones[k], pairs[i, k], pairs[j, k]]
    signs = [[(-1) ** (a & b).bit_count() for b in range(8)] for a in range(8)]
    return np.transpose([*parities, triples[i, j, k]]) @ signs / (8 * n)


def release_64():
    release(adult(64))


@protocol(model="central", domain=YesNo())
async def all_disjunctions(analyst, *, method, epsilon=1.0, delta=1e-9):
    sets = [names for j in (1, 2, 3) for names in itertools.combinations(analyst.columns, j)]
    session = await open_session(
        analyst, method=method, epsilon=epsilon, delta=delta, queries=len(sets)
    )
    shares = np.zeros(len(sets))
    for at in analyst.coins.permutation(len(sets)).tolist():
        shares[at] = (await session.disjunction(*sets[at])).value  # a refusal would raise
    return shares


def accuracy():
    for d, targets in [(16, (0.0017, 0.009)), (64, (0.0030, 0.040))]:
        bits = adult(d)
        for method in ("release", "raw"):
            errors = [cell_errors(release(bits, seed, method), bits) for seed in range(SEEDS)]
            mean, worst = np.mean(errors, axis=0)
            goal = ["{} / {}".format(*targets), bool(mean <= targets[0] and worst <= targets[1])]
            work = f"{method}, {d} columns: mean / max error"
            harness.report(work, f"{mean:.5f} / {worst:.4f}", *goal if method == "release" else ())


def untuned():
    """A table on which no setting was tuned: where 10,000 babies' names have their vowels."""
    with open(ADULT.with_name("baby-names-1950.csv"), encoding="ascii") as file:
        names, counts = zip(*[*csv.reader(file)][1:], strict=True)
    totals = np.cumsum([*map(int, counts)])
    drawn = totals.searchsorted(Coins(seed=1).below(int(totals[-1]), 10_000), "right")
    ends = (name.ljust(7)[:7] + name.rjust(7)[-7:] for name in (names[at] for at in drawn))
    bits = np.array([[letter in "aeiouy" for letter in both.lower()] for both in ends])
    for method in ("release", "raw", "online", "pmw", "per-query", "tuv"):
        errors = (
            np.mean(
                [marginals(method=method, k=k).run(bits, seed=s).compare().error for s in range(5)]
            )
            for k in (1, 2, 3, 4)
        )
        measured = " / ".join(f"{error:.4f}" for error in errors)
        harness.report(f"{method}, vowels of names: mean error at k = 1 / 2 / 3 / 4", measured)


def speed(aim_python):
    bits = adult(16)
    ours = harness.cpu_seconds(lambda: release(bits))
    if aim_python:
        shown = subprocess.check_output([aim_python, "-c", AIM, ADULT], text=True)
        aim = float(shown.split()[-1])
        measured = f"{ours:.2f} s, AIM {aim:.0f} s: {aim / ours:.0f}×"
        harness.report("release, 16 columns: CPU", measured, "10× faster", aim >= 10 * ours)
    else:
        harness.report("release, 16 columns: CPU", f"{ours:.2f} s")
    bits = adult(64)
    times = harness.race({"ours": lambda: release(bits), "numpy": lambda: exact_tables(bits)})
    ratio = times["ours"] / times["numpy"]
    measured = f"{times['ours']:.2f} s, exact tables {times['numpy']:.2f} s: {ratio:.1f}×"
    harness.report("release, 64 columns: CPU", measured, "within 10×", ratio <= 10)
    _, peak = harness.in_fresh_process(release_64)
    harness.report("release, 64 columns: memory", f"{peak:.0f} MB", "1 GB", peak < 1000)


def online(seeds=3):
    bits = adult(64)
    sets = [[*s] for j in (1, 2, 3) for s in itertools.combinations(range(64), j)]
    truth = [bits[:, columns].any(axis=1).mean() for columns in sets]
    ours, noisy = (
        np.mean(
            [abs(all_disjunctions(method=m).run(bits, seed=s).result - truth) for s in range(n)]
        )
        for m, n in [("online", seeds), ("per-query", 1)]
    )
    work = f"online, 64 columns, {len(sets):,} disjunctions, none refused: mean error"
    harness.report(work, f"{ours:.4f}, per-query {noisy:.4f}", "half", bool(ours <= noisy / 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aim", metavar="PYTHON")
    aim_python = parser.parse_args().aim
    accuracy()
    untuned()
    speed(aim_python)
    online()
