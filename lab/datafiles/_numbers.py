"""Numbers as spreadsheets write them. Only some, such as 1,200, have two readings."""

import contextlib
import math
import re
from collections.abc import Sequence
from decimal import Decimal

Number = int | float

_MISSING = frozenset({"nan", "na", "n/a", "#n/a", "<na>", "null"})
_GROUPERS = " \u00a0\u202f\u2009'’"
_MAX_LENGTH = 400


def _pattern(mark: str, grouper: str) -> re.Pattern[str]:
    western = rf"[1-9]\d{{0,2}}([{grouper}{_GROUPERS}])\d{{3}}(?:\1\d{{3}})*"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if grouper == "," else ""
    digits = rf"(?:{western}{indian}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[-+−]?(?:{digits})(?:[eE][-+]?\d{{1,3}})?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("−", "-", "," + _GROUPERS),
    ",": str.maketrans("−,", "-.", "." + _GROUPERS),
}


def parse(text: str, decimal_mark: str) -> Number | None:
    """The finite number that `text` spells, as an int if it is whole."""
    if len(text) > _MAX_LENGTH or not _PATTERNS[decimal_mark].fullmatch(text):
        return None
    plain = text.translate(_TO_PYTHON[decimal_mark])
    value = float(plain)
    if not math.isfinite(value):
        return None
    # Decimal keeps the digits of long identifiers, which a float would round together.
    return int(Decimal(plain)) if value.is_integer() and value else value or 0


def any_number(text: str) -> Number | None:
    """The number that `text` spells under either decimal mark."""
    value = parse(text, ".")
    return parse(text, ",") if value is None else value


def is_number(text: str) -> bool:
    return any_number(text) is not None


def sways_decimal_mark(text: str) -> bool:
    """Whether this number bears on what the point means in the others of its column."""
    return ("," in text or text.count(".") > 1) and is_number(text)


def is_missing(text: str | None) -> bool:
    """Whether a cell of a numeric column stands for no value."""
    return not text or text.casefold() in _MISSING


def only_digits_and(marks: bytes, labels: Sequence[str | None]) -> bool:
    return not "".join(filter(None, labels)).encode().translate(None, b"0123456789" + marks)


def parse_plain(labels: Sequence[str | None]) -> list[Number | None] | None:
    """A shortcut for millions of labels that Python itself reads, or None if they need care."""
    if not only_digits_and(b"+-.eE", labels):
        return None
    with contextlib.suppress(ValueError):
        return [None if label is None else int(label) for label in labels]
    with contextlib.suppress(ValueError):
        floats = [None if label is None else float(label) for label in labels]
        if max(map(abs, filter(None, floats)), default=0) < 2**53:
            return [int(x) if x is not None and x.is_integer() else x for x in floats]
    return None
