"""A class's yes/no answers, as people type them. What could be read in two ways is refused."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ._cells import LessonError

_MOST_DIGITS = 6
_YES, _NO = r"(?:yeses|yes|y|true)", r"(?:noes|nos|no|n|false)"
_WORD = f"(?:{_YES}|{_NO})"
_HOW = 'Type the answers, as in "y n n y", or their counts, as in "12 yes, 18 no".'


class Tally(NamedTuple):
    yes: int
    no: int


def read_answers(text: str, *, is_part: bool = False) -> Tally:
    """Read "y n yes", "ynny", "1 0 1", "12 yes, 18 no", "yes: 12, no: 18" or "12 of 30".

    A lone count such as "12 yes" is taken only if it `is_part` of the answers.
    """
    spaced = re.sub(r"\band\b|\bsaid\b|[,;:=\"']|[./-](?! ?\d)|(?<= )- ", " ", text.lower())
    words = re.findall(r"\d+|[^\W\d]+|\S", spaced)
    line = " ".join(words)
    if re.search(r"\d,\d{3}\b", text):
        raise LessonError(f"Write numbers without commas, as in 1200. {_HOW}")
    if part := re.fullmatch(rf"(\d+)(?: {_YES})? (?:/|of|out of) (\d+)", line):
        tally = Tally(_count(part[1]), _count(part[2]) - _count(part[1]))
        if tally.no < 0:
            raise LessonError(f"{part[1]} of {part[2]} is more yeses than answers.")
    elif re.fullmatch(rf"(\d+ {_WORD} )+|({_WORD} \d+ )+", line + " "):
        numbers, labels = words[::2], words[1::2]
        pairs = zip(*(numbers, labels) if line[0].isdigit() else (labels, numbers), strict=True)
        counts = [(_count(number), label[0] in "yt") for number, label in pairs]
        if not is_part and len({is_yes for _, is_yes in counts}) < 2:
            raise LessonError(f"Give both counts, even if one is 0. {_HOW}")
        tally = Tally(*(sum(n for n, is_yes in counts if is_yes == side) for side in (True, False)))
    elif re.fullmatch(r"([01] )+|([01]{5,} )+", line + " "):
        tally = Tally(line.count("1"), line.count("0"))
    else:
        tally = _one_by_one(words)
    if not sum(tally) and not is_part:
        raise LessonError(f"There are no answers. {_HOW}")
    return tally


def tally_of(answers: str | Iterable[Any]) -> Tally:
    """Read a text, a list of answers, or a pair of counts such as `(12, 18)`."""
    if isinstance(answers, str):
        return read_answers(answers)
    words = [str(answer) for answer in answers]
    is_pair = len(words) == 2 and all(map(str.isdecimal, words))
    if is_pair and (isinstance(answers, tuple) or not {*words} <= {"0", "1"}):
        return read_answers(f"{words[0]} yes, {words[1]} no")
    return read_answers(" ".join(words))


def _count(digits: str) -> int:
    if len(digits) > _MOST_DIGITS:
        raise LessonError(f"That is too many answers: a count has at most {_MOST_DIGITS} digits.")
    return int(digits)


def _one_by_one(words: list[str]) -> Tally:
    letters = ""
    for word in words:
        if word in ("yes", "true", "no", "false"):
            letters += "y" if word[0] in "yt" else "n"
        elif word.strip("yn"):
            raise LessonError(f"{word[:40]!r} is neither yes nor no. {_HOW}")
        else:
            letters += word
    return Tally(letters.count("y"), letters.count("n"))
