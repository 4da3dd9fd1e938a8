"""The key to a diagram, with only the signs that it uses. A sample is 30 by 14."""

from ._drawing import cross, line_style, tip
from ._marks import Kind
from ._sketch import Sketch

_MEANINGS: dict[Kind, str] = {
    "ask": "question",
    "answer": "randomized answer",
    "send": "message",
    "release": "release from own data",
    "open": "unguarded read",
}


def key_entries(sketch: Sketch) -> list[tuple[Kind, str, str]]:
    rows = [row for band in sketch.bands for row in band.rows.values()]
    arrows = [a for row in rows if row.kind not in ("release", "open") for a in row.arrows.values()]
    public = {row.kind for row in rows if not row.private}
    entries: list[tuple[Kind, str, str]] = [
        (kind, _sample(kind, line_style(kind, False)), meaning)
        for kind, meaning in _MEANINGS.items()
        if kind in public
    ]
    for row in [row for row in rows if row.private][:1]:
        entries.append((row.kind, _sample(row.kind, line_style(row.kind, True)), "private"))
    if any(arrow.count + arrow.lost > 1 for arrow in arrows):
        entries.append(("send", '<path d="M1 7H29" stroke-width="2.6"/>', "thick: many at once"))
    if any(arrow.lost and not arrow.count for arrow in arrows):
        entries.append(("send", f'<path d="M1 7H24"/>{cross(24, 7)}', "lost"))
    return entries


def _sample(kind: Kind, style: str) -> str:
    if kind in ("release", "open"):
        return tip(kind, 22, 7, 1)
    return f'<path d="M1 7H28"{style}/>{tip(kind, 29, 7, 1)}'
