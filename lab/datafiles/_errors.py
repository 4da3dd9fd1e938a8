"""The error for a file that cannot be read, and the limits that raise it."""

from collections.abc import Sequence

MAX_COLUMNS = 16_384  # Excel's own limit.
MAX_LINE = 2**20  # Characters.
HEAD_ROWS = 200  # The header is sought, and the columns' habits learnt, in these.


class DataFileError(ValueError):
    """A data file cannot be read rightly. The message names the place and the way out."""


def excerpt(cells: Sequence[str]) -> str:
    """Quote cells for a message, cut to a readable length."""
    text = ", ".join(cell for cell in cells if cell)
    return repr(text if len(text) <= 60 else text[:59] + "…")
