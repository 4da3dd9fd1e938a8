"""Text laid out for reading: paragraphs, labelled facts and tables."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from ..transcripts import brief, printable
from .parameters import spelled

_FOLDED_ROWS = 40
_WIDEST_CELL = 60
WIDTH = 100


def wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def labelled(facts: Mapping[str, str]) -> list[str]:
    """A line for each fact, with the values aligned."""
    width = max(map(len, facts)) + 2
    return [
        f"{'' if number else label:{width}}{line}"
        for label, text in facts.items()
        for number, line in enumerate(text.split("\n"))
    ]


def tabulated(
    table: Mapping[str, Sequence[Any]], *, fold: bool = True, style: str = ""
) -> list[str]:
    """Aligned lines under a heading. `fold` drops a long table's middle; `style` formats floats."""
    rows = max(map(len, table.values()), default=0)
    hidden = rows - _FOLDED_ROWS if fold and rows > _FOLDED_ROWS + 5 else 0
    head = _FOLDED_ROWS - 10
    columns = [
        _aligned(name, [*cells[:head], *cells[head + hidden :]], style)
        for name, cells in table.items()
    ]
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    if hidden:
        lines.insert(1 + head, f"… {hidden:,} more rows …")
    return lines


def _aligned(name: str, cells: Sequence[Any], style: str) -> list[str]:
    from rich.cells import cell_len

    filled = [cell for cell in cells if cell is not None]
    are_numbers = all(not isinstance(cell, bool) and isinstance(cell, Real) for cell in filled)
    are_whole = all(isinstance(cell, Integral) for cell in filled)
    style = style or (_number_style(filled) if are_numbers and not are_whole else "")

    def shown(cell: Any) -> str:
        if cell is None:
            return ""
        if are_numbers:
            return spelled(int(cell)) if are_whole else format(float(cell), style)
        return printable(cell) if isinstance(cell, str) else brief(cell, _WIDEST_CELL)

    texts = [printable(name), *map(shown, cells)]
    width = max(map(cell_len, texts))
    gaps = [" " * (width - cell_len(text)) for text in texts]
    return [g + text if are_numbers else text + g for g, text in zip(gaps, texts, strict=True)]


def _number_style(numbers: Iterable[Any]) -> str:
    """One format for a column, so that its points line up."""
    largest = max((abs(float(n)) for n in numbers if math.isfinite(n)), default=0.0)
    if largest and not 1e-4 <= largest < 1e12:
        return ".3e"
    digits = math.floor(math.log10(largest)) if largest else 0
    return f",.{max(0, 3 - digits) if digits > 0 or digits < -2 else 4}f"
