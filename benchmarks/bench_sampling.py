"""Bytes and CPU of two-party sampling, set-up included and summed over the parties.

    python benchmarks/bench_sampling.py [--mpyc PYTHON] [--peer-file FILE] [--plot IMAGE] [--large]

PYTHON is an interpreter that has mpyc, numpy and gmpy2. Without it, or a file of its earlier
results, the comparisons with MPyC are left out.
"""

from harness import report  # isort: skip

import argparse
import json
import math
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from deniable.protocols.two_party import exponential_mechanism, l1_sample, lp_sample

SAMPLERS = {"l1": l1_sample, "l2": lp_sample}
LOG_SIZES = {"l1": [8, 10, 12, 14, 17, 20], "l2": [8, 10, 12, 14, 17]}


def cost(bound, data=None, seed=1):
    data = bound.instance(seed=seed) if data is None else data
    began = time.process_time()
    run = bound.run(data, seed=seed)
    return {"cpu_s": time.process_time() - began, "bytes": run.transcript.summary.bytes}


def run_mpyc(python, job, log_n):
    with ExitStack() as stack:
        free = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        addresses = [f"-P127.0.0.1:{each.getsockname()[1]}" for each in free]
    command = [python, Path(__file__).with_name("mpyc_sampler.py"), job[1], str(log_n), *addresses]
    with ExitStack() as stack:
        parties = []
        for party in range(3):
            arguments = [*command, f"-I{party}", "--no-log"]
            parties.append(stack.enter_context(subprocess.Popen(arguments, stdout=subprocess.PIPE)))
            stack.callback(parties[-1].kill)
        rows = [json.loads(party.communicate(timeout=600)[0]) for party in parties]
    return {"job": job, "log_n": log_n, **{key: sum(row[key] for row in rows) for key in rows[0]}}


def peer_costs(python, file):
    """MPyC's costs by (job, log n): those in the file, and the rest measured and added to it."""
    lines = file.read_text().splitlines() if file and file.exists() else []
    known = {(row["job"], row["log_n"]): row for row in map(json.loads, lines)}
    for job, sizes in LOG_SIZES.items() if python else ():
        for log_n in sizes:
            if (job, log_n) not in known:
                known[job, log_n] = run_mpyc(python, job, log_n)
    if file and python:
        file.write_text("".join(json.dumps(row) + "\n" for row in known.values()))
    return known


def said(row):
    return f"{row['bytes'] / 1e3:,.0f} kB, {row['cpu_s']:.2f} s"


def compare(ours, peer):
    for (job, log_n), row in ours.items():
        theirs = f" (MPyC: {said(peer[job, log_n])})" if (job, log_n) in peer else ""
        report(f"{job.upper()}, n = 2^{log_n}", said(row) + theirs)
    l1, l2 = ours["l1", 20], ours["l2", 17]
    report("L1, n = 2^20", said(l1), "at most 450 kB", l1["bytes"] <= 450e3)
    growth = l1["bytes"] / ours["l1", 14]["bytes"]
    report("L1, bytes at 2^20 over bytes at 2^14", f"{growth:.3f}", "at most 1.1", growth <= 1.1)
    for case, key, target in [(("l1", 20), "bytes", 150), (("l1", 20), "cpu_s", 3),
                              (("l2", 17), "bytes", 2)]:  # fmt: skip
        if case in peer:
            ratio = peer[case][key] / ours[case][key]
            work = f"{case[0].upper()}, n = 2^{case[1]}, MPyC's {key} over ours"
            report(work, f"{ratio:.1f}×", f"at least {target}×", ratio >= target)
    report("L2, n = 2^17", said(l2), "at most 12 MB", l2["bytes"] <= 12e6)
    ratio = cost(l1_sample(samples=10**5, length=2**20))["cpu_s"] / l1["cpu_s"]
    work = "CPU of 10^5 ideal L1 samples over one real, n = 2^20"
    report(work, f"{ratio:.2f}", "at most 1", ratio <= 1)


def selection(success=0.3, runs=3000):
    """The count of trials has so long a tail that a few real runs say little about its mean.

    Its law depends on the chance of success alone, so small runs count the trials, and large real
    ones that never succeed price them. Trials in one block cost less than that, never more.
    """
    alice, bob = np.zeros((2, 2**20))
    alice[0], bob[1] = 1000, 1000
    one, two = (cost(exponential_mechanism(backend="real", cap=c), (alice, bob)) for c in (1, 2))
    bob[1] = -6 * math.log(success)  # alice is set on item 0, which bob then keeps with this chance
    trials = []
    for seed in range(runs):
        run = exponential_mechanism().run((alice[:2], bob[:2]), seed=seed, views=["alice"])
        trials.append(sum(map(len, run.views["alice"].received)) - (run.result != [None]))
    each, mean = two["bytes"] - one["bytes"], np.mean(trials)
    total, slow = one["bytes"] + each * (mean - 1), np.quantile(trials, 0.95)
    report(
        f"Exponential mechanism, n = 2^20, r = {success}, mean",
        f"{total / 1e3:,.0f} kB: {mean:.1f} trials (1 run in 20 takes {slow:.0f} or more) "
        f"of {each / 1e3:.0f} kB and {two['cpu_s'] - one['cpu_s']:.1f} s",
        "at most 1.5 MB",
        total <= 1.5e6,
    )


def plot(ours, peer, path):
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for axes, job in zip(figure.subplots(1, 2, sharey=True), SAMPLERS, strict=True):
        for label, costs, style in (("deniable, 2 parties", ours, "o-"), ("MPyC, 3", peer, "s-")):
            points = sorted((2**n, row["bytes"]) for (j, n), row in costs.items() if j == job)
            if points:
                axes.plot(*zip(*points, strict=True), style, label=label)
        ends = np.array([2**8, 2**20])
        axes.plot(ends, 8 * ends, "--", color="0.3", label="a vector in the clear, 8 bytes each")
        axes.plot(ends, 2 * ends, ":", color="0.3", label="the same at 2 bytes each")
        axes.set(yscale="log", xlabel="length n", title=f"One {job.upper()} sample")
        axes.set_xscale("log", base=2)
        axes.yaxis.set_major_formatter(EngFormatter("B"))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("traffic, set-up included")
    figure.axes[1].legend(loc="lower right", fontsize="small")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpyc", metavar="PYTHON")
    parser.add_argument("--peer-file", type=Path, help="MPyC's results, to reuse and add to")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--large", action="store_true", help="add L2 at 2^20: over a minute")
    options = parser.parse_args()
    cases = [(job, log_n) for job, sizes in LOG_SIZES.items() for log_n in sizes]
    cost(l1_sample(backend="real", length=2**14))  # loads the libraries
    ours = {
        (job, log_n): cost(SAMPLERS[job](backend="real", length=2**log_n))
        for job, log_n in cases + [("l2", 20)] * options.large
    }
    peer = peer_costs(options.mpyc, options.peer_file)
    compare(ours, peer)
    if options.plot:
        plot(ours, peer, options.plot)
    selection()


if __name__ == "__main__":
    main()
