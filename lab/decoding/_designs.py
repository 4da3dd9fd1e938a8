"""How answers were randomized in the field. Every design is a table, and names only fill it in."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from ...mechanisms import AnswerError, Array, Categories, Domain, ParameterError, YesNo
from ..parameters import labels_or_numbers, real, split

FORMS = {
    "forced": ("forced:yes=0.15,no=0.1", "the chance of each forced answer, with any labels"),
    "mirrored": ("mirrored:0.7", "the chance of the direct question"),
    "crosswise": ("crosswise:0.25", "the other question's yes rate"),
    "unrelated": ("unrelated:0.6,0.25", "the direct question's chance, and the other's yes rate"),
    "table": ("'.9,.1;.2,.8'", "a row for each truth, and a column for each answer"),
}
_BOTH = ([True, False], [False, True])
_YES_NO = ("yes", "no")
_SAME_DIFFERENT = YesNo("same", "different")
_ROUNDING = 1e-9
_MOST_CATEGORIES = 1000


@attrs.frozen(eq=False)
class Design:
    """`table[i, j]` is the chance of giving `answers[j]` when the truth is `categories[i]`.

    A yes/no design has `spellings`, and its categories are "yes" and "no", in that order.
    """

    name: str
    categories: Categories
    table: Array
    spellings: YesNo | None = None

    @property
    def answers(self) -> tuple[Any, ...]:
        return ("same", "different") if self.name == "crosswise" else tuple(self.categories)

    @property
    def epsilon(self) -> float:
        """What one answer reveals: the log of the largest ratio within a column, to the nearest."""
        if self.giveaways:
            return math.inf
        return float((np.log(self.table.max(axis=0)) - np.log(self.table.min(axis=0))).max())

    @property
    def giveaways(self) -> dict[Any, list[Any]]:
        """Each answer that makes ε infinite, and the truths that it rules out."""
        return {
            answer: [self.categories.values[truth] for truth in np.flatnonzero(column == 0)]
            for answer, column in zip(self.answers, self.table.T, strict=True)
            if not column.all()
        }

    @property
    def exposures(self) -> list[str]:
        """The first few `giveaways`, in sentences."""
        return [
            f"The answer {answer!r} gives people away: it rules out that the truth is "
            f"{' or '.join(map(repr, truths[:5]))}{', among others' if truths[5:] else ''}."
            for answer, truths in list(self.giveaways.items())[:5]
        ]

    def code(self, answer: Any) -> int:
        """The column of an answer, however it is spelled."""
        if self.spellings is None:
            return self.categories.values.index(self.categories.parse(answer))
        is_plain_crosswise = self.name == "crosswise" and self.spellings == YesNo()
        if is_plain_crosswise and (is_same := spelled_as(_SAME_DIFFERENT, answer)) is not None:
            return int(not is_same)
        return int(not self.spellings.parse(answer))


def design_of(
    design: str | Sequence[Sequence[float]] | Array,
    categories: Iterable[Any] | None = None,
    spellings: YesNo | None = None,
) -> Design:
    """The design that a text such as `mirrored:0.7`, or a table of chances, describes."""
    spellings = spellings or YesNo()
    declared = None if categories is None else Categories(categories)
    if isinstance(design, list | tuple) or hasattr(design, "__array__"):
        return _from_table(design, declared, spellings)
    design = str(design)
    name, colon, text = (part.strip() for part in design.partition(":"))
    name, text = ("table", design) if ";" in design and not colon else (name.casefold(), text)
    if name not in FORMS:
        forms = "".join(f"\n  {form:24}  {meaning}" for form, meaning in FORMS.values())
        raise ParameterError(f"There is no design {design!r}. Give one like these:{forms}")
    try:
        if name == "forced":
            return _forced(split(text), declared, spellings)
        chances = [[_chance(cell) for cell in split(row)] for row in text.strip("; ").split(";")]
        if name == "table":
            return _from_table(chances, declared, spellings)
        if list(map(len, chances)) != [2 if name == "unrelated" else 1]:
            raise ValueError
    except ParameterError:
        raise
    except ValueError:
        form, meaning = FORMS[name]
        raise ParameterError(
            f"The design {design!r} cannot be read. Write it like {form}: {meaning}."
        ) from None
    if declared is not None and _yes_first(declared, spellings) is None:
        raise ParameterError(
            f"The {name} design has yes/no answers, not the categories {declared}. "
            "Name their spellings with --yes and --no (yes=, no= in Python)."
        )
    direct, rate = chances[0][0], chances[0][-1]
    if name == "unrelated":
        table = direct * np.eye(2) + (1 - direct) * np.array([rate, 1 - rate])
    else:  # Warner 1965, doi:10.1080/01621459.1965.10480775
        table = np.array([[direct, 1 - direct], [1 - direct, direct]])
    return _checked(name, Categories(_YES_NO), table, spellings)


def _chance(text: str) -> float:
    chance = real(text[:-1]) / 100 if text.endswith("%") else real(text)
    if not 0 <= chance <= 1:
        raise ParameterError(
            f"A design's chances must be from 0 to 1, such as 0.15, 15% or 1/6, not {text}."
        )
    return chance


def spelled_as(domain: Domain, label: Any) -> Any:
    """The member of the domain that `label` spells, or `None`."""
    try:
        return domain.parse(label)
    except AnswerError:
        return None


def _truths(labels: Sequence[Any], spellings: YesNo) -> list[bool | None]:
    """A design may say "yes" and "no" even where the file spells them otherwise."""
    truths, words = [spelled_as(spellings, x) for x in labels], [str(x).casefold() for x in labels]
    return (
        [word == "yes" for word in words] if None in truths and {*words} <= {*_YES_NO} else truths
    )


def _yes_first(categories: Categories, spellings: YesNo) -> list[int] | None:
    """The places of yes and of no, if the categories are just those."""
    truths = _truths(categories.values[:3], spellings)
    return [truths.index(True), truths.index(False)] if truths in _BOTH else None


def _forced(items: list[str], declared: Categories | None, spellings: YesNo) -> Design:
    pairs = [[part.strip() for part in item.rpartition("=")] for item in items]
    labels, chances = [pair[0] for pair in pairs], [_chance(pair[2]) for pair in pairs]
    if "" in labels:
        raise ValueError
    truths = _truths(labels, spellings)
    if is_yes_no := None not in truths and (declared is None or _yes_first(declared, spellings)):
        categories, places = Categories(_YES_NO), [int(not truth) for truth in truths]
    else:
        if declared is None and len(labels) < 2:
            raise ParameterError(
                f"The design names only the answer {labels[0]!r}. List all with --categories."
            )
        categories = declared or Categories(labels_or_numbers(labels))
        try:
            places = [categories.values.index(categories.parse(label)) for label in labels]
        except AnswerError as error:
            raise ParameterError(f"The forced answer {error}.") from None
    if len(set(places)) < len(places):
        raise ParameterError(f"The design forces one answer twice: {', '.join(items)}.")
    if (truthful := 1 - math.fsum(chances)) < _ROUNDING:
        raise ParameterError(
            f"The forced answers' chances add up to {1 - truthful:g}, so nobody tells the truth. "
            "Give the chance that a person, of all who were asked, had to give each answer."
        )
    table = truthful * np.eye(_size(categories))
    table[:, places] += chances
    return (_checked if is_yes_no else _labelled)("forced", categories, table, spellings)


def _size(categories: Categories) -> int:
    if len(categories) > _MOST_CATEGORIES:
        raise ParameterError(
            f"A design takes at most {_MOST_CATEGORIES:,} categories, not {len(categories):,}."
        )
    return len(categories)


def _from_table(rows: Any, categories: Categories | None, spellings: YesNo) -> Design:
    if categories is None:
        raise ParameterError(
            "A table needs the order of its rows and columns. Give it with --categories, "
            "such as yes,no (categories= in Python)."
        )
    size = _size(categories)
    try:
        table = np.array(rows, float)
    except (ValueError, TypeError):
        table = np.empty(0)
    if table.shape != (size, size):
        raise ParameterError(
            f"For the categories {categories}, the table needs {size} rows of {size} chances: "
            "a row for each truth, and a column for each answer."
        )
    if not (table >= 0).all():
        raise ParameterError(f"A design's chances must be from 0 to 1, not {table.min():g}.")
    for category, total in zip(categories, table.sum(axis=1), strict=True):
        if abs(total - 1) > _ROUNDING:
            advice = "Each row holds the chances of all answers; write a third as 1/3."
            if np.allclose(table.sum(axis=0), 1):
                advice = "Its columns do, so swap rows and columns."
            raise ParameterError(
                f"The table's row for {category!r} adds up to {total:.10g}, not 1. {advice}"
            )
    return _labelled("table", categories, table, spellings)


def _labelled(name: str, categories: Categories, table: Array, spellings: YesNo) -> Design:
    if order := _yes_first(categories, spellings):
        return _checked(name, Categories(_YES_NO), table[np.ix_(order, order)], spellings)
    if spellings != YesNo():
        raise ParameterError(
            f"--yes and --no must name the design's two answers, but those are {categories}."
        )
    return _checked(name, categories, table, None)


def _checked(name: str, categories: Categories, table: Array, spellings: YesNo | None) -> Design:
    if np.linalg.svd(table, compute_uv=False)[-1] < _ROUNDING:
        raise ParameterError(
            "The design's table is singular: different truths lead to the same answers, so no "
            "share can be worked out. Check its chances against the questionnaire."
        )
    table.flags.writeable = False
    return Design(name, categories, table, spellings)
