"""An interval for the mean of some trials' errors."""

import math
from collections.abc import Sequence

import numpy as np

from ...mechanisms import Estimate


def mean_error(
    errors: Sequence[float], confidence: float = 0.95, *, may_be_rate: bool = True
) -> Estimate:
    """Exact for errors that are all 0 or 1; otherwise Student's interval, widened for skew."""
    count, tail = len(errors), (1 - confidence) / 2
    mean = math.fsum(errors) / count
    if may_be_rate and {*errors} <= {0.0, 1.0}:
        return Estimate(mean, *_clopper_pearson(round(mean * count), count, tail))
    below, above = _margins(errors, mean, tail) if count > 1 else (math.inf, math.inf)
    return Estimate(mean, max(mean - below, 0.0 if min(errors) >= 0 else -math.inf), mean + above)


def _clopper_pearson(ones: int, count: int, tail: float) -> tuple[float, float]:
    from scipy.special import betaincinv

    low = betaincinv(ones, count - ones + 1, tail) if ones else 0.0
    high = betaincinv(ones + 1, count - ones, 1 - tail) if ones < count else 1.0
    return float(low), float(high)


def _margins(errors: Sequence[float], mean: float, tail: float) -> tuple[float, float]:
    from scipy.special import stdtrit

    count, deviations = len(errors), np.array(errors) - mean
    spread = math.sqrt(math.fsum(deviations**2) / (count - 1))
    if not spread:
        return 0.0, 0.0
    student = float(stdtrit(count - 1, 1 - tail))
    # Errors are skewed, and a sample that missed the rare large ones also understates its
    # spread. Hall's cubic transformation (JRSS B 54, 1992) corrects for that.
    lean = math.fsum((deviations / spread) ** 3) / count / (6 * math.sqrt(count))

    def corrected(quantile: float) -> float:
        if abs(lean) < 1e-9:
            return quantile
        return (math.cbrt(1 + 6 * lean * (quantile - lean)) - 1) / (2 * lean)

    scale = spread / math.sqrt(count)
    return scale * max(student, corrected(student)), scale * max(student, -corrected(-student))
