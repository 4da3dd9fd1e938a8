"""Values and actors in a few words, and values as JSON."""

import math
from collections.abc import Mapping, Set
from fractions import Fraction
from itertools import islice
from typing import Any, cast

import numpy as np

from ..mechanisms import Answers, Array, Categories, Estimate, Mechanism, Randomizer, Rows
from ._values import Each, Foreign, fields_of
from .records import Address

_SHOWN = 8


def name_of(who: Address | Rows) -> str:
    if isinstance(who, str):
        return who
    if isinstance(who, int):
        return f"user {who}"
    return f"user {who[0]}" if len(who) == 1 else f"{len(who):,} users"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def shown_values(answers: Answers[Any]) -> Array:
    """`answers.values`, or the bare reports where the randomizer's code is not at hand."""
    known = isinstance(cast(object, answers.mechanism), Randomizer)
    return answers.values if known else answers.reports


def brief(value: Any, width: int = 72) -> str:
    """One line of at most `width` characters, with nothing in it that a terminal would obey."""
    text = printable(_brief(value))
    return text if len(text) <= width else text[: width - 1] + "…"


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _brief(value: Any) -> str:
    kind: type[Any] = value.__class__
    if issubclass(kind, Answers):
        values = shown_values(value[: _SHOWN + 1])
        if values.dtype == bool and value.reports.ndim == 1 and len(value) > _SHOWN:
            yes = int(np.count_nonzero(value.reports))
            return f"{yes:,} yes, {len(value) - yes:,} no"
        return _brief(values[0] if len(values) == 1 else values)
    if issubclass(kind, np.generic) or (kind is np.ndarray and not value.ndim):
        return _brief(value.item())
    if kind is float:
        return f"{value:.10g}"
    if kind is int and value.bit_length() > 128:
        return f"<an integer of {value.bit_length():,} bits>"
    if kind is bytes:
        return f"<{len(value):,} bytes>"
    if kind is Each:
        return f"each({_brief(value.values)})"
    if kind is Estimate or kind is Fraction:
        return str(value)
    if kind in (list, tuple, np.ndarray):
        return f"[{_some([_brief(item) for item in value[:_SHOWN]], len(value))}]"
    if kind is dict:
        pairs = [f"{_brief(k)}: {_brief(v)}" for k, v in islice(value.items(), _SHOWN)]
        return f"{{{_some(pairs, len(value))}}}"
    return repr(value)


def _some(first: list[str], total: int) -> str:
    return ", ".join(first) + (", …" if total > len(first) else "")


def plain(value: Any) -> Any:
    """A value as JSON can hold it. An estimate becomes `{"value", "se", "low", "high"}`."""
    kind: type[Any] = value.__class__
    if value is None or kind in (bool, int, str):
        return value
    if kind is float or kind is Fraction:
        return float(value) if math.isfinite(value) else None
    if kind is bytes:
        return value.hex()
    if issubclass(kind, Answers):
        return plain(shown_values(value))
    if issubclass(kind, np.ndarray | np.generic):
        return value.tolist() if value.dtype.kind in "biuU" else plain(value.tolist())
    if kind is Estimate:
        return {name: plain(getattr(value, name)) for name in ("value", "se", "low", "high")}
    if kind is Each or kind is Categories:
        return plain(value.values)
    if issubclass(kind, Rows) and isinstance(value.numbers, range):
        return plain(value.numbers)
    if kind is range and value[10_000:]:
        return repr(value)
    if issubclass(kind, Mapping):
        return {k if isinstance(k, str) else str(k): plain(v) for k, v in value.items()}
    if kind is Foreign:
        return value.type_name if value.fields is None else plain(value.fields)
    if not issubclass(kind, Mechanism) and (fields := fields_of(value)) is not None:
        return plain(fields)
    if issubclass(kind, Set):
        return sorted(map(plain, value), key=repr)
    if issubclass(kind, list | tuple | range | Rows):
        return [plain(item) for item in value]
    return str(value)
