"""Stateful mechanisms that users write for a curator. Their price is their author's claim."""

import inspect
import math
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import attrs

from ._base import Counter, Mechanism, Sensitivity, as_call
from ._budgets import BudgetError, Cost
from ._checks import Array, ParameterError, positive, probability
from ._coins import Coins

P = ParamSpec("P")
T = TypeVar("T", covariant=True)


@attrs.frozen(repr=False, eq=False)
class DeclaredMechanism(Mechanism, Generic[T]):
    """One instance of a `@mechanism`. A transcript holds its name and parameters, not its code."""

    name: str
    parameters: dict[str, Any]
    function: Callable[..., Iterator[T]]

    def __attrs_post_init__(self) -> None:
        self.cost(0.0)

    def __repr__(self) -> str:
        return as_call(self.name, self.parameters)

    @property
    def is_claim(self) -> bool:
        return True

    def cost(self, delta: float) -> Cost:
        claims = self.parameters
        if claims.get("rho") is not None and claims.get("epsilon") is None:
            return Cost(math.inf, positive("rho", claims["rho"]), once=True)
        epsilon = positive(f"The epsilon that {self.name} claims", claims.get("epsilon"))
        if spent := probability("delta", claims.get("delta") or 0.0):
            return Cost(math.inf, math.inf, (epsilon, spent), once=True)
        return Cost.pure(epsilon, once=True)

    @property
    def on_totals(self) -> bool:
        return True

    def counter(self, coins: Coins) -> Counter:
        waiting: list[int | Array] = []

        def counts() -> Iterator[int | Array]:
            while waiting:
                yield waiting.pop()
            raise ParameterError(f"{self.name} must yield once for each count that it reads.")

        outputs = self.function(counts(), coins, **self.parameters)

        def release(exact: int | Array, sensitivity: Sensitivity | None, _: Coins) -> T:
            if sensitivity is not None and sensitivity.l1 > self.parameters.get("sensitivity", 1):
                raise ParameterError(
                    f"The question has sensitivity {sensitivity.l1}, more than {self.name} allows "
                    "for. Give the mechanism a `sensitivity` parameter, and scale its noise by it."
                )
            waiting[:] = [exact]
            for output in outputs:
                return output
            raise BudgetError(
                f"{self.name} has stopped, and what it was paid covers no more answers. "
                "Stop asking it, or pay for a new instance."
            )

        return release


def mechanism(
    function: Callable[Concatenate[Iterator[Any], Coins, P], Iterator[T]],
) -> Callable[P, DeclaredMechanism[T]]:
    """Make a curator's mechanism from a generator `function(counts, coins, *, epsilon, ...)`.

    It reads each question's exact count from `counts` and yields what to release. Every call of
    the result makes an instance, which is charged once: its `epsilon` (with its `delta`, if it
    has one), or else its `rho`. Nothing checks that claim during a run.
    """
    signature = inspect.signature(function)
    if not inspect.isgeneratorfunction(function) or not {"epsilon", "rho"} & {
        *signature.parameters
    }:
        raise TypeError(
            f"@mechanism needs a generator like `def {function.__name__}(counts, coins, *, "
            "epsilon)`, which yields its answers and names what it costs."
        )

    @wraps(function)
    def bind(*args: P.args, **kwargs: P.kwargs) -> DeclaredMechanism[T]:
        bound = signature.bind(None, None, *args, **kwargs)
        bound.apply_defaults()
        return DeclaredMechanism(function.__name__, dict([*bound.arguments.items()][2:]), function)

    bind.__dict__["makes_mechanism"] = True  # so that a probe can tell it from a function
    return bind
