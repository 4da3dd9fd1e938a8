"""The evidence that a row is a total: its label, and its arithmetic."""

import math
import re
from collections.abc import Sequence

import numpy as np

from ._column import Column, Indices, Mask
from ._numbers import parse

_TOTAL_WORDS = (
    *("total", "totals", "totale", "totaal", "totalt", "grand total", "subtotal", "sub-total"),
    *("sub total", "sum", "summe", "suma", "somme", "gesamt", "gesamtergebnis", "insgesamt"),
)
# These are as likely to be somebody's answer.
_WEAK_WORDS = ("all", "overall", "average", "mean")
TOTAL_OPENINGS = frozenset(word[:2] for word in _TOTAL_WORDS + _WEAK_WORDS)

_TOTAL = re.compile(rf"({'|'.join(_TOTAL_WORDS)})( général| general)?\s*(:|\(.*\))?", re.I)
_WEAK_TOTAL = re.compile(rf"({'|'.join(_WEAK_WORDS)}):?|(total|all) .+|.+ total", re.I)
_GLANCE_ROWS = 1000


def is_total_label(text: str) -> bool:
    return bool(_TOTAL.fullmatch(text) or _WEAK_TOTAL.fullmatch(text))


def is_weak_total_label(text: str) -> bool:
    """Whether a total's label proves nothing without other evidence."""
    return not _TOTAL.fullmatch(text)


def sums_the_rest(
    cells: Column, rows: Sequence[int] | Indices, rest: Mask, least_terms: int
) -> bool:
    """Whether `rows` add up to the other rows of `rest`, once for each level of subtotals."""
    totals = np.zeros(len(rest), bool)
    totals[rows] = True
    for mark in ".,":
        claimed = _sum(cells, totals, mark)[0]
        if not claimed:
            continue
        others = rest & ~totals
        # A glance spares us parsing millions of labels for an ordinary last row.
        glance = _sum(cells, others[:_GLANCE_ROWS], mark, absolute=True)[0]
        if glance > 2 * abs(claimed) and others[10_000:].any():
            continue
        actual, terms = _sum(cells, others, mark)
        levels = range(1, min(len(rows), 4) + 1)
        if terms >= least_terms and any(math.isclose(claimed, n * actual) for n in levels):
            return True
    return False


def _sum(cells: Column, rows: Mask, mark: str, *, absolute: bool = False) -> tuple[float, int]:
    """The sum of the numbers in the marked rows, and how many of them are not zero."""
    codes, figures = cells.codes[: len(rows)][rows], cells.figures_in(rows)
    distinct, repeats = np.unique(codes[codes >= 0].astype(np.int32), return_counts=True)
    total = float((np.abs(figures) if absolute else figures).sum())
    terms = int(np.count_nonzero(figures))
    for code, times in zip(distinct.tolist(), repeats.tolist(), strict=True):
        if value := parse(cells.labels[int(code)] or "", mark):
            total += float(abs(value) if absolute else value) * times
            terms += times
    return total, terms
