"""Sweeps: what a second core buys, in wall time on a quiet machine, and what spreading costs."""

import os
import subprocess
import sys
import time

import harness
from deniable.lab import sweep
from deniable.protocols.local.share import share

SWEEPS = {
    "A grid": "masked-parity masked-parity-one-round --vary d=8,12 --users 100000 --trials 300",
    "One search": "masked-parity-one-round --d 12 --target-error 0.1 --trials 200",
}


def wall_seconds(line: str, workers: int) -> float:
    command = [sys.executable, "-m", "deniable.lab.cli", "sweep", *line.split(), "--seed", "1"]
    start = time.perf_counter()
    subprocess.run([*command, "--workers", str(workers)], check=True, capture_output=True)
    return time.perf_counter() - start


def two_cores() -> None:
    for name, line in SWEEPS.items():
        load = f", at load {os.getloadavg()[0]:.1f}" if hasattr(os, "getloadavg") else ""
        turns = [[wall_seconds(line, workers) for workers in (1, 2)] for _ in range(2)]
        one, two = map(min, zip(*turns, strict=True))
        measured = f"{one:.1f} s and {two:.1f} s with start-up, {one / two:.2f}×{load}"
        harness.report(f"{name}, on one core and on two", measured, "1.7×", one / two >= 1.7)


def overhead(trials: int = 1000, users: int = 10_000) -> None:
    def loop() -> None:
        for seed in range(trials):
            share().run(share().instance(users, seed=seed), seed=seed, engine="batch").compare()

    seconds = harness.race(
        {"loop": loop, "sweep": lambda: sweep(share, users=users, trials=trials, workers=1)}
    )
    each, ratio = seconds["sweep"] / trials * 1e3, seconds["sweep"] / seconds["loop"]
    harness.report("A trial of `share`, 10,000 users", f"{each:.2f} ms, {ratio:.2f}× a plain loop")


if __name__ == "__main__":
    overhead()
    two_cores()
