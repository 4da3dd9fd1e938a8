"""From parameters and data to a finished run. All input is checked before anything is written."""

import inspect
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, cast

import attrs

from ..mechanisms import Coins, ParameterError, whole
from ..transcripts import (
    Known,
    Packed,
    Writer,
    pack,
    pack_named,
    unpack_named,
)
from ..transcripts.records import Address, End, Header
from ._asking import Asking
from ._comparison import call_on_data, compare_with_truth
from ._containers import has_columns
from ._device_tasks import DeviceTasks
from ._devices import Devices
from ._errors import DataError, ScriptError
from ._intake import columns_of, holdings_of, read_from_data, sources_of
from ._live import Live
from ._network import Network
from ._outcome import UNKNOWN, Instance, Run
from ._parsing import Domains, as_domain
from ._performance import Part, Performance
from ._plan import Plan, Script
from ._private_views import Witness
from ._runtime import Runtime
from ._settings import Settings, budget_of, check_tasks, engine_of, model_of

_ANSWERS_BY_TASKS = 500_000  # then `auto` hands a long run over, which changes nothing that is said


class Launch:
    def __init__(self, plan: Plan, given: Mapping[str, Any], data: Any, settings: Settings) -> None:
        self._plan, self._settings, self._truth = plan, settings, UNKNOWN
        if isinstance(data, Instance):
            given = {**given, **{k: v for k, v in data.parameters.items() if given.get(k) is None}}
            if settings.counts is None:
                self._settings = settings = attrs.evolve(settings, counts=data.counts)
            data, self._truth = data.data, data.truth
        sources = sources_of(plan, data, settings)
        first = data[0] if plan.model == "two-party" else data
        self._is_shaped = has_columns(first)
        values = plan.with_defaults(given)
        if settings.categories_from_data:
            values |= read_from_data(plan, values, sources, settings.missing)
        # Scripts get copies that have been through a transcript, exactly as in a replay.
        known = Known()
        public_values = pack_named(
            {k: values[k] for k in plan.public_parameters if k in values}, known
        )
        self._values = values = values | unpack_named(public_values, known)
        domain = as_domain(plan.hook("domain", values))
        self._holdings = holdings_of(sources, domain, settings)
        if settings.scripts and any(held.skipped for held in self._holdings.values()):
            raise DataError(
                "Users are numbered without those who have an empty cell, so scripts= would reach "
                "the wrong rows. Drop those rows first, or give them a value with missing=."
            )
        coins = Coins(settings.seed)
        self._private = Coins.from_key(coins.fork("private").bytes(16)).fork(plan.name)
        public = coins if settings.public_seed is None else Coins(settings.public_seed)
        header = self._header(public_values, domain, key=public.fork("public").bytes(16))
        self._engine = engine_of(settings.engine, header)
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
            model=model_of(plan, settings.model),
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
            columns=columns_of(first, domain, self._is_shaped),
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
        compare = partial(compare_with_truth, self._plan, self._values, self._holdings, self._truth)
        views = self._witness.views(transcript, devices) if self._witness else {}
        said = (
            call_on_data(self._plan, self._values, self._holdings, "notices", result=result)
            if self._plan.hooks["notices"]
            else None
        )
        notices = [said] if isinstance(said, str) else [*(said or ())]
        return Run(result, transcript, engine, skipped, compare, views, notices)


def parts_of(
    plan: Plan, values: Mapping[str, Any], header: Header, replaced: Mapping[int, Script]
) -> dict[Address, Part]:
    """Every script with its parameters, by the address of its actor."""
    parts: dict[Address, Part] = {}
    if "user" in plan.scripts:
        check_tasks(header)
    for role, script in plan.scripts.items():
        part = plan.fill(script, values, skip=1)
        parts.update(dict.fromkeys(range(header.users), part) if role == "user" else {role: part})
    for row, script in replaced.items():
        if not inspect.iscoroutinefunction(script):
            raise ScriptError(f"The script of user {row} must be an `async def`, not {script!r}.")
        parts[int(row)] = plan.fill(script, values, skip=1)
    return parts
