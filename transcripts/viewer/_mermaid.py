"""The diagram as Mermaid text, which GitHub and many editors draw."""

import re
from collections.abc import Iterator

from .._transcript import Transcript
from . import _captions
from ._marks import Row
from ._svg import still_sketch
from ._view import View, as_views

_ARROWS = {"ask": "-)", "answer": "-->>", "send": "->>"}
_SPECIAL = re.compile(r"[^\w .,=()\[\]+\-–…·/']")


def mermaid(shown: Transcript | View) -> str:
    """The sequence diagram in Mermaid's language, folded as `svg` folds it."""
    [view] = as_views([shown])
    sketch = still_sketch(view)
    across = f"L0,L{len(sketch.lanes) - 1}" if len(sketch.lanes) > 1 else "L0"
    lines = [f"participant L{i} as {_text(lane.full_name)}" for i, lane in enumerate(sketch.lanes)]
    for band in sketch.bands:
        rows = [line for row in band.rows.values() for line in _row(row)]
        if len(band.rounds) > 1 and rows:
            lines += [f"loop {band.name}", *(f"    {line}" for line in rows), "end"]
        else:
            lines += [f"Note left of L0: {band.name}", *rows]
    ending = _captions.ending(view)
    notes = [*([] if ending is None else [f"result: {ending}"]), *view.transcript.caveats]
    lines += [f"Note over {across}: {_text(note)}" for note in notes]
    return "\n    ".join(["sequenceDiagram", *lines]) + "\n"


def _row(row: Row) -> Iterator[str]:
    for (source, target), arrow in sorted(row.arrows.items()):
        label = _text(row.label if len(row.arrows) == 1 else row.label_of(arrow))
        if row.kind not in _ARROWS:
            yield f"Note over L{source}: {label}"
        else:
            line = "--x" if arrow.lost and not arrow.count else _ARROWS[row.kind]
            yield f"L{source}{line}L{target}: {label}"


def _text(words: str) -> str:
    """Whatever Mermaid or HTML could take for syntax becomes a character code."""
    pieces = (_SPECIAL.sub(lambda found: f"#{ord(found[0])};", p) for p in words.split(": "))
    return ": ".join(pieces).replace("wrap:", "wrap#58;") or "#32;"
