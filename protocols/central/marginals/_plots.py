"""Weight against degree: what the blocks achieve, and the least that is possible."""

import math
from typing import Any

from ._certificates import optimal_weight
from ._polynomials import Rational, block_polynomial, checked_error


def plot_weights(axes: Any, d: int = 64, k: int = 3, gamma: Rational = "1/100") -> None:
    """Draw, on matplotlib axes, the weight of polynomials for OR against their degree."""
    degrees = sorted({round(d ** (step / 40)) for step in range(41)})
    least = {t: optimal_weight(d, k, t, gamma).weight for t in degrees}
    least = {t: float(weight) for t, weight in least.items() if weight < math.inf}
    blocks: dict[int, float] = {}
    for count in range(1, d + 1):
        found = block_polynomial(d, k, count, gamma)
        blocks[found.degree] = min(blocks.get(found.degree, math.inf), float(found.weight))
    axes.plot([*blocks], [*blocks.values()], "o", markersize=4, color="C1", label="blocks")
    axes.plot([*least], [*least.values()], color="C0", label="least possible")
    axes.set(xlabel="degree", ylabel="weight", yscale="log")
    axes.set_title(f"OR of {d} bits, at most {k} set, error {checked_error(gamma)}")
    axes.legend(frameon=False)
