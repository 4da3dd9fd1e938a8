"""From parameters and data to a finished run. All input is checked before anything is written."""

import inspect
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, cast

import attrs
import trio

from ..mechanisms import Budget, Coins, ParameterError, whole
from ..transcripts import (
    LOCAL_MODELS,
    MODELS,
    Known,
    Packed,
    Writer,
    pack,
    pack_named,
    unpack_named,
)
from ..transcripts.records import MAX_USERS, Address, End, Header, Model
from ._asking import Asking
from ._containers import as_data, has_columns
from ._data import Data, Numbers, Table
from ._device_tasks import DeviceTasks
from ._devices import Devices
from ._errors import DataError, ModelError, ScriptError
from ._live import Live
from ._network import Network
from ._outcome import UNKNOWN, Comparison, Instance, Run, distance
from ._parsing import Domains, Holding, as_domain, lists_rows, observed_values, parse
from ._performance import Part, Performance
from ._plan import Plan, Script, named_parameters
from ._private_views import Wanted, Witness
from ._runtime import Runtime
from ._world import Intercept

Engine = Literal["auto", "tasks", "batch"]
Holdings = dict[str | None, Holding]
MOST_TASKS_BY_DEFAULT = 10_000
_ANSWERS_BY_TASKS = 500_000  # then `auto` hands a long run over, which changes nothing that is said
MAX_TASKS = 5_000_000


@attrs.frozen(kw_only=True)
class Settings:
    counts: Any = None
    seed: int | None = None
    engine: Engine = "auto"
    model: Model | None = None
    budget: Budget | float | None = None
    scripts: Mapping[int, Script] | None = None
    network: Network | None = None
    out: Any = None
    missing: Any = None
    categories_from_data: bool = False
    views: Wanted | None = None
    instruments: Sequence[trio.abc.Instrument] = ()
    public_seed: int | None = None
    intercept: Intercept | None = None
    transparent: bool = False

    def __attrs_post_init__(self) -> None:
        if self.seed is None and (self.intercept or self.public_seed is not None):
            raise ParameterError("intercept and public_seed are for audits, and need a seed too.")
        if self.transparent and (self.seed is None or self.out is not None):
            raise ParameterError("transparent is for audits: it needs a seed, and writes no file.")


class Launch:
    def __init__(self, plan: Plan, given: Mapping[str, Any], data: Any, settings: Settings) -> None:
        self._plan, self._settings, self._truth = plan, settings, UNKNOWN
        if isinstance(data, Instance):
            given = {**given, **{k: v for k, v in data.parameters.items() if given.get(k) is None}}
            if settings.counts is None:
                self._settings = settings = attrs.evolve(settings, counts=data.counts)
            data, self._truth = data.data, data.truth
        sources = _sources(plan, data, settings)
        first = data[0] if plan.model == "two-party" else data
        self._is_shaped = has_columns(first)
        values = plan.with_defaults(given)
        if settings.categories_from_data:
            values |= _read_from_data(plan, values, sources, settings.missing)
        # Scripts get copies that have been through a transcript, exactly as in a replay.
        known = Known()
        public_values = pack_named(
            {k: values[k] for k in plan.public_parameters if k in values}, known
        )
        self._values = values = values | unpack_named(public_values, known)
        domain = as_domain(plan.hook("domain", values))
        self._holdings = _holdings(sources, domain, settings)
        if settings.scripts and any(held.skipped for held in self._holdings.values()):
            raise DataError(
                "Users are numbered without those who have an empty cell, so scripts= would reach "
                "the wrong rows. Drop those rows first, or give them a value with missing=."
            )
        coins = Coins(settings.seed)
        self._private = Coins.from_key(coins.fork("private").bytes(16)).fork(plan.name)
        public = coins if settings.public_seed is None else Coins(settings.public_seed)
        header = self._header(public_values, domain, key=public.fork("public").bytes(16))
        self._engine = _engine(settings.engine, header)
        self._parts = parts_of(plan, values, header, settings.scripts or {})
        self._runtime = Runtime(header, plan.scripts)
        self._witness = Witness(settings.views, header, settings.out) if settings.views else None
        self._runtime.is_transparent = settings.transparent
        self._runtime.hear = self._witness.hear if self._witness else None

    def _header(self, parameters: dict[str, Packed], domain: Domains, key: bytes) -> Header:
        plan, settings, values, holdings = self._plan, self._settings, self._values, self._holdings
        neighbours = str(plan.hook("neighbours", values)).replace("_", "-")
        if neighbours != "replace" and (neighbours != "add-remove" or plan.model != "central"):
            raise ParameterError(
                f"neighbours must be 'replace' or, for a curator, 'add-remove', not {neighbours!r}."
            )
        users = holdings[None].size if None in holdings else 0
        network, first = settings.network or Network(), next(iter(holdings.values())).data
        is_public = neighbours == "replace"
        return Header(
            protocol=plan.name,
            built_in=plan.is_built_in,
            parameters=parameters,
            domain=pack(domain),
            missing=pack(settings.missing),
            model=_model(plan, settings.model),
            neighbours=neighbours,
            budget=pack(budget_of(plan, values, settings.budget)),
            latency=network.latency,
            dropout=network.dropout,
            key=key,
            seeded=settings.seed is not None,
            guarded=plan.guarded,
            domain_from_data=settings.categories_from_data,
            notes=[notes]
            if isinstance(notes := plan.hook("notes", values), str)
            else [*(notes or ())],
            users=users,
            columns=_columns(first, domain, self._is_shaped),
            sizes={k: held.size if is_public else None for k, held in holdings.items() if k},
            counted=plan.model == "central" and settings.counts is not None,
            roles=plan.roles,
            scripted=list(plan.scripts),
            replaced=sorted(
                whole("A row in scripts=", row, least=0, most=users - 1)
                for row in settings.scripts or ()
            ),
        )

    def interrupt(self) -> None:
        """Stop the run, from any thread."""
        self._runtime.is_interrupted = True

    def run(self) -> Run[Any]:
        runtime, header = self._runtime, self._runtime.header
        devices = Devices(self._holdings, self._private)
        patience = _ANSWERS_BY_TASKS if self._settings.engine == "auto" else math.inf
        tasks = DeviceTasks(devices, runtime.cast, patience) if self._engine == "tasks" else None
        performance = Performance(runtime, Asking(runtime), devices, self._parts)
        writer = Writer(header, self._settings.out)
        runtime.world = Live(devices, tasks, writer, runtime.is_solo, self._settings.intercept)
        try:
            result = performance.play(self._settings.instruments)
            epsilon, delta = runtime.guard.ledger.most_spent() if header.guarded else (None, None)
            transcript = writer.finish(End(pack(result), epsilon, delta))
        except BaseException as error:
            so_far = writer.abandon()
            if writer.path is not None:
                error.add_note(f"The transcript so far is in {writer.path}.")
            with suppress(AttributeError):
                cast(Any, error).transcript = so_far
            raise
        finally:
            engine = "tasks" if runtime.world.has_device_tasks else "batch"
            runtime.close()
        skipped = sum(held.skipped for held in self._holdings.values())
        compare = partial(_compare, self._plan, self._values, self._holdings, self._truth)
        views = self._witness.views(transcript, devices) if self._witness else {}
        return Run(result, transcript, engine, skipped, compare, views)


def parts_of(
    plan: Plan, values: Mapping[str, Any], header: Header, replaced: Mapping[int, Script]
) -> dict[Address, Part]:
    """Every script with its parameters, by the address of its actor."""
    parts: dict[Address, Part] = {}
    if "user" in plan.scripts:
        _check_tasks(header)
    for role, script in plan.scripts.items():
        part = plan.fill(script, values, skip=1)
        parts.update(dict.fromkeys(range(header.users), part) if role == "user" else {role: part})
    for row, script in replaced.items():
        if not inspect.iscoroutinefunction(script):
            raise ScriptError(f"The script of user {row} must be an `async def`, not {script!r}.")
        parts[int(row)] = plan.fill(script, values, skip=1)
    return parts


def _sources(plan: Plan, data: Any, settings: Settings) -> dict[str | None, Data]:
    if isinstance(data, range) and data[MAX_USERS:]:
        raise DataError(f"{data} is past the limit of {MAX_USERS:,} rows in one run.")
    if plan.model != "two-party":
        return {"curator" if plan.model == "central" else None: as_data(data)}
    pair = cast(Sequence[Any], data) if isinstance(data, tuple | list) else ()
    if len(pair) != 2 or settings.counts is not None:
        raise DataError(f"{plan.name} needs a pair of inputs, one for each party, and no counts.")
    return {"alice": as_data(pair[0]), "bob": as_data(pair[1])}


def _read_from_data(
    plan: Plan, values: Mapping[str, Any], sources: Mapping[str | None, Data], missing: Any
) -> dict[str, Any]:
    wanted = [name for name in ("categories", "low", "high") if name in plan.public_parameters]
    wanted = [name for name in wanted if values.get(name) is None]
    if not wanted or len(sources) > 1:
        raise ParameterError(f"{plan.name} has no categories or bounds left to read from the data.")
    data = next(iter(sources.values()))
    columns = data.columns if isinstance(data, Table) else {"": data}
    seen = {name: observed_values(column, missing) for name, column in columns.items()}
    if not all(seen.values()):
        raise DataError(_NOBODY)
    lows, highs = ([values[end] for values in seen.values()] for end in (0, -1))
    found: dict[str, Any] = {"categories": seen, "low": lows, "high": highs}
    if not isinstance(data, Table):
        found = {"categories": seen[""], "low": lows[0], "high": highs[0]}
    return {name: found[name] for name in wanted}


_NOBODY = "The data has no rows that are filled in, and a run needs at least 1 person."


def _holdings(sources: Mapping[str | None, Data], domain: Domains, settings: Settings) -> Holdings:
    holdings: Holdings = {}
    for holder, data in sources.items():
        held = parse(data, domain, settings.counts, settings.missing, aligned=len(sources) > 1)
        if not held.size:
            raise DataError(_NOBODY)
        holdings[holder] = held if holder else held.expanded()
    return holdings


def _columns(data: Data, domain: Domains, is_shaped: bool) -> list[str]:
    """A table's column names; a 2-D array's are "0", "1" and so on.

    They are public, so they come from a container with a shape or from a domain that enforces
    one: in a bare list of rows, one person decides whether all rows are alike.
    """
    if domain is None and not is_shaped:
        return []
    if isinstance(data, Table):
        return list(data.columns)
    has_cells = isinstance(data, Numbers) if domain is None else not lists_rows(domain)
    first = data.one(0)
    return (
        [str(cell) for cell in range(len(first))] if has_cells and first.__class__ is tuple else []
    )


def _model(plan: Plan, wanted: Model | None) -> Model:
    if wanted is None or wanted == plan.model:
        return plan.model
    if wanted not in MODELS:
        raise ParameterError(f"model must be one of {', '.join(MODELS)}, not {wanted!r}.")
    if wanted not in LOCAL_MODELS or plan.model not in LOCAL_MODELS:
        raise ModelError(
            f"{plan.name} is a {plan.model} protocol and cannot run in the {wanted} model, whose "
            f"actors are others. Only these can stand in for each other: {', '.join(LOCAL_MODELS)}."
        )
    return wanted


def budget_of(plan: Plan, values: Mapping[str, Any], given: Budget | float | None) -> Budget | None:
    budget = plan.hook("budget", values) if given is None else given
    if budget is None and plan.hooks["budget"] is None and "epsilon" in values:
        return Budget(values["epsilon"], values.get("delta") or 0.0)
    return budget if budget is None or isinstance(budget, Budget) else Budget(budget)


def _engine(wanted: Engine, header: Header) -> str:
    if wanted not in ("auto", "tasks", "batch"):
        raise ParameterError(f"engine must be 'auto', 'tasks' or 'batch', not {wanted!r}.")
    if wanted == "tasks":
        _check_tasks(header)
    if wanted == "auto":
        return "tasks" if header.users <= MOST_TASKS_BY_DEFAULT else "batch"
    return wanted


def _check_tasks(header: Header) -> None:
    if header.users > MAX_TASKS:
        raise ParameterError(
            f"{header.users:,} users are past the limit of {MAX_TASKS:,} that can each have a "
            "task. Use the batch engine, and users without scripts."
        )


def _compare(
    plan: Plan, values: Mapping[str, Any], holdings: Holdings, truth: Any, result: Any
) -> Comparison:
    def call(name: str, **more: Any) -> Any:
        names = named_parameters(plan.hooks[name])
        held = [
            h if "counts" in names or "data" not in names else h.expanded()
            for h in holdings.values()
        ]
        data = [each.data.arrays(slice(None)) for each in held]
        supplied = {"data": tuple(data) if len(data) > 1 else data[0], "counts": held[0].counts}
        return plan.hook(name, {**values, **supplied, **more})

    if truth is UNKNOWN and plan.hooks["truth"] is None and plan.hooks["error"] is None:
        raise ParameterError(
            f"{plan.name} has no truth= hook, so there is nothing to compare with."
        )
    if truth is UNKNOWN:
        truth = call("truth") if plan.hooks["truth"] else None
    error = (
        call("error", result=result, truth=truth)
        if plan.hooks["error"]
        else distance(result, truth)
    )
    return Comparison(truth, float(error))
