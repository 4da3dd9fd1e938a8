"""Pictures of results. They are drawn without pyplot, so no window opens and no state is kept."""

import os
import warnings
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..mechanisms import Estimate, ParameterError
from ..transcripts import brief, printable, replacing
from .results import (
    are_shares,
    interval_name,
    is_estimates,
    is_grouped_estimates,
    numbered,
    offers,
    part_of,
)

IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MOST_BARS = 40
_MOST_PANELS = 12
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "legend.frameon": False,
    "text.parse_math": False,  # a label such as "$10 to $20" is text
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.hashsalt": "deniable",
    "savefig.dpi": 200,
}


@contextmanager
def drawing(path: str | os.PathLike[str], width: float, height: float) -> Generator[Any]:
    """A figure of this size in inches, which is saved to `path` if the block succeeds."""
    if Path(path).suffix.lower() not in IMAGE_SUFFIXES:
        raise ParameterError(f"An image's name must end in {', '.join(IMAGE_SUFFIXES)}: {path}")
    import matplotlib
    from matplotlib.figure import Figure

    with cast(Any, matplotlib).rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure: Any = Figure(figsize=(width, height), layout="constrained")
        yield figure
        with replacing(path) as draft:
            figure.savefig(draft, format=Path(path).suffix[1:].lower())


def plot_result(
    result: Any,
    path: str | os.PathLike[str],
    *,
    truth: Any = None,
    domain: Any = None,
    title: str = "",
) -> None:
    """Draw a result that has a `plot` method, or estimates with their intervals."""
    if offers(result, "plot"):
        with drawing(path, 6.4, 4.2) as figure:
            result.plot(figure.subplots(), truth)
            figure.suptitle(title)
        return
    panels = _panels(result, truth, domain)
    heights = [1.0 + 0.22 * min(len(estimates), _MOST_BARS) for _, estimates, _, _ in panels]
    with drawing(path, 6.4, sum(heights) + 0.7) as figure:
        grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
        for axes, panel in zip(grid[:, 0], panels, strict=True):
            _bars(axes, *panel)
            if len(panels) > 1 and list(panel[1]) == list(panels[0][1]):
                axes.sharex(grid[0, 0])  # groups are there to be compared
        handles, labels = grid[0, 0].get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside lower center", ncols=3)
        grid[0, 0].autoscale(axis="x")
        figure.suptitle(title)


def _panels(result: Any, truth: Any, domain: Any) -> list[tuple[str, Any, Any, Any]]:
    if isinstance(result, Estimate):
        return [("", {"": result}, {"": truth}, None)]
    if is_estimates(result):
        return [("", result, truth, domain)]
    if is_grouped_estimates(result) and len(result) <= _MOST_PANELS:
        return [
            (_label(name), group, part_of(truth, name), part_of(domain, name) or domain)
            for name, group in result.items()
        ]
    parts: Mapping[Any, Any] = (
        cast(Mapping[Any, Any], result) if isinstance(result, Mapping) else {}
    )
    if (
        all(map(is_grouped_estimates, parts.values()))
        and 0 < sum(map(len, parts.values())) <= _MOST_PANELS
    ):
        return [
            (f"{_label(group)}: {name}", *rest)
            for group, part in parts.items()
            for name, *rest in _panels(part, part_of(truth, group), domain)
        ]
    if is_estimates(entries := numbered(result)):
        return [("", entries, numbered(truth), None)]
    raise ParameterError(
        f"There is no picture of {brief(result, 40)}. --plot draws estimates, up to "
        f"{_MOST_PANELS} histograms, and results with a plot(axes, truth) method."
    )


def _bars(axes: Any, name: str, estimates: Mapping[Any, Estimate], truth: Any, domain: Any) -> None:
    shown = list(estimates)
    if len(shown) > _MOST_BARS:
        shown = sorted(shown, key=lambda item: -estimates[item].value)[:_MOST_BARS]
        name = f"{name} (the {_MOST_BARS} largest of {len(estimates):,})".strip()
    places = np.arange(len(shown))
    values = [estimates[item].value for item in shown]
    axes.barh(places, values, 0.7, color=COLOURS[5], label="estimate")
    lows, highs = ([getattr(estimates[item], end) for item in shown] for end in ("low", "high"))
    axes.hlines(places, lows, highs, color="0.15", linewidth=1.2, label=interval_name(estimates))
    truths = [part_of(truth, item) for item in shown]
    if any(map(np.isscalar, truths)):
        axes.plot(np.array(truths, float), places, "D", color=COLOURS[1], ms=4, label="truth")
    axes.axvline(0, color="0.4", linewidth=0.8)
    axes.set_yticks(places, [_label(item) for item in shown])
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.set_xlabel("share of people" if are_shares(estimates, domain) else "estimate")
    axes.set_title(name, loc="left")
    axes.grid(axis="x")


def _label(item: Any) -> str:
    text = printable(str(item))
    return text if len(text) <= 30 else text[:29] + "…"
