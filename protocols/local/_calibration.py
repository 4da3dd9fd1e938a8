"""The least noise with which many adaptive questions fit one (ε, δ)."""

import math
from collections.abc import Callable
from functools import lru_cache

from ...mechanisms import Budget, Estimate, NoisyCount, RandomizedResponse, Randomizer, Repeated

_DIGITS = 8


@lru_cache(256)
def repeated_response(times: int, epsilon: float, delta: float) -> Repeated[Estimate]:
    if not delta:
        return Repeated(times, RandomizedResponse(epsilon / times), delta=0.0)
    return _fitted(RandomizedResponse, epsilon / times, times, epsilon, delta)


@lru_cache(256)
def repeated_gaussian(times: int, epsilon: float, delta: float) -> Repeated[Estimate]:
    safe = math.sqrt(Budget(epsilon, delta).rho / times)
    return _fitted(lambda root: NoisyCount(rho=root * root), safe, times, epsilon, delta)


def _fitted(
    make: Callable[[float], Randomizer[Estimate]],
    safe: float,
    times: int,
    epsilon: float,
    delta: float,
) -> Repeated[Estimate]:
    """The largest setting that fits, rounded down to a few digits so that all machines agree."""
    exponent = math.floor(math.log10(safe * 1.01)) - _DIGITS

    def repeated(units: int) -> Repeated[Estimate]:
        return Repeated(times, make(float(f"{units}e{exponent}")), delta=delta)

    def excess(units: int) -> float:
        price = repeated(units).cost(delta).approximate
        assert price
        return price[0] - epsilon

    low, under, high = 0, -epsilon, math.ceil(1.25 * safe / 10.0**exponent)
    while (over := excess(high)) <= 0:
        low, under, high = high, over, 4 * high
    # The price is near linear and dear to compute, so interpolate (the Illinois method).
    fitted_last = None
    while high - low > 1:
        share = under / (under - over) if under < over else 0.5
        guess = min(max(low + int((high - low) * share), low + 1), high - 1)
        if (found := excess(guess)) <= 0:
            low, under, over = guess, found or under / 2, over / 2 if fitted_last else over
        else:
            high, over, under = guess, found, under / 2 if fitted_last is False else under
        fitted_last = found <= 0
    return repeated(low)
