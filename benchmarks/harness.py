"""Times work and prints it beside its target. Every target is a ratio measured in one run."""

import os

for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ.setdefault(_name, "1")  # CPU time would count the spinning of idle threads

import gc  # noqa: E402
import multiprocessing  # noqa: E402
import subprocess  # noqa: E402
import sys  # noqa: E402
import time  # noqa: E402
from collections.abc import Callable  # noqa: E402
from concurrent.futures import ProcessPoolExecutor  # noqa: E402
from typing import Any  # noqa: E402

DENIABLE = [sys.executable, "-m", "deniable.lab.cli"]


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time that `work` takes."""
    return race({"work": work}, repeats)["work"]


def race(rivals: dict[str, Callable[[], object]], repeats: int = 3) -> dict[str, float]:
    """Each rival's least CPU time. They take turns, so that a busy machine slows all alike."""
    best = dict.fromkeys(rivals, float("inf"))
    for _ in range(repeats):
        for name, work in rivals.items():
            gc.collect()
            start = time.process_time()
            work()
            best[name] = min(best[name], time.process_time() - start)
    return best


def race_commands(commands: dict[str, list[str]], repeats: int = 1) -> dict[str, float]:
    """`race`, for whole processes. It needs a Unix."""
    import resource

    best = dict.fromkeys(commands, float("inf"))
    for _ in range(repeats):
        for name, command in commands.items():
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(command, check=True, capture_output=True)
            spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            best[name] = min(best[name], spent)
    return best


def in_fresh_process(work: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    """What a top-level function returns in a process of its own, and that process's peak MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *args).result()


def _with_peak(work: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    result = work(*args)
    if sys.platform == "linux":  # there, getrusage would include the parent's peak
        with open("/proc/self/status") as status:
            return result, next(int(s.split()[1]) for s in status if s.startswith("VmHWM")) / 1024
    import resource

    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def report(work: str, measured: str, target: str = "", met: bool | None = None) -> None:
    verdict = {None: "", True: "met", False: "MISSED"}[met]
    print(f"| {work} | {measured} | {target} | {verdict} |", flush=True)
