"""What the package's other layers need of the runtime, and protocols do not."""

from typing import Any, TypeVar, Unpack

from ._bound import Bound, Options
from ._deadlock import script_line
from ._launch import Launch
from ._outcome import Run
from ._performance import off_loop
from ._settings import Settings
from ._world import Intercept, Passage

__all__ = ["Intercept", "Passage", "run_for_audit", "script_line"]

R = TypeVar("R")


def run_for_audit(
    bound: Bound[R],
    data: Any,
    *,
    intercept: Intercept | None = None,
    public_seed: int | None = None,
    transparent: bool = False,
    unchecked: bool = False,
    **options: Unpack[Options],
) -> Run[R]:
    """`bound.run`, for an audit that holds the data. It needs a `seed`, and writes no file."""
    more: Any = {"intercept": intercept, "public_seed": public_seed, "transparent": transparent}
    launch = Launch(bound.protocol.plan, bound.parameters, data, Settings(**options, **more))
    return off_loop(launch.run, launch.interrupt)
