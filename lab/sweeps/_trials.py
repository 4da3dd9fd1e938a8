"""The work that is sent to a worker: some trials of one cell.

A trial's coins depend on the sweep's seed, its users and its number, never on who runs it. So
rows are the same however they are spread, and protocols meet the same instances.
"""

import gc
import hashlib
import math
import pickle
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

import attrs

from ...actors import Instance, Run
from ...mechanisms import NoAnswersError, ParameterError
from .._quiet import run_quietly
from ._grid import Cell
from ._populations import Population


class Trials(NamedTuple):
    """Those of a search use other coins than those that are reported."""

    users: int | None
    numbers: range
    searching: bool = False


class Score(NamedTuple):
    """`details` are a row's fields that only its first trial is asked for."""

    error: float
    epsilon: float | None
    cpu_seconds: float
    notices: Sequence[str] = ()
    details: dict[str, Any] | None = None


Outcome = list[Score] | str
"""A score for each trial, or the first reason for which the protocol refused to run."""


@attrs.frozen(eq=False)
class Job:
    cell: Cell
    population: Population | None
    seed: int

    def run(self, trials: Trials, reseed: Callable[[int], None]) -> Outcome:
        """`reseed` sets the generators that a hook or script may draw from, besides its coins."""
        try:
            return [_tidied(self._trial(trials, number, reseed)) for number in trials.numbers]
        except (ParameterError, NoAnswersError) as refusal:
            return str(refusal)
        except Exception as error:
            users = "" if trials.users is None else f", with {trials.users:,} users"
            error.add_note(f"In a trial of {self.cell.bound}{users}.")
            raise

    def digests(self, reseed: Callable[[int], None]) -> tuple[bytes, bytes]:
        """Hashes of a spare trial's data, and of its outcome too, to compare copies of the code."""
        reseed(self.seed)
        data, digest = self._instance(self.cell.users, self.seed), hashlib.sha256()
        pickler = pickle.Pickler(cast(Any, SimpleNamespace(write=digest.update)))
        pickler.fast = True  # so that it does not matter which equal values are one object
        with suppress(Exception):
            pickler.dump((data.data, data.counts))
        of_data = digest.digest()
        with suppress(Exception):  # a trial will meet the error too, and report it
            run = self._run(data, self.seed)
            digest.update(repr((run.transcript.result, run.compare().error)).encode())
        return of_data, digest.digest()

    def _run(self, data: Instance, seed: int) -> Run[Any]:
        cell, missing = self.cell, self.population and self.population.missing
        return run_quietly(
            cell.bound, data, seed=seed, engine="batch", network=cell.network, missing=missing
        )

    def _trial(self, trials: Trials, number: int, reseed: Callable[[int], None]) -> Score:
        name = repr((self.seed, trials.users, trials.searching, number)).encode()
        seed = int.from_bytes(hashlib.sha256(name).digest()[:16], "little")
        reseed(seed)
        data = self._instance(trials.users, seed)
        start = time.process_time()
        run = self._run(data, seed)
        seconds = time.process_time() - start
        error = run.compare().error
        if not math.isfinite(error):
            raise ParameterError(f"A trial's error is {error}, so there is no mean.")
        if number or trials.searching:
            return Score(error, run.epsilon, seconds, run.notices)
        transcript = run.transcript
        details = {
            "users": transcript.users,
            "rounds": transcript.rounds,
            "bytes": transcript.summary.bytes,
            # Every trial is seeded, which says nothing about the protocol.
            "caveats": tuple(c for c in transcript.caveats if not c.startswith("Seeded:")),
        }
        return Score(error, run.epsilon, seconds, run.notices, details)

    def _instance(self, users: int | None, seed: int) -> Instance:
        bound, population = self.cell.bound, self.population
        if population is None:
            return bound.instance(users, seed=seed)
        for_curator = bound.protocol.plan.model == "central"
        return population.sample(users or population.size, seed, for_curator=for_curator)


def _tidied(score: Score) -> Score:
    """Free a large trial's data. It sits in cycles, and the collector counts objects, not bytes."""
    if score.cpu_seconds > 0.01:
        gc.collect(2 if score.cpu_seconds > 0.5 else 1)
    return score
