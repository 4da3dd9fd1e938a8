"""The error for a file that cannot be read, and the limits that raise it."""

MAX_COLUMNS = 16_384  # Excel's own limit.
MAX_UNPACKED = 2**31  # Bytes.
MAX_LINE = 2**20  # Characters.
HEAD_ROWS = 200  # The header is sought in these.


class DataFileError(ValueError):
    """A data file cannot be read rightly. The message names the place and the way out."""


def excerpt(text: str) -> str:
    """Quote one cell for a message, cut to a readable length."""
    return repr(text if len(text) <= 60 else text[:59] + "…")
