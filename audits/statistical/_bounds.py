"""The exact statistics that a verdict rests on. Nothing else here needs to be right for that."""

import math

import numpy as np

from ...mechanisms import ParameterError, positive, whole


def check_alpha(alpha: float) -> float:
    if positive("alpha", alpha) >= 1:
        raise ParameterError(f"alpha, the rate of false alarms, must be below 1, not {alpha!r}.")
    return float(alpha)


def lower_bound(hits: int, trials: int, alpha: float) -> float:
    """A bound that exceeds the true rate with probability at most `alpha` (Clopper-Pearson)."""
    from scipy.special import betaincinv

    check_alpha(alpha)
    whole("hits", hits, 0, whole("trials", trials, 0))
    return float(betaincinv(hits, trials - hits + 1, alpha)) if hits else 0.0


def epsilon_bound(more: int, fewer: int, trials: int, alpha: float, delta: float = 0.0) -> float:
    """A lower bound on ε, from one event's counts in `trials` fresh runs under each input."""
    likely = lower_bound(more, trials, alpha / 2) - delta
    unlikely = 1 - lower_bound(trials - fewer, trials, alpha / 2)
    return math.log(likely / unlikely) if likely > unlikely else 0.0


def sharp_epsilon_bound(
    more: int, fewer: int, trials: int, alpha: float, rng: np.random.Generator
) -> float:
    """`epsilon_bound` for δ = 0 and many trials, without its slack from bounding each rate apart.

    Keeping a Poisson number of each input's runs makes the counts Poisson. Given their sum, the
    first is then binomial, with the ratio of the two rates as its odds.
    """
    # By Bernstein's inequality, each number exceeds `trials` with chance below alpha / 1000.
    odds = math.log(1000 / alpha)
    mean = max(0.0, trials - math.sqrt(2 * trials * odds) - odds)
    sizes = np.minimum(rng.poisson(mean, 2), trials)
    kept = rng.hypergeometric([more, fewer], [trials - more, trials - fewer], sizes).tolist()
    share = lower_bound(kept[0], kept[0] + kept[1], 0.998 * alpha)
    return math.log(share / (1 - share)) if share > 0.5 else 0.0


def rare_epsilon_bound(
    more: int, fewer: int, trials: int, alpha: float, delta: float, rng: np.random.Generator
) -> float:
    """`epsilon_bound` for a rare event: it refutes a claim with about half as many hits."""
    if not delta:
        return sharp_epsilon_bound(more, fewer, trials, alpha, rng)
    # (p - δ) / q is (p / q)(1 - δ / p), and each factor has a bound of its own.
    likely = lower_bound(more, trials, alpha / 4)
    if likely <= delta:
        return 0.0
    ratio = sharp_epsilon_bound(more, fewer, trials, 3 * alpha / 4, rng)
    return max(0.0, ratio + math.log1p(-delta / likely))


def sign_test(wins: int, losses: int) -> float:
    """The chance of at least `wins` heads in `wins + losses` tosses of a fair coin."""
    from scipy.special import betainc

    return float(betainc(wins, losses + 1, 0.5)) if wins else 1.0
