"""Fits text to a width. With no browser to measure it, widths are about Helvetica's."""

from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate

FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif"
_EMS = {
    character: em
    for characters, em in {
        "".join(map(chr, range(32, 127))) + "εδρ–×": 0.56,
        "CDGHNOQRUw": 0.73,
        "ABEKPSVXY&": 0.67,
        "FTZ=+<>": 0.6,
        "cksvxyzJ": 0.5,
        " ijlft.,:;'|!I[]/·": 0.265,
        "r()-{}": 0.34,
        "mMW%@": 0.88,
    }.items()
    for character in characters
}


def width_of(text: str, size: float) -> float:
    return size * _ems(text)


@lru_cache(1024)
def _ems(text: str) -> float:
    return sum([_EMS.get(character, 1.0) for character in text])


def fitted(text: str, size: float, room: float) -> str:
    """`text`, cut with an ellipsis if it is wider than `room`."""
    if len(text) * size <= room or width_of(text, size) <= room:
        return text
    ends = [*accumulate(_EMS.get(character, 1.0) for character in text)]
    return text[: bisect_right(ends, room / size - 1)].rstrip() + "…"


def wrapped(text: str, size: float, room: float) -> list[str]:
    lines: list[str] = []
    for word in text.split():
        if lines and width_of(f"{lines[-1]} {word}", size) <= room:
            lines[-1] += f" {word}"
        else:
            lines.append(fitted(word, size, room))
    return lines


def short_number(number: int) -> str:
    for unit, letter in ((10**6, "M"), (10**3, "k")):
        if number >= unit * 0.9995:
            scaled = number / unit
            return f"{scaled:.2g}{letter}" if scaled < 10 else f"{scaled:.0f}{letter}"
    return str(number)
