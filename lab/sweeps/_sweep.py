"""From protocols and a grid to rows."""

import math
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import attrs

from ...actors import Network
from ...audits.lowlevel import cores
from ...mechanisms import ParameterError, positive, whole
from ._grid import Cell, Entrant, cells_of
from ._intervals import mean_error
from ._notices import Measured, summarised
from ._populations import Source
from ._rows import Row, Sweep
from ._search import Search, Steps
from ._spreading import spread
from ._trials import Job, Trials
from ._workers import Workers, on_dask, on_this_machine

DEFAULT_TRIALS = 100
DEFAULT_MAX_USERS = 10_000_000
_FEWEST_SEARCH_TRIALS = 2
_TRIALS_OF_A_SEARCH = 6  # roughly, for each trial of its last row
_OWN_SIZES = "The rows ran on different numbers of users, each its default. --users N fixes that."
_OWN_DATA = (
    "These protocols make their sample data in different ways, so their errors may not be "
    "comparable. --data gives all of them one source."
)


def sweep(
    *protocols: Entrant | Sequence[Entrant],
    vary: Mapping[str, Iterable[Any]] | None = None,
    parameters: Mapping[str, Any] | None = None,
    users: int | None = None,
    trials: int = DEFAULT_TRIALS,
    target_error: float | None = None,
    max_users: int = DEFAULT_MAX_USERS,
    data: Any = None,
    counts: Any = None,
    missing: Any = None,
    categories_from_data: bool = False,
    network: Network | None = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    on_progress: Callable[[Sweep, float], None] = lambda finished, share: None,
) -> Sweep:
    """Measure each protocol's mean error at every combination of the varied values.

    A combination that a protocol refuses gets a row with a `note`. Any error that ends the sweep,
    Ctrl-C too, carries the finished rows as its `sweep`. A sweep of real data is not private.

    Args:
        protocols: Protocols, with or without parameters, or names as the command line takes them.
        vary: Values for parameters, `users`, `latency` or `dropout`. A protocol that lacks a
            parameter is not run again for each of its values.
        parameters: Fixed values, for each protocol that has the parameter.
        users: In each trial. By default, as many as in `data`, or in the protocol's sample data.
        trials: Runs for each row, each on data and coins of its own.
        target_error: Search for the number of users at which the mean error falls to this.
        max_users: Where that search gives up.
        data: Rows to draw from, with replacement, in place of the protocols' sample data.
        counts: How many people each row of `data` stands for.
        missing: A value for empty cells. Without it, those rows are never drawn.
        categories_from_data: Read `categories`, or `low` and `high`, from the whole of `data`.
        network: Latency and dropouts.
        seed: Gives the same rows on any number of workers, and on Dask.
        workers: The most processes to use. By default, one for each core, once that pays.
        scheduler: The address of a Dask scheduler, or a `distributed.Client`, to run trials on.
        on_progress: Is called now and then with the finished rows, and the share of work done.
    """
    vary, fixed = vary or {}, {**(parameters or {}), **({} if users is None else {"users": users})}
    cells = cells_of(_flattened(protocols), fixed, vary, network or Network())
    trials = whole("trials", trials, least=1 if target_error is None else _FEWEST_SEARCH_TRIALS)
    if target_error is not None:
        target_error, max_users = (
            positive("target_error", target_error),
            whole("max_users", max_users),
        )
        if "users" in fixed or "users" in vary:
            raise ParameterError("A target error finds the number of users, so give none.")
    if data is None and (counts is not None or missing is not None or categories_from_data):
        raise ParameterError("counts, missing and categories_from_data apply only to data.")
    source = None if data is None else Source(data, counts, missing, categories_from_data)
    master = secrets.randbits(128) if seed is None else whole("seed", seed, least=0)
    jobs = [Job(cell, source and source.population(cell.bound), master) for cell in cells]
    steps = [
        _measured(cell, cell.users, trials)
        if target_error is None
        else _searched(cell, Search(target_error, trials, max_users))
        for cell in cells
    ]
    rows: dict[int, Measured] = {}
    notices = {n: None for job in jobs if job.population for n in job.population.notices}
    if data is None and len({cell.bound.protocol.plan.hooks["instance"] for cell in cells}) > 1:
        notices[_OWN_DATA] = None
    found, trials_done = Sweep((), tuple(vary), target_error, tuple(notices)), 0
    expected = len(cells) * trials * (1 if target_error is None else _TRIALS_OF_A_SEARCH)
    try:
        with _workers(jobs, workers, scheduler, expected) as pool:
            on_progress(found, 0.0)
            for position, size, results in spread(steps, pool):
                if results:
                    rows[position] = results[0]
                    measured = [rows[each] for each in sorted(rows)]
                    found = attrs.evolve(
                        found,
                        rows=tuple(row for row, _ in measured),
                        notices=(*notices, *summarised(measured, found.varied), *pool.notices),
                    )
                trials_done += size
                done = len(rows) if target_error else max(len(rows), trials_done / trials)
                on_progress(found, done / len(cells))
    except BaseException as error:
        vars(error)["sweep"] = found
        raise
    if all(row.error is None for row in found):
        raise ParameterError(found[0].note)
    if target_error is None and cells[0].users is None and _differ_in_size(found):
        return attrs.evolve(found, notices=(*found.notices, _OWN_SIZES))
    return found


def _differ_in_size(rows: Sweep) -> bool:
    return len({row.users for row in rows if row.error is not None}) > 1


def _flattened(given: Any) -> list[Entrant]:
    if given.__class__ not in (list, tuple):
        return [given]
    return [entrant for each in given for entrant in _flattened(each)]


def _workers(
    jobs: list[Job], count: int | None, scheduler: Any, expected: int
) -> AbstractContextManager[Workers]:
    if scheduler is not None:
        if count is not None:
            raise ParameterError("Give workers or a scheduler, not both: a cluster has its own.")
        return on_dask(jobs, scheduler)
    count = cores() if count is None else whole("workers", count, most=1024)
    return on_this_machine(jobs, count, expected)


def _measured(cell: Cell, users: int | None, trials: int) -> Steps[Measured]:
    outcome = yield Trials(users, range(trials))
    if isinstance(outcome, str):
        return _row(cell, users, note=outcome), []
    mean = mean_error([score.error for score in outcome])
    spent = [score.epsilon for score in outcome if score.epsilon is not None]
    details = dict(outcome[0].details or {})
    counted = details.pop("users")
    row = _row(
        cell,
        users or counted,
        trials=trials,
        error=mean.value,
        low=mean.low,
        high=mean.high,
        **details,
        epsilon=max(spent, default=None),
        cpu_seconds=math.fsum(score.cpu_seconds for score in outcome) / trials,
    )
    return row, [notice for score in outcome for notice in score.notices]


def _searched(cell: Cell, search: Search) -> Steps[Measured]:
    need = yield from search.run()
    if (users := need.users or need.low) is None:
        return _row(cell, None, note=need.refusal), []
    # The search chose this size by its own trials' luck, so the reported error needs fresh ones.
    row, notices = yield from _measured(cell, users, search.trials)
    if need.users is not None:
        return attrs.evolve(row, users_low=need.low, users_high=need.high), notices
    more = f"More were refused: {need.refusal}" if need.refusal else "Raise --max-users to go on."
    note = f"The target was not reached with {users:,} users. {more}"
    parameters = row.parameters | {"users": None}
    return attrs.evolve(row, parameters=parameters, users=None, users_low=users, note=note), notices


def _row(cell: Cell, users: int | None, **measures: Any) -> Row:
    parameters = cell.shown | {"users": users}
    return Row(protocol=cell.bound.protocol.name, parameters=parameters, users=users, **measures)
