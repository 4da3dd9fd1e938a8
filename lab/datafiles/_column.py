"""A column as it is read: its distinct texts, and a code for each row."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]

_NO_FIGURES: Floats = np.empty(0)


class Piece(NamedTuple):
    """Some rows of a column. The rows with the index -1 hold the `figures`, in order."""

    texts: list[str]
    indices: Indices
    figures: Floats = _NO_FIGURES


@attrs.frozen(eq=False)
class Column:
    """Row `i` holds `labels[codes[i]]`, and the label None is an empty cell.

    Only in a column that was asked for as numbers, a row may have the code -1. It then holds
    the next of the `figures`: plain numbers that were too many to keep a text for each.
    """

    labels: list[str | None]
    codes: Indices
    figures: Floats = _NO_FIGURES

    def marked(self, marks: Sequence[bool] | Mask) -> Mask:
        """For each row, the mark of its label. A figure has none."""
        return np.append(np.asarray(marks, bool), False).take(self.codes)

    def blanks(self) -> Mask:
        if None not in self.labels:
            return np.zeros(len(self.codes), bool)
        return self.codes == self.labels.index(None)

    def blanked(self, is_na: Callable[[str], bool], numbers: Sequence[float]) -> "Column":
        """Empty the cells with such a label, or with one of these figures."""
        texts = ["" if label is None or is_na(label) else label for label in self.labels]
        codes, hit = self.codes.astype(np.int32), np.isin(self.figures, numbers)
        if hit.any():
            codes[np.flatnonzero(codes < 0)[hit]] = len(texts)
            texts.append("")
        return join_pieces([Piece(texts, codes, self.figures[~hit])])

    def figures_in(self, rows: Mask) -> Floats:
        """The figures of the marked rows. The marks may stop short of the column's end."""
        if not len(self.figures):
            return self.figures
        chosen = rows[self.codes[: len(rows)] < 0]
        return self.figures[: len(chosen)][chosen]

    def keep(self, kept: Mask) -> "Column":
        """Drop rows, and the labels that only they held."""
        if kept.all():
            return self
        codes = self.codes[kept]
        used = np.zeros(len(self.labels) + 1, bool)
        used[codes] = True
        labels = [label for label, is_used in zip(self.labels, used, strict=False) if is_used]
        if len(labels) < len(self.labels):
            codes = np.append(np.cumsum(used[:-1]) - 1, -1).astype(codes.dtype).take(codes)
        return Column(labels, codes, self.figures_in(kept))


def code_type(labels: int) -> np.dtype[np.signedinteger[Any]]:
    return np.min_scalar_type(-labels - 1)


def join_pieces(pieces: Sequence[Piece]) -> Column:
    """Make one column of its pieces, with each text listed once, trimmed and composed."""
    labels = [
        unicodedata.normalize("NFC", text.strip()).replace("\xa0", " ").replace("\u202f", " ")
        or None
        for piece in pieces
        for text in piece.texts
    ]
    renumbered = np.arange(len(labels))
    # Sorting hashes shows that millions of labels all differ sooner than a dict would.
    hashes = np.sort(np.fromiter(map(hash, labels), np.int64, len(labels)))
    if (hashes[1:] == hashes[:-1]).any():
        code_of: dict[str | None, int] = {}
        renumbered[:] = [code_of.setdefault(label, len(code_of)) for label in labels]
        labels = list(code_of)
    codes = np.empty(sum(len(piece.indices) for piece in pieces), code_type(len(labels)))
    row = first = 0
    for texts, indices, _ in pieces:
        new_codes = np.append(renumbered[first : first + len(texts)], -1).astype(codes.dtype)
        codes[row : row + len(indices)] = new_codes.take(indices)
        row, first = row + len(indices), first + len(texts)
    return Column(labels, codes, np.concatenate([_NO_FIGURES, *(p.figures for p in pieces)]))


def piece_of(texts: Sequence[str]) -> Piece:
    index_of: dict[str, int] = {}
    indices = np.array([index_of.setdefault(text, len(index_of)) for text in texts], np.int32)
    return Piece(list(index_of), indices)
