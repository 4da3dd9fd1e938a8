"""Each user's realised, joint and compositional loss.

Realised is max l(x) - min l(x). Joint is the most that any answers to the same questions could
have made it, and compositional adds up the questions' ε. A turn that cannot be read against the
domain counts at its worst, so every figure is then an upper bound and never too low.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import attrs
import numpy as np

from ...mechanisms import Array
from ._bounds import added_up, at_worst
from ._classes import Classes, history_classes, is_personal
from ._evidence import Reader, divergences, is_readable
from ._turns import Turn
from ._universe import Universe, Unlistable

_CELLS = 1 << 20
_MOST_WORK = 2e9  # a few seconds
_CALL = 150  # a call of a Python function, in units of one array cell
_VECTORIZED = 30
_TURN = 10_000


@attrs.frozen(eq=False)
class Losses:
    """Arrays with a figure for each user. `certain` is the realised loss of those read exactly."""

    realised: Array
    joint: Array
    compositional: Array
    certain: Array
    is_exact: bool


def losses(turns: Sequence[Turn], users: int, universe: Universe | None) -> Losses:
    """Raises `Unlistable` if reading the turns against `universe` fails or would take too long."""
    read = [turn for turn in turns if universe is not None and is_readable(turn)]
    unread = [turn for turn in turns if universe is None or not is_readable(turn)]
    compositional = added_up(turns, users)
    unseen, possible = (np.minimum(bound, compositional) for bound in at_worst(unread, users))
    if not read or universe is None:
        return Losses(unseen, possible, compositional, np.zeros(users), not unread)
    if (
        universe.is_sampled
    ):  # a grid can prove a loss, but the worst pair may lie between its points
        certain = (
            weigh(read, users, universe, _spread) if len(read) == len(turns) else np.zeros(users)
        )
        unseen, possible = (np.minimum(bound, compositional) for bound in at_worst(turns, users))
        return Losses(
            unseen, possible, compositional, certain, bool((certain > possible - 1e-9).all())
        )
    hidden = [turn for turn in read if turn.is_hidden]
    realised, joint = weigh(read, users, universe, _spread), _joint(read, users, universe)
    joint = np.minimum(joint, compositional)
    if not unread and not hidden:
        return Losses(realised, joint, compositional, realised, True)
    slack = unseen + added_up(hidden, users)
    joint = joint + possible
    certain = np.where(slack == 0, realised, 0.0)
    return Losses(np.minimum(realised + slack, joint), joint, compositional, certain, False)


def _visits(
    turns: Sequence[Turn], people: Array, step: int
) -> Iterator[tuple[slice, list[tuple[Turn, Array, Array]]]]:
    """Chunks of `people`, each with the turns that reach it and where they do."""
    chunks: list[list[tuple[Turn, Array, Array]]] = [[] for _ in range(0, len(people), step)]
    if len(chunks) > 1 and len(turns) * len(chunks) <= 100_000:  # lazily: it could be large
        for start in range(0, len(people), step):
            part = slice(start, start + step)
            found = ((turn, *turn.find(people[part])) for turn in turns)
            yield part, [visit for visit in found if len(visit[1])]
        return
    for turn in turns:
        positions, places = turn.find(people)
        for chunk in map(int, np.unique(positions // step)):
            inside = positions // step == chunk
            chunks[chunk].append((turn, positions[inside] - chunk * step, places[inside]))
    for chunk, visits in enumerate(chunks):
        yield slice(chunk * step, (chunk + 1) * step), visits


def _check_work(turns: Sequence[Turn], people: int, values: int) -> None:
    work = 0.0
    for turn in turns:
        assert turn.question is not None
        reached, call = (
            min(people, len(turn.rows)),
            _VECTORIZED if turn.question.form.vectorized else _CALL,
        )
        work += (reached * values + _TURN) * turn.answers
        work += values * (
            2 * (call * reached * turn.answers + 3 * _TURN) if is_personal(turn) else call
        )
    if work > _MOST_WORK:
        raise Unlistable(
            f"working out its {len(turns):,} questions for {values:,} values would take too long"
        )


def weigh(
    turns: Sequence[Turn], users: int, universe: Universe, figure: Callable[[Array], Array]
) -> Array:
    """For each user, a figure of l(x). It gets a row for each x, and a column for each user."""
    people, whose = history_classes(turns, users)
    _check_work(turns, len(people), len(universe))
    realised, step = np.zeros(len(people)), max(1, _CELLS // len(universe))
    reports = cache(Turn.reports) if len(people) > step else Turn.reports
    for part, visits in _visits(turns, people, step):
        reader = Reader(universe, people[part])
        total = np.zeros((len(universe), len(reader.people)))
        for turn, positions, places in visits:
            is_all = len(positions) == total.shape[1] and (np.diff(positions) > 0).all()
            gain = reader.evidence(turn, positions, places, reports(turn))
            total[:, slice(None) if is_all else positions] += gain
        realised[part] = figure(total)
    return realised[whose]


def _spread(total: Array) -> Array:
    """The realised loss; infinite if the reports are impossible under some value or all."""
    most, least = total.max(axis=0), total.min(axis=0)
    return np.subtract(most, least, out=np.full(np.shape(most), np.inf), where=least > -np.inf)


def _joint(turns: Sequence[Turn], users: int, universe: Universe) -> Array:
    classes = Classes(users)
    for turn in turns:
        size = len(turn.rows)
        classes.split(turn, *((np.arange(size), size) if is_personal(turn) else (None, 1)))
    people, whose = classes.representatives()
    joint, work = np.zeros(len(people)), 0
    for part, visits in _visits(turns, people, max(1, _CELLS // len(universe))):
        reader = Reader(universe, people[part])
        counts = np.zeros(len(reader.people), np.int64)
        for turn, positions, _ in visits:
            counts[positions] += turn.answers
        asked: dict[int, list[_Answer]] = {}
        for turn, positions, places in visits:
            for options, which, _ in reader.entries(turn, positions, places):
                apart = divergences(turn, options)
                rows = np.broadcast_to(which, (len(positions), which.shape[1]))
                alone = (counts[positions] == 1) & isinstance(apart, float)  # they need no pairs
                differs = (rows[alone] != rows[alone, :1]).any(axis=1)
                joint[part][positions[alone]] = np.where(differs, np.max(apart), 0.0)
                work += _TURN * np.count_nonzero(~alone)
                if work > _MOST_WORK:
                    raise Unlistable("so many users' own questions would take too long to compare")
                for position, row in zip(positions[~alone].tolist(), rows[~alone], strict=True):
                    asked.setdefault(position, []).append((apart, row))
        for position, answers in asked.items():
            joint[part][position] = _worst_pair(answers)
    return joint[whose]


_Answer = tuple[Array | float, Array]


def _worst_pair(answers: list[_Answer]) -> float:
    """max over x, x' of the sum of d(x, x'), with values on which all questions agree merged."""
    cells = np.unique(np.array([which for _, which in answers]), axis=1)
    size = cells.shape[1]
    if cells.size * size > _MOST_WORK / 10 or size > 4096:
        raise Unlistable(f"comparing all pairs of {size:,} values would take too long")
    total = np.zeros((size, size))
    for (apart, _), which in zip(answers, cells, strict=True):
        if isinstance(apart, np.ndarray):
            total += apart[np.ix_(which, which)]
        else:
            total += np.where(which[:, None] != which, apart, 0.0)
    return float(total.max())
