"""Draws batches here, or on all cores once that pays.

The rule: no two batches share coins. Each has a seed of its own, which also sets the global
generators, so where a batch is drawn makes no difference to code that obeys its seed.

Without fork a worker imports the code afresh, and so lacks whatever this process did to it. Such
workers are used only if they repeat a batch of this process exactly.
"""

import contextlib
import gc
import multiprocessing
import os
import pickle
import random
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from ...mechanisms import whole
from ._table import Batch


class Job(NamedTuple):
    """So many runs of the input with this index."""

    source: int
    size: int
    seed: int


Draw = Callable[[Job], Batch]

_WORTH_FORKING_S = 0.5
_WORTH_SPAWNING_S = 4.0
_PIPE_BYTES_PER_S = 100e6
_installed: list[Draw] = []


class Workers:
    """A context in which to draw. On leaving it, the global generators are as they were."""

    def __init__(self, draw: Draw, count: int | None) -> None:
        self._draw = draw
        self._count = _cores() if count is None else whole("workers", count)
        self._can_fork = _start_method() == "fork"
        self._pool: ProcessPoolExecutor | None = None
        self._seconds = self._runs = self._bytes = 0.0
        self._is_warm = False

    def __enter__(self) -> Self:
        self._restore_generators = saved_generators()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()
        self._restore_generators()

    def draw(self, jobs: Sequence[Job]) -> Iterator[Batch]:
        """The jobs' batches, in order."""
        left = sum(job.size for job in jobs)
        for done, job in enumerate(jobs):
            if self._pool is None and self._would_pay(left):
                self._start(job)
            if self._pool is not None:
                yield from self._spread(self._pool, jobs[done:])
                return
            start = time.perf_counter()
            batch = _seeded(self._draw, job)
            if self._is_warm:  # the first batch pays for imports and compiling
                self._seconds += time.perf_counter() - start
                self._runs += job.size
                self._bytes += batch.nbytes
            self._is_warm = True
            left -= job.size
            yield batch

    def _would_pay(self, runs: int) -> bool:
        if self._count == 1 or self._seconds <= self._bytes / _PIPE_BYTES_PER_S:
            return False
        least = _WORTH_FORKING_S if self._can_fork else _WORTH_SPAWNING_S
        return runs * self._seconds / self._runs > least

    def _start(self, job: Job) -> None:
        """Start a pool, unless the code cannot go there or takes its coins along."""
        count, self._count = self._count, 1
        if multiprocessing.current_process().daemon:
            return
        size = min(max(32, job.size), 256)
        trial = Job(job.source, size, job.seed ^ 1)
        with contextlib.suppress(Exception):  # an error of the code's own will come again here
            draw = self._draw if self._can_fork else pickle.dumps(self._draw)
            context = multiprocessing.get_context("fork" if self._can_fork else "spawn")
            self._pool = ProcessPoolExecutor(count, context, _install, (draw,))
            future = self._submit(self._pool, trial)
            here = _seeded(self._draw, Job(job.source, size, job.seed ^ 2))
            there = future.result()
            is_faithful = self._can_fork or _are_equal(_seeded(self._draw, trial), there)
            if is_faithful and not _share_coins(here, there):
                return
        self._stop()

    def _submit(self, pool: ProcessPoolExecutor, job: Job) -> Future[Batch]:
        """This may spawn a worker, which would run the user's script again if it knew of one."""
        script = sys.modules["__main__"]
        if not self._can_fork:
            sys.modules["__main__"] = ModuleType("__main__")
        try:
            return pool.submit(_work, job)
        finally:
            sys.modules["__main__"] = script

    def _spread(self, pool: ProcessPoolExecutor, jobs: Iterable[Job]) -> Iterator[Batch]:
        waiting: deque[tuple[Job, Future[Batch]]] = deque()

        def oldest() -> Batch:
            job, future = waiting.popleft()
            try:
                return future.result()
            except Exception:  # here it raises again, with its own type and traceback
                return _seeded(self._draw, job)

        for job in jobs:
            try:
                future = self._submit(pool, job)
            except (BrokenProcessPool, OSError) as error:
                future = Future[Batch]()
                future.set_exception(error)
            waiting.append((job, future))
            if len(waiting) > 3 * _cores():
                yield oldest()
        while waiting:
            yield oldest()

    def _stop(self) -> None:
        if self._pool is not None:
            processes = list(getattr(self._pool, "_processes", {}).values())
            self._pool.shutdown(wait=False, cancel_futures=True)
            for process in processes:  # after Ctrl-C they may be deep in a batch
                process.kill()
            self._pool = None


def saved_generators() -> Callable[[], None]:
    """A function that puts the global generators back as they are now."""
    python, numpy = random.getstate(), np.random.get_state()

    def restore() -> None:
        random.setstate(python)
        np.random.set_state(numpy)

    return restore


def _start_method() -> str:
    """The program's choice, or else the system's: macOS can fork, but not safely."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    return chosen or multiprocessing.get_all_start_methods()[0]


def _cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return min(os.cpu_count() or 1, 61)  # Windows waits on no more


def _are_equal(one: Batch, other: Batch) -> bool:
    return one.blocks.keys() == other.blocks.keys() and all(
        np.array_equal(block.values, other.blocks[name].values)
        for name, block in one.blocks.items()
    )


def _share_coins(one: Batch, other: Batch) -> bool:
    """Whether a column varies alike under two seeds, as if a hidden generator was copied."""
    for name, block in one.blocks.items():
        twin = other.blocks.get(name)
        if twin is not None and twin.values.shape == block.values.shape:
            changes = (block.values[1:] != block.values[:-1]).sum(0)
            if ((changes >= 8) & (block.values == twin.values).all(0)).any():
                return True
    return False


def _seeded(draw: Draw, job: Job) -> Batch:
    # Python and numpy use one algorithm, so each needs a seed of its own.
    words = np.random.SeedSequence([job.seed, 1]).generate_state(9)
    random.seed(words[:4].tobytes())
    np.random.seed(words[4:8])
    if "numba" in sys.modules:
        _numba_seeder()(int(words[8]))
    return draw(job)


@cache
def _numba_seeder() -> Callable[[int], None]:
    """Compiled code has generators of its own, which only compiled code can seed."""

    def seed(value: int) -> None:
        np.random.seed(value)
        random.seed(value ^ 0x5BD1E995)

    return sys.modules["numba"].njit(seed)


def _install(draw: Draw | bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(Exception):  # then the trial fails, and no traceback is printed
        _installed[:] = [pickle.loads(draw) if isinstance(draw, bytes) else draw]
    _reseed_copied_generators()


def _work(job: Job) -> Batch:
    return _seeded(_installed[0], job)


def _reseed_copied_generators() -> None:
    """Give every generator object fresh coins. Two in one state stay so, for that is a bug."""
    seeds: dict[bytes, int] = {}

    def seed_for(state: object) -> int:
        return seeds.setdefault(pickle.dumps(state), int.from_bytes(os.urandom(16)))

    everything: list[Any] = gc.get_objects()
    for thing in everything:
        kind: Any = type(thing)  # pyright: ignore[reportUnknownVariableType]
        with contextlib.suppress(NotImplementedError, TypeError):
            if issubclass(kind, random.Random):
                thing.seed(seed_for(thing.getstate()))
            elif issubclass(kind, np.random.BitGenerator):
                thing.state = kind(seed_for(thing.state)).state
    if "torch" in sys.modules:
        sys.modules["torch"].seed()
