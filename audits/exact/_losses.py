"""Each user's realised, joint and compositional loss.

Realised is max l(x) - min l(x). Joint is the most that any answers to the same questions could
have made it, and compositional adds up the questions' ε. A turn that cannot be read against the
domain counts at its worst, so every figure is then an upper bound and never too low.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import attrs
import numpy as np

from ...mechanisms import Array, AtMost
from ._evidence import Reader, divergences, is_readable
from ._turns import Turn
from ._universe import Universe, Unlistable, has_own_parameters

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
    compositional = _added_up(turns, users)
    unseen, possible = (np.minimum(bound, compositional) for bound in _at_worst(unread, users))
    if not read or universe is None:
        return Losses(unseen, possible, compositional, np.zeros(users), not unread)
    if (
        universe.is_sampled
    ):  # a grid can prove a loss, but the worst pair may lie between its points
        certain = (
            weigh(read, users, universe, _spread) if len(read) == len(turns) else np.zeros(users)
        )
        unseen, possible = (np.minimum(bound, compositional) for bound in _at_worst(turns, users))
        return Losses(
            unseen, possible, compositional, certain, bool((certain > possible - 1e-9).all())
        )
    hidden = [turn for turn in read if turn.is_hidden]
    realised, joint = weigh(read, users, universe, _spread), _joint(read, users, universe)
    joint = np.minimum(joint, compositional)
    if not unread and not hidden:
        return Losses(realised, joint, compositional, realised, True)
    slack = unseen + _added_up(hidden, users)
    joint = joint + possible
    certain = np.where(slack == 0, realised, 0.0)
    return Losses(np.minimum(realised + slack, joint), joint, compositional, certain, False)


def _added_up(turns: Sequence[Turn], users: int) -> Array:
    total, common = np.zeros(users), 0.0
    for turn in turns:
        if len(turn.rows) == users:
            common += turn.each_epsilon * turn.answers
        else:
            total[turn.rows.selector] += turn.each_epsilon * turn.answers
    return total + common


def _at_worst(turns: Sequence[Turn], users: int) -> tuple[Array, Array]:
    """Bounds on the realised and joint loss that need neither a domain nor any code."""
    instances: dict[object, list[Turn]] = {}
    plain: list[Turn] = []
    for turn in turns:
        is_capped = turn.has_own_memory or isinstance(turn.mechanism, AtMost)
        (instances.setdefault(turn.instance, []) if is_capped else plain).append(turn)
    joint = _added_up(plain, users)
    realised = joint.copy()
    for served in instances.values():
        groups = {id(turn.rows.numbers): turn.rows for turn in served}.values()
        ranges = {rows.numbers for rows in groups if isinstance(rows.numbers, range)}
        lists = [np.asarray(rows) for rows in groups if not isinstance(rows.numbers, range)]
        people = np.unique(np.concatenate([*map(np.asarray, ranges), *lists]))
        most, seen = _capped(served, people)
        joint[people] += most
        realised[people] += seen
    return realised, joint


def _capped(served: list[Turn], people: Array) -> tuple[Array | float, Array | float]:
    """The joint and realised loss of one instance that is charged once."""
    first = served[0]
    latch: Any = first.mechanism
    if first.has_own_memory:
        return first.cost.epsilon, first.cost.epsilon
    asked, yes, no = np.zeros((3, len(people)), np.int64)
    for turn in served:
        positions, places = turn.find(people)
        asked[positions] += turn.answers
        if not turn.is_hidden and latch.mechanism.categories is None and (said := turn.reports()):
            heard = True if said[0] is None else said[0][places]
            ones = np.count_nonzero(said[1][places].reshape(len(places), -1), axis=1)
            yes[positions] += ones * heard
            no[positions] += (turn.answers - ones) * heard
    epsilon, limit = first.each_epsilon, latch.limit
    joint = np.minimum(first.cost.epsilon, asked * epsilon)
    if latch.default is None or latch.mechanism.categories or any(t.is_hidden for t in served):
        return joint, joint
    # A datum leaves the default at `limit` answers at most: at best where the reports did too.
    return joint, epsilon * (np.minimum(yes, limit) + np.minimum(no, limit))


class _Classes:
    """Users who are alike so far share a label, so that one of them can stand for all."""

    def __init__(self, users: int) -> None:
        self._labels, self._bound = np.zeros(users, np.int64), 1

    def split(self, turn: Turn, keys: Array | None, bound: int) -> None:
        """Set those asked apart from the rest, and from each other by `keys` below `bound`."""
        labels, rows = self._labels, turn.rows
        if self._bound * bound >= 2**62:
            self.representatives()
        if len(rows) == 1:
            labels[rows[0]], self._bound = self._bound, self._bound + 1
        elif len(rows) < len(labels):
            finer = labels[rows.selector] * bound + (0 if keys is None else keys)
            ranks, count = _ranks(finer, self._bound * bound)
            labels[rows.selector], self._bound = ranks + self._bound, self._bound + count
        elif keys is not None:
            labels *= bound
            labels[rows.selector] += keys
            self._bound *= bound

    def representatives(self) -> tuple[Array, Array]:
        """One user of each class, sorted, and for every user the position of theirs."""
        ranks, self._bound = _ranks(self._labels, self._bound)
        chosen = np.empty(self._bound, np.int64)
        chosen[ranks] = np.arange(len(ranks))
        order = np.argsort(chosen)
        position = np.empty_like(order)
        position[order] = np.arange(len(order))
        self._labels[:] = position[ranks]
        return chosen[order], self._labels


def _ranks(labels: Array, bound: int) -> tuple[Array, int]:
    if bound > 4 * len(labels):
        distinct, ranks = np.unique(labels, return_inverse=True)
        return ranks, len(distinct)
    occurs = np.zeros(bound, bool)
    occurs[labels] = True
    return (occurs.cumsum() - 1)[labels], int(np.count_nonzero(occurs))


def _is_personal(turn: Turn) -> bool:
    assert turn.question is not None
    return has_own_parameters(turn.question)


def _history_classes(turns: Sequence[Turn], users: int) -> tuple[Array, Array]:
    classes = _Classes(users)
    for turn in turns:
        said, size = turn.reports(), len(turn.rows)
        heard, reports = said or (np.zeros(size, bool), np.zeros(size, bool))
        if (
            _is_personal(turn)
            or reports.ndim > 1
            or reports.dtype.kind not in "bu"
            or reports.itemsize > 4
        ):
            classes.split(turn, np.arange(size), size)
            continue
        bound = 2 if reports.dtype == bool else int(reports.max()) + 1
        if heard is None:
            classes.split(turn, reports, bound)
        else:
            classes.split(turn, np.where(heard, reports.astype(np.int64), bound), bound + 1)
    return classes.representatives()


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
            2 * (call * reached * turn.answers + 3 * _TURN) if _is_personal(turn) else call
        )
    if work > _MOST_WORK:
        raise Unlistable(
            f"working out its {len(turns):,} questions for {values:,} values would take too long"
        )


def weigh(
    turns: Sequence[Turn], users: int, universe: Universe, figure: Callable[[Array], Array]
) -> Array:
    """For each user, a figure of l(x). It gets a row for each x, and a column for each user."""
    people, whose = _history_classes(turns, users)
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
    classes = _Classes(users)
    for turn in turns:
        size = len(turn.rows)
        classes.split(turn, *((np.arange(size), size) if _is_personal(turn) else (None, 1)))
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
