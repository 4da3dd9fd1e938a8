"""Draws the weight of polynomials for OR against their degree: `or_weights.py IMAGE [D [K]]`."""

import sys

from deniable.protocols.central.marginals import plot_weights
from matplotlib.figure import Figure

if __name__ == "__main__":
    image, *sizes = sys.argv[1:] or ["or-weights.png"]
    figure = Figure(figsize=(5.5, 3.3), layout="constrained")
    plot_weights(figure.subplots(), *map(int, sizes))
    figure.savefig(image)
