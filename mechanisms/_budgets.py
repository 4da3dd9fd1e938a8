"""What a release costs, and what a person may spend."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

import attrs

from ._checks import ParameterError, check_epsilon, probability


class BudgetError(Exception):
    """A release was refused because somebody could not afford it.

    Raised from a run, its `transcript` shows how far the run got.
    """

    transcript: Any = None


def _check_delta(value: Any) -> float:
    return probability("delta", value)


@attrs.frozen
class Budget:
    """The most that any one person may lose in a run.

    With δ > 0 a person's books are kept in one of two ways: `"sum"` adds up (ε, δ) pairs, and
    `"zcdp"` adds up ρ. Switching midway could spend δ twice, so `"auto"` lets their first release
    decide: `"sum"` if that has an (ε, δ) price, else `"zcdp"`.
    """

    epsilon: float = attrs.field(converter=check_epsilon)
    delta: float = attrs.field(default=0.0, converter=_check_delta)
    composition: Literal["auto", "sum", "zcdp"] = attrs.field(default="auto", kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.composition not in ("auto", "sum", "zcdp"):
            raise ParameterError(
                f"composition must be 'auto', 'sum' or 'zcdp', not {self.composition!r}."
            )

    @property
    def rho(self) -> float:
        """The largest zCDP cost that fits this budget, rounded down; 0 if δ is 0."""
        return _rho_within(self.epsilon, self.delta) if self.delta else 0.0

    def __str__(self) -> str:
        return f"ε = {self.epsilon:.6g}" + (f", δ = {self.delta:.3g}" if self.delta else "")


@attrs.frozen
class Cost:
    """Every guarantee that a mechanism gives for one answer. The ledger picks one.

    Attributes:
        epsilon: Its pure loss; infinite if it has none.
        rho: Its zCDP loss; infinite if it has none.
        approximate: An (ε, δ) guarantee, if it has one that is worth δ.
        once: The price covers all that one instance says about one person.
        serves: How many answers such an instance gives for one person, if that is limited.
    """

    epsilon: float
    rho: float
    approximate: tuple[float, float] | None = None
    once: bool = False
    serves: int | None = None

    @classmethod
    def pure(cls, epsilon: float, *, once: bool = False) -> "Cost":
        return cls(epsilon, epsilon * epsilon / 2, once=once)


def epsilon_of_rho(rho: float, delta: float) -> float:
    """The ε that ρ-zCDP gives at this δ, rounded up."""
    return max(0.0, _least(lambda order: order * rho + _penalty(order, delta)))


@lru_cache(256)
def _rho_within(epsilon: float, delta: float) -> float:
    return -_least(lambda order: (_penalty(order, delta) - epsilon) / order)


def _penalty(order: float, delta: float) -> float:
    # From Rényi to approximate privacy: Canonne, Kamath and Steinke 2020, Corollary 13.
    return math.log1p(-1 / order) - (math.log(delta) + math.log(order)) / (order - 1)


def _least(bound: Callable[[float], float]) -> float:
    """The least of a unimodal bound over Rényi orders. Every order is valid, so misses are safe."""
    low, high = -20.0, 60.0
    for _ in range(80):
        third = (high - low) / 3
        if bound(1 + math.exp(low + third)) <= bound(1 + math.exp(high - third)):
            high -= third
        else:
            low += third
    return bound(1 + math.exp(low))
