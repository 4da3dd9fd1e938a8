"""Tables and pictures that several results share. A picture draws on matplotlib's axes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...mechanisms import Estimate, project_onto_simplex
from ...transcripts import brief

ESTIMATE, BAND, TRUTH = "#0072B2", "#56B4E9", "#D55E00"
_MOST_BARS = 24


def estimate_columns(estimates: Iterable[Estimate]) -> dict[str, list[Any]]:
    listed = list(estimates)
    errors = [each.se for each in listed]
    return {
        "estimate": [each.value for each in listed],
        **({"se": errors} if any(se is not None for se in errors) else {}),
        "low": [each.low for each in listed],
        "high": [each.high for each in listed],
    }


def share_table(shares: Mapping[Any, Estimate]) -> dict[str, list[Any]]:
    table = {"category": list(shares)} | estimate_columns(shares.values())
    return table | {"projected": project_onto_simplex(table["estimate"]).tolist()}


def plot_shares(
    axes: Any,
    shares: Mapping[Any, Estimate],
    truth: Mapping[Any, float] | None,
    marks: Mapping[str, Mapping[Any, float]] | None = None,
) -> None:
    """Bars with their intervals, and a marker for the truth and for each of `marks`."""
    shown = list(shares)
    if len(shown) > _MOST_BARS:
        shown = sorted(shown, key=lambda name: -shares[name].value)[:_MOST_BARS]
        axes.set_title(f"the {_MOST_BARS} largest of {len(shares):,}", loc="left")
    places, columns = np.arange(len(shown)), estimate_columns(shares[name] for name in shown)
    axes.barh(places, columns["estimate"], 0.7, color=BAND, label="estimate")
    axes.hlines(places, columns["low"], columns["high"], color="0.15", label="95% interval")
    for label, values in (marks or {}).items():
        axes.plot([values[name] for name in shown], places, "|", color="k", ms=8, label=label)
    if truth is not None:
        known = [truth.get(name, np.nan) for name in shown]
        axes.plot(known, places, "D", color=TRUTH, ms=4, label="truth")
    axes.set_yticks(places, [brief(name, 30).strip("'") for name in shown])
    axes.set_ylim(max(1, len(shown)) - 0.4, -0.6)
    axes.set_xlabel("share of people")
    axes.legend()


def plot_curve(axes: Any, places: Any, estimates: Iterable[Estimate], **style: Any) -> None:
    """A line of shares inside the band of its intervals."""
    table = estimate_columns(estimates)
    columns = {name: np.clip(table[name], 0, 1) for name in ("estimate", "low", "high")}
    axes.fill_between(
        places, columns["low"], columns["high"], color=BAND, alpha=0.4, label="95% interval"
    )
    axes.plot(places, columns["estimate"], color=ESTIMATE, label="estimate", **style)
