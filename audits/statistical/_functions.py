"""The attack on a plain function, whose inputs are all neighbours of one another."""

import copy
import inspect
import random
from collections.abc import Callable, Iterable
from itertools import combinations, pairwise
from typing import Any

import attrs
import numpy as np

from ...mechanisms import ParameterError
from .._copying import Generators
from .._findings import Finding, Progress
from ._attack import Features, attack, brief
from ._flatten import Word, raised

_ALL_PAIRS_UP_TO = 6
_MOST_INPUTS = 32
_TRIES = 64
_REDRAWS = 8
_UNCHANGING = (int, float, str, bytes, type(None), np.generic, frozenset, range)


def attack_function(
    function: Callable[..., Any],
    inputs: Iterable[Any],
    *,
    epsilon: float,
    delta: float = 0.0,
    runs: int | None = None,
    alpha: float = 0.05,
    seed: int | None = None,
    features: Features | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    seconds: float | None = None,
) -> Finding:
    """Try to refute the claim that a function is (ε, δ)-private. The options are `attack`'s.

    Args:
        function: `f(x)` gives one output; `f(x, n, rng)` gives n, from a numpy Generator. An
            exception counts as an output, unless there is never any other.
        inputs: Any two of them are neighbours.
    """
    if isinstance(inputs, str | bytes | dict) or not hasattr(inputs, "__iter__"):
        raise ParameterError(f"inputs must be a list of inputs, not {brief(inputs)}.")
    inputs = list(inputs)
    if len(inputs) < 2:
        raise ParameterError(f"inputs must hold at least two inputs, not {brief(inputs)}.")
    sample = _Calls(function, _arity(function))
    chosen, pairs = _pairs(inputs)
    sample.check(chosen)
    finding = attack(
        sample,
        pairs,
        epsilon=epsilon,
        delta=delta,
        runs=runs,
        alpha=alpha,
        seed=seed,
        features=features,
        workers=workers,
        progress=progress,
        seconds=seconds,
    )
    if len(chosen) < len(inputs):
        left_out = f" Only {len(chosen)} of the {len(inputs):,} inputs were tried."
        return attrs.evolve(finding, tried=finding.tried + left_out)
    return finding


def _pairs(inputs: list[Any]) -> tuple[list[Any], list[tuple[Any, Any]]]:
    """All pairs of a few inputs. Of more, enough that one odd input, or the two ends, will show."""
    if len(inputs) <= _ALL_PAIRS_UP_TO:
        return inputs, list(combinations(inputs, 2))
    if len(inputs) > _MOST_INPUTS:
        middle = random.Random(0).sample(range(2, len(inputs) - 2), _MOST_INPUTS - 4)
        inputs = [inputs[i] for i in (0, 1, *sorted(middle), -2, -1)]
    return inputs, [*((inputs[0], x) for x in inputs[1:]), *pairwise(inputs[1:])]


def _arity(function: Any) -> int:
    """1 for `f(x)`, 2 for `f(x, rng)` and 3 for `f(x, n, rng)`."""
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise ParameterError(f"The attack needs a plain function, not {brief(function)}.")
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return 1
    names = list(signature.parameters)
    for count in (3,) if names[1:3] == ["n", "rng"] else (2,) if names[1:] == ["rng"] else (1, 3):
        try:
            signature.bind(*[None] * count)
        except TypeError:
            continue
        return count
    raise ParameterError(
        f"{_name(function)}{signature} must take (x), for one output, or (x, n, rng), for n. "
        "Fix its other parameters in a small function of your own."
    )


def _name(function: Any) -> str:
    return getattr(function, "__name__", None) or brief(function)


def _copier(x: Any) -> Callable[[], Any]:
    """Code may add its noise in place, and the next run must not start from that."""
    value: Any = x
    if isinstance(x, _UNCHANGING):
        return lambda: value
    is_flat = type(x) in (list, tuple) and all(isinstance(item, _UNCHANGING) for item in value)
    if is_flat or type(x) is np.ndarray:
        return getattr(value, "copy", lambda: value)
    if type(x) is list and all(type(row) is list for row in value):
        rows = [_copier(row) for row in value]
        return lambda: [row() for row in rows]
    return lambda: copy.deepcopy(value)


@attrs.frozen
class _Calls:
    function: Callable[..., Any]
    arity: int

    def __call__(self, x: Any, n: int, seed: int) -> Any:
        rng, fresh = np.random.default_rng(seed), _copier(x)
        if self.arity == 3:
            try:
                return self.function(fresh(), n, rng)
            except MemoryError:
                raise
            except Exception:  # one failure is not n of them: see which runs fail
                pass
        outputs = self._each(fresh, n, rng)
        # A batch that failed held a failure. Without one, rare failures would seem rarer still,
        # and more so on the input that has fewer.
        for _ in range(_REDRAWS if self.arity == 3 else 0):
            if Word not in map(type, outputs):
                outputs = self._each(fresh, n, rng)
        if n > 1 and outputs[0] is outputs[1] and isinstance(outputs[0], list | dict | np.ndarray):
            return [copy.deepcopy(self._each(fresh, 1, rng)[0]) for _ in range(n)]  # one buffer
        return outputs

    def _call(self, rng: np.random.Generator) -> Callable[[Any], Any]:
        if self.arity == 1:
            return self.function
        if self.arity == 2:
            return lambda x: self.function(x, rng)
        return lambda x: _only(self.function(x, 1, rng))

    def _each(self, fresh: Callable[[], Any], n: int, rng: np.random.Generator) -> list[Any]:
        call = self._call(rng)
        outputs: list[Any] = []
        for _ in range(n):
            try:
                outputs.append(call(fresh()))
            except MemoryError:
                raise
            except Exception as error:
                outputs.append(raised(error))
        return outputs

    def check(self, inputs: list[Any]) -> None:
        """Refuse a function that only ever raises, for that would pass as perfectly private."""
        rng, errors = np.random.default_rng(0), list[Exception]()
        with Generators().restored():
            for x in inputs * _TRIES:
                try:
                    self.function(_copier(x)(), *((), (rng,), (2, rng))[self.arity - 1])
                except Exception as error:
                    errors = errors or [error]
                else:
                    return
        raise ParameterError(
            f"{_name(self.function)} raises on every input, so there is nothing to audit. "
            f"On {brief(inputs[0])}: {type(errors[0]).__name__}: {errors[0]}"
        ) from errors[0]


def _only(outputs: Any) -> Any:
    """The output in a batch of one, which may have come as columns."""
    columns: Any = outputs
    if isinstance(outputs, dict):
        return {key: column[0] for key, column in columns.items()}
    if isinstance(outputs, tuple) and len(columns) > 1:
        return tuple(column[0] for column in columns)
    return next(iter(columns))
