"""Randomizers that users define by relative odds, with everything else derived from the table."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cached_property, lru_cache, wraps
from numbers import Real
from typing import Any, Concatenate, ParamSpec

import attrs
import numpy as np

from ._base import Randomizer, as_call
from ._budgets import Cost
from ._checks import Array, ParameterError, is_number
from ._domains import Categories
from ._estimates import LEVEL, Estimate, estimate_mean, estimate_scores
from ._mixing import Mixer, stack_as
from ._row_coins import RowCoins

P = ParamSpec("P")
GRID = 2**62
MAX_CELLS = 2**22


@attrs.frozen(slots=False, repr=False, cache_hash=True)
class TableRandomizer(Randomizer[Any]):
    """Input i gives output j with probability exactly `ticks[i, j]` / 2⁶²."""

    name: str
    parameters: dict[str, Any] = attrs.field(eq=repr)
    inputs: Categories
    outputs: Categories
    ticks: Array = attrs.field(eq=np.ndarray.tobytes)

    def __attrs_post_init__(self) -> None:
        fits = self.ticks.shape == (len(self.inputs), len(self.outputs))
        if not fits or self.ticks.min() < 0 or any(sum(r) != GRID for r in self.ticks.tolist()):
            raise ParameterError(f"The table of {self.name} is not one of probabilities.")
        impossible = (self.ticks == 0) & self.ticks.any(axis=0)
        for row, column in np.argwhere(impossible)[:1].tolist():
            raise ParameterError(
                f"{self.name} never reports {self.outputs.values[column]!r} for the input "
                f"{self.inputs.values[row]!r} but does for others, so its ε is infinite. "
                "Give every output positive odds under every input."
            )

    def __repr__(self) -> str:
        return as_call(self.name, self.parameters)

    @property
    def probabilities(self) -> Array:
        return self.ticks / GRID

    @cached_property
    def epsilon(self) -> float:
        """The exact loss of the rounded table, rounded up."""
        ends = zip(self.ticks.min(axis=0).tolist(), self.ticks.max(axis=0).tolist(), strict=True)
        loss = max(math.log1p((most - least) / least) for least, most in ends if most)
        return loss * (1 + 2**-51)

    @property
    def report_bits(self) -> int:
        return (len(self.outputs) - 1).bit_length()

    def cost(self, delta: float) -> Cost:
        return Cost.pure(self.epsilon)

    def encode(self, answers: Sequence[Any] | Array) -> Array:
        return self.inputs.encode(answers)

    def accept(self, values: Sequence[Any] | Array) -> Array:
        return self.outputs.encode(values)

    def show(self, reports: Array) -> Array:
        return self.outputs.decode(reports)

    @cached_property
    def _starts(self) -> Array:
        """Where each output's words begin, padded to a power of two for the search."""
        starts = np.full((len(self.inputs), 1 << self.report_bits), GRID, np.uint64)
        starts[:, : len(self.outputs)] = self.ticks.cumsum(axis=1) - self.ticks
        return starts

    def sample(self, codes: Array, coins: RowCoins) -> Array:
        words, found = coins.words(1)[:, 0] >> 2, np.zeros(len(codes), np.int64)
        for bit in reversed(range(self.report_bits)):
            found += (self._starts[codes, found + (1 << bit)] <= words) << bit
        return found.astype(self.outputs.dtype)

    def mixer(self) -> Mixer:
        starts, width = self._starts.reshape(-1).data, 1 << self.report_bits

        def mix(code: int, word: int) -> int:
            first = code * width
            return bisect_right(starts, word >> 2, first, first + width) - first - 1

        return Mixer(self.inputs.coder, 1, mix, stack_as(self.outputs.dtype))

    def log_likelihood(self, reports: Array, codes: Array) -> Array:
        with np.errstate(divide="ignore"):  # a report that no input gives is impossible
            return np.log(self.probabilities[codes][:, reports].T)

    def _scores(self, targets: Array) -> Array:
        """Scores for the outputs whose mean under each input is its target, with least variance."""
        table = self.probabilities
        spread = np.sqrt(table.mean(axis=0))
        spread[spread == 0] = 1
        inverse = np.linalg.pinv(np.asarray(table / spread, np.float64), rcond=1e-13)
        scores: Array = np.matmul(inverse / spread[:, None], targets)
        tolerance = 1e-9 * np.abs(targets).max() + 1e-14 * np.abs(scores).max()
        if np.abs(table @ scores - targets).max() > tolerance:
            raise ParameterError(
                f"The reports of {self} admit no unbiased estimate of this: they cannot tell "
                "some mixes of inputs apart. Add outputs, or work on answers.values."
            )
        return scores

    @cached_property
    def _mean_scores(self) -> Array | None:
        numeric = all(isinstance(value, Real) for value in self.inputs)
        return self._scores(np.array(self.inputs.values, float)) if numeric else None

    @cached_property
    def _share_scores(self) -> Array:
        return self._scores(np.eye(len(self.inputs))).T

    def estimate_from(self, reports: Array) -> Any:
        return self.estimate_weighted(reports, None, LEVEL)

    def estimate_weighted(self, reports: Array, weights: Array | None, level: float) -> Any:
        if self._mean_scores is None:
            return self.shares_from(reports, weights, level)
        return estimate_mean(self._mean_scores, reports, weights, level)

    def shares_from(
        self, reports: Array, weights: Array | None = None, level: float = LEVEL
    ) -> dict[Any, Estimate]:
        pairs = zip(self.inputs, self._share_scores, strict=True)
        if weights is not None:
            return {value: estimate_mean(own, reports, weights, level) for value, own in pairs}
        counts = np.bincount(reports, minlength=len(self.outputs))
        return {
            value: estimate_scores(own, own.min(), own.max(), counts=counts, level=level)
            for value, own in pairs
        }


def randomizer(
    *, inputs: Iterable[Any], outputs: Iterable[Any]
) -> Callable[[Callable[Concatenate[Any, Any, P], float]], Callable[P, TableRandomizer]]:
    """Make a local randomizer from `odds(input, output, **parameters)`.

    Calling the result with the parameters gives a mechanism. Its sampler, its estimator and its
    ε all come from the table of odds, and it is that ε which is charged.
    """
    takes, gives = Categories(inputs), Categories(outputs)
    if len(takes) * len(gives) > MAX_CELLS:
        raise ParameterError(
            f"A table of {len(takes):,} inputs by {len(gives):,} outputs is past the limit of "
            f"{MAX_CELLS:,} cells. Subclass Randomizer instead."
        )

    def decorate(odds: Callable[Concatenate[Any, Any, P], float]) -> Callable[P, TableRandomizer]:
        def build(**parameters: Any) -> TableRandomizer:
            weigh: Callable[..., float] = odds
            rows = [[weigh(value, report, **parameters) for report in gives] for value in takes]
            ticks = np.array([_on_grid(odds.__name__, row) for row in rows], np.int64)
            ticks.flags.writeable = False
            return TableRandomizer(odds.__name__, parameters, takes, gives, ticks)

        remembered = lru_cache(64, typed=True)(build)  # every user's script asks for the same one

        @wraps(odds)
        def bind(*args: P.args, **kwargs: P.kwargs) -> TableRandomizer:
            if args:
                raise TypeError(f"Name the parameters of {odds.__name__}, as in epsilon=1.0.")
            simple = all(isinstance(value, float | int | str) for value in kwargs.values())
            return (remembered if simple else build)(**kwargs)

        bind.__dict__["makes_mechanism"] = True  # so that a probe can tell it from a function
        return bind

    return decorate


def _on_grid(name: str, odds: list[Any]) -> list[int]:
    """Normalise; every output rounds up but the likeliest, which pays for it."""
    numbers = [int(weight) if isinstance(weight, bool) else weight for weight in odds]
    if not all(is_number(weight) and weight >= 0 for weight in numbers) or not any(numbers):
        raise ParameterError(
            f"{name} must return finite odds, not negative and not all 0, but gave {odds[:12]!r}."
        )
    exact = [Fraction(w if isinstance(w, int | Fraction) else float(w)) for w in numbers]
    unit = GRID / sum(exact, Fraction(0))
    ticks = [math.ceil(weight * unit) for weight in exact]
    ticks[ticks.index(max(ticks))] -= sum(ticks) - GRID
    return ticks
