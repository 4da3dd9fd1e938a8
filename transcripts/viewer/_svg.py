"""The diagram as one SVG file, with its heading, key and caveats."""

from html import escape

from .._transcript import Transcript
from . import _captions
from ._drawing import COLOURS, HEAD_HEIGHT, INK, MUTED, PAPER, WIDE, Diagram, element, text
from ._key import key_entries
from ._lettering import fitted, width_of, wrapped
from ._sketch import Detail, Sketch
from ._view import View, as_views

_MARGIN = 12


def still_sketch(view: View) -> Sketch:
    """A sketch that fits a slide, unless the view asks for more rounds."""
    model = view.transcript.model
    rounds = 64 if view.rounds else 6 if model == "full" else 8  # full ones have tall rounds
    return Sketch(view, Detail(rounds, ranges=3 if model == "sequential" else 1))


def svg(*shown: Transcript | View) -> str:
    """The sequence diagram as an SVG document. Two runs stand side by side."""
    views = as_views(shown)
    figures = [_figure(view) for view in views]
    x, placed = _MARGIN, list[str]()
    for content, width, _ in figures:
        placed.append(f'<g transform="translate({x} 0)">{content}</g>')
        x += width + 2 * _MARGIN
    width, height = x - _MARGIN, max(height for *_, height in figures)
    titles = " and ".join(map(_captions.title, views))
    content = (
        f"<title>Sequence diagram of {escape(titles)}</title>"
        f'<rect width="{width}" height="{height:g}" fill="{PAPER}"/>{"".join(placed)}'
    )
    return element(width, height, content, f'width="{width}" height="{height:g}" role="img"') + "\n"


def _figure(view: View) -> tuple[str, int, float]:
    sketch = still_sketch(view)
    diagram = Diagram(sketch, WIDE, _captions.ending(view), live=False)
    width, muted = diagram.width, f' fill="{MUTED}"'
    title = fitted(_captions.title(view), 19, width)
    parts = [
        text(0, 28, title, 17, f' font-weight="bold" fill="{INK}"'),
        text(0, 46, " · ".join(_captions.totals(view.transcript)), 12, muted),
        f'<g transform="translate(0 54)">{diagram.head}</g>',
        f'<g transform="translate(0 {54 + HEAD_HEIGHT})">{diagram.body}</g>',
    ]
    x, y = 0.0, 54 + HEAD_HEIGHT + diagram.height + 14
    for kind, sample, meaning in key_entries(sketch):
        if x + (room := 52 + width_of(meaning, 11)) > width:
            x, y = 0, y + 18
        parts.append(
            f'<g transform="translate({x:.0f} {y - 11:g})" fill="{COLOURS[kind]}" '
            f'stroke="{COLOURS[kind]}">{sample}</g>{text(x + 36, y, meaning, 11, muted)}'
        )
        x += room
    y += 4
    for line in (line for each in view.transcript.caveats for line in wrapped(each, 11, width)):
        y += 15
        parts.append(text(0, y, line, 11, muted))
    return "".join(parts), width, y + _MARGIN
