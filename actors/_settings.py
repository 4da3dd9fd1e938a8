"""The keywords of a run, and what they make of the protocol's own declarations."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs
import trio

from ..mechanisms import Budget, ParameterError
from ..transcripts import (
    LOCAL_MODELS,
    MODELS,
)
from ..transcripts.records import Header, Model
from ._errors import ModelError
from ._network import Network
from ._plan import Plan, Script
from ._private_views import Wanted
from ._world import Intercept

Engine = Literal["auto", "tasks", "batch"]


MOST_TASKS_BY_DEFAULT = 10_000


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


def model_of(plan: Plan, wanted: Model | None) -> Model:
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


def engine_of(wanted: Engine, header: Header) -> str:
    if wanted not in ("auto", "tasks", "batch"):
        raise ParameterError(f"engine must be 'auto', 'tasks' or 'batch', not {wanted!r}.")
    if wanted == "tasks":
        check_tasks(header)
    if wanted == "auto":
        return "tasks" if header.users <= MOST_TASKS_BY_DEFAULT else "batch"
    return wanted


def check_tasks(header: Header) -> None:
    if header.users > MAX_TASKS:
        raise ParameterError(
            f"{header.users:,} users are past the limit of {MAX_TASKS:,} that can each have a "
            "task. Use the batch engine, and users without scripts."
        )
