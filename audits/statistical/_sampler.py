"""Fresh runs of each input, in batches whose sizes and seeds owe nothing to the clock."""

import math
import time
from collections.abc import Iterator, Sequence

import numpy as np

from ...mechanisms import positive, whole
from .._findings import Progress
from ._table import Batch
from ._workers import Job, Workers

_BATCH_BYTES = 1 << 22
_MOST_IN_BATCH = 1 << 16
_FIRST_BATCH = 16


class Sampler:
    """Attributes:
    expected: How many runs the progress report is to count up to.
    """

    def __init__(
        self, workers: Workers, seed: int | None, progress: Progress | None, label: str
    ) -> None:
        self._workers, self._progress, self._label = workers, progress, label
        entropy = None if seed is None else whole("seed", seed, 0)
        self.rng = np.random.default_rng(entropy)
        self.bytes_per_run = 0.0
        self.drawn = self.expected = 0

    def draw(self, sources: Sequence[int], runs: int) -> Iterator[tuple[int, Batch]]:
        """`runs` runs of each source, in batches that take turns."""
        if not self.bytes_per_run:  # the first runs show how many fit in a batch
            first = min(runs, _FIRST_BATCH)
            batches = list(self._draw(sources, [first]))
            self.bytes_per_run = max(1.0, *(batch.nbytes / first for _, batch in batches))
            yield from batches
            runs -= first
        most = min(_MOST_IN_BATCH, max(_FIRST_BATCH, _BATCH_BYTES / self.bytes_per_run))
        count = max(math.ceil(runs / most), min(4, runs // 32), min(1, runs))
        yield from self._draw(sources, [(runs + i) // count for i in range(count)])

    def _draw(self, sources: Sequence[int], sizes: list[int]) -> Iterator[tuple[int, Batch]]:
        seeds = iter(self.rng.integers(2**63, size=len(sources) * len(sizes)).tolist())
        jobs = [Job(source, size, next(seeds)) for size in sizes for source in sources]
        for job, batch in zip(jobs, self._workers.draw(jobs), strict=True):
            self.drawn += job.size
            if self._progress:
                self._progress(self._label, self.drawn, max(self.drawn, self.expected))
            yield job.source, batch


class Clock:
    """Tells work that doubles at each stage when to stop, to take about `seconds` in all."""

    def __init__(self, seconds: float | None) -> None:
        if seconds is None:
            seconds = 20.0
        self.seconds = seconds if seconds == math.inf else positive("seconds", seconds)
        self._start = self._lap = time.perf_counter()

    def stages_left(self) -> float:
        """How many more stages fit, judging by the one that just ended."""
        now = time.perf_counter()
        last, self._lap = now - self._lap, now
        left = 1.3 * self.seconds - (now - self._start)
        return math.log2(1 + max(0.0, left) / (2 * last + 1e-9))
