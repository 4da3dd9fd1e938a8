"""The parts of the page beside the diagram: the grid, the result, the audit and the run's facts."""

import math
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from itertools import islice
from typing import Any

from ...mechanisms import Estimate
from .._transcript import Transcript
from .._wording import brief, counted, printable
from . import _captions
from ._data import losses
from ._folding import Lane
from ._lettering import width_of
from ._marks import Band
from ._sketch import Sketch
from ._view import Audit, View

_MOST_LINES = 20
_LOSSES = {
    "realised": "the most that anyone's answers moved the odds",
    "joint": "the most that any answers could have",
    "compositional": "the sum of their questions' ε",
    "rho": "the sum of their questions' ρ, as Gaussian noise has no pure ε",
}


def card(name: str, heading: str, content: str) -> str:
    return f'<section class="dnv-card dnv-{name}"><h3>{heading}</h3>{content}</section>'


def items(texts: Iterable[str], name: str) -> str:
    listed = "".join(f"<li>{escape(printable(text[:1000]))}</li>" for text in islice(texts, 40))
    return f'<ul class="dnv-{name}">{listed}</ul>' if listed else ""


def _terms(terms: Mapping[str, str]) -> str:
    return f"<dl>{''.join(f'<dt>{k}</dt><dd>{escape(v)}</dd>' for k, v in terms.items())}</dl>"


def grid(sketch: Sketch, transcript: Transcript) -> str:
    bands = sketch.bands
    rows = "".join(
        f'<tr data-lane="{place}"><th scope="row">{escape(lane.name)}</th>'
        f"{''.join(_cells(bands, place, lane, transcript.model == 'sequential'))}</tr>"
        for place, lane in enumerate(sketch.lanes)
    )
    heads = "".join(
        f'<th scope="col" title="{band.name}"><span>{_column(bands, place)}</span></th>'
        for place, band in enumerate(bands)
    )
    name, meaning = _captions.MODELS[transcript.model]
    declared = transcript.header.model
    if declared != transcript.model:
        meaning += f" It was declared {_captions.MODELS[declared][0]}."
    dense = " dnv-dense" if len(bands) > 24 else ""
    names = min(11.0, 1 + max(width_of(lane.name, 1.1) for lane in (*sketch.lanes, Lane("round"))))
    style = f"--dnv-columns:{len(bands)};--dnv-names:{names:.1f}em"
    table = (
        f'<table class="dnv-turns{dense}" style="{style}"><thead>'
        f"<tr><th>round</th>{heads}</tr></thead><tbody>{rows}</tbody></table>"
    )
    signs = '<i class="dnv-spoke"></i> spoke'
    if any(0 < count < sketch.lanes[k].size for band in bands for k, count in band.spoke.items()):
        signs += ' <i class="dnv-spoke" style="--dnv-start:30%;--dnv-share:40%"></i> some did'
    if any(band.asked for band in bands):
        signs += ' <i class="dnv-asked"></i> put a question'
    so_far = " so far" if transcript.cut else ""
    model = f"<p>This run is{so_far} <strong>{name}</strong>. {meaning}</p>"
    return card("grid", "Who spoke when", f'{table}<p class="dnv-signs">{signs}</p>{model}')


def _column(bands: list[Band], place: int) -> str:
    """A column's heading. Where they would collide, only some columns have one."""
    rounds = bands[place].rounds
    if len(rounds) > 1:
        return "…" if len(bands) <= 24 else ""
    if rounds[0] > 99:
        from_end = max(p for p, band in enumerate(bands) if len(band.rounds) == 1) - place
        return "" if from_end % max(3, len(bands) // 3) else f"{rounds[0]:,}"
    every = 1 if len(bands) <= 12 else 5 if len(bands) <= 40 else 10
    return "" if place and rounds[0] % every else f"{rounds[0]}"


def _cells(bands: list[Band], place: int, lane: Lane, in_turn: bool) -> Iterator[str]:
    """A lane's row. Where its users speak `in_turn`, each mark starts where the last one ended."""
    before = 0
    for band in bands:
        count, mark = band.spoke.get(place, 0), ""
        if count == lane.size:
            mark = '<i class="dnv-spoke" title="spoke"></i>'
        elif count:
            share = min(85, max(20, 100 * count // lane.size))  # so that it is plainly a part
            start = min(100 * before // lane.size, 100 - share) if in_turn else 100 - share
            mark = (
                f'<i class="dnv-spoke" style="--dnv-start:{start}%;--dnv-share:{share}%" '
                f'title="{count:,} of {lane.size:,} spoke"></i>'
            )
        elif place in band.asked:
            mark = '<i class="dnv-asked" title="put a question"></i>'
        before += count
        yield f"<td>{mark}</td>"


def result(view: View) -> str:
    if view.transcript.cut:
        return card("result", "Result", "<p>None: the transcript is cut.</p>")
    shown = view.shown_result
    if named := _captions.estimates(shown):
        return card("result", "Result", _estimates(named))
    if isinstance(shown, Estimate):
        interval = f"{100 * shown.level:.10g}% interval {shown.low:.4g} to {shown.high:.4g}"
        return card("result", "Result", f"<p><b>{shown.value:.4g}</b> {interval}</p>")
    lines = _captions.result_lines(shown, 240)
    if len(lines) == 1 and len(lines[0]) <= 24:
        return card("result", "Result", f"<p><b>{escape(lines[0])}</b></p>")
    if view.lines:
        lines = [printable(line[:1000]) for text in view.lines for line in text.split("\n")]
    elif len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"… and {len(lines) - _MOST_LINES + 1:,} more lines"]
    return card("result", "Result", "<pre>{}</pre>".format(escape("\n".join(lines))))


def _estimates(named: Mapping[Any, Estimate]) -> str:
    """A table with each estimate as a dot on its interval. Of many, it has the largest."""
    pairs = [*named.items()]
    note = f"Bars are {100 * pairs[0][1].level:.10g}% intervals."
    if len(pairs) > _MOST_LINES:
        note = f"The {_MOST_LINES} largest of {len(pairs):,}. {note}"
        pairs = sorted(pairs, key=lambda pair: -pair[1].value)[:_MOST_LINES]
    ends = [0.0, *(x for _, e in pairs for x in (e.low, e.value, e.high) if math.isfinite(x))]
    least, span = min(ends), (max(ends) - min(ends)) or 1.0

    decimals = min(12, max(0, 3 - math.ceil(math.log10(min(span, 1e300)))))

    def at(value: float) -> str:
        return f"{min(100.0, max(0.0, 100 * (value - least) / span)):.1f}%"

    rows = "".join(
        f'<tr title="{e.low:.4g} to {e.high:.4g}"><th scope="row">'
        f"{escape(printable(name[:1000]) if isinstance(name, str) else brief(name, 1000))}</th>"
        f'<td>{e.value:.{decimals}f}</td><td><i style="--dnv-zero:{at(0)};--dnv-low:{at(e.low)};'
        f'--dnv-high:{at(e.high)};--dnv-value:{at(e.value)}"></i></td></tr>'
        for name, e in pairs
    )
    return f'<table class="dnv-estimates">{rows}</table><p class="dnv-note">{note}</p>'


def audit(found: Audit) -> str:
    figures = "".join(
        f'<tr><th scope="row">{"ρ" if name == "rho" else f"{name} ε"}</th>'
        f"<td>{figure}</td><td>{_LOSSES[name]}</td></tr>"
        for name, figure in losses(found, found.is_exact).items()
    )
    # A page gets passed around, so it leaves out the line that names a script's file.
    lines = (line for line in found.conclusion.split("\n") if not line.startswith("  at "))
    conclusion = "".join(f"<p>{escape(printable(line[:1000]))}</p>" for line in lines)
    provisos = [*found.qualifications, *found.limits]
    return card(
        "audit",
        f"Audit: {escape(printable(found.verdict))}",
        f"{conclusion}{items(provisos, 'qualifications')}"
        + (f'<table class="dnv-losses">{figures}</table>' if figures else ""),
    )


def about(transcript: Transcript) -> str:
    header, summary = transcript.header, transcript.summary
    given = (f"{k}={brief(v, 40)}" for k, v in transcript.parameters.items() if v is not None)
    terms = {
        "Protocol": printable(transcript.protocol[:200]),
        "Parameters": printable(", ".join(islice(given, 40))) or "none",
        "Traffic": counted(summary.messages, "message"),
    }
    if summary.bytes is not None:
        terms["Traffic"] += f", {counted(summary.bytes, 'byte')}"
    if transcript.budget is not None:
        terms["Budget"] = str(transcript.budget)
    if header.latency or header.dropout:
        terms["Network"] = f"latency {header.latency:g} s, dropout {header.dropout:g}"
    terms["Digest"] = transcript.digest[:16]
    return card("about", "This run", _terms(terms))
