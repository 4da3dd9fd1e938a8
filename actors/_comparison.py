"""Scores a result against the answer without privacy, by the protocol's hooks."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ..mechanisms import ParameterError
from ._intake import Holdings
from ._outcome import UNKNOWN, Comparison, distance
from ._plan import Plan, named_parameters


def compare_with_truth(
    plan: Plan, values: Mapping[str, Any], holdings: Holdings, truth: Any, result: Any
) -> Comparison:
    call = partial(call_on_data, plan, values, holdings)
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


def call_on_data(
    plan: Plan, values: Mapping[str, Any], holdings: Holdings, name: str, **more: Any
) -> Any:
    names = named_parameters(plan.hooks[name])
    held = [
        h if "counts" in names or "data" not in names else h.expanded() for h in holdings.values()
    ]
    data = [each.data.arrays(slice(None)) for each in held]
    supplied = {"data": tuple(data) if len(data) > 1 else data[0], "counts": held[0].counts}
    return plan.hook(name, {**values, **supplied, **more})
