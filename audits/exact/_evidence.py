"""What each answer says about its giver's datum: l(x), the log-likelihood of every value x.

The analyst's choices and the others' answers contribute the same factor for every x, so
l(x) - l(x') is the log-likelihood ratio of the whole transcript.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...mechanisms import Array, AtMost, Randomizer, TableRandomizer
from ._turns import Turn
from ._universe import Universe, has_own_parameters

_UNKNOWN = vars(Randomizer)["log_likelihood"]


class Entry(NamedTuple):
    """One answer of some people.

    `options` are the distinct true answers. `which[i, x]` picks that of person i for the datum x,
    and has a single row if that is the same for them all.
    """

    options: Array
    which: Array
    entry: int | None


def is_readable(turn: Turn) -> bool:
    """True if the likelihood of this turn's reports is known, answer by answer."""
    if turn.question is None or turn.has_own_memory:
        return False
    return getattr(turn.inner.__class__, "log_likelihood", _UNKNOWN) is not _UNKNOWN


class Reader:
    """Follows some people, given as sorted rows, through their turns in order."""

    def __init__(self, universe: Universe, people: Array) -> None:
        self._universe, self.people = universe, people
        self._used: dict[object, Array] = {}

    def entries(self, turn: Turn, positions: Array, places: Array) -> Iterator[Entry]:
        """The true answers that each value would have given. Call it once for each turn."""
        question, mechanism, universe = turn.question, turn.mechanism, self._universe
        assert question is not None
        if has_own_parameters(question):
            codes = universe.own_codes(question, mechanism, places)
        else:
            codes = universe.codes(question, mechanism, turn.query.mechanism)[None]
        for entry in range(turn.query.width) if turn.query.width else (None,):
            answers = codes if entry is None else codes[:, :, entry]
            if isinstance(mechanism, AtMost):
                answers = self._limited(turn, answers, positions)
            flat = answers.reshape(-1, *answers.shape[2:])
            options, which = np.unique(flat, return_inverse=True, axis=0 if flat.ndim > 1 else None)
            yield Entry(options, which.reshape(answers.shape[:2]), entry)

    def _limited(self, turn: Turn, answers: Array, positions: Array) -> Array:
        latch: AtMost[Any] = turn.mechanism
        if turn.instance not in self._used:
            self._used[turn.instance] = np.zeros((len(self.people), len(self._universe)), np.int32)
        used = self._used[turn.instance]
        used[positions] += answers != latch.idle_code
        limited = np.where(used[positions] > latch.limit, latch.idle_code, answers)
        return limited[:1] if (limited == limited[0]).all() else limited


def likelihoods(turn: Turn, entry: Entry, heard: Array | None, reports: Array) -> Array:
    """l(x) of one answer: a row for each value x, and a column for each person."""
    reports = reports if entry.entry is None else reports[:, entry.entry]
    by_option: Array = turn.mechanism.log_likelihood(reports, entry.options)
    if heard is not None:
        by_option = np.where(heard[:, None], by_option, 0.0)
    if len(entry.which) == 1:
        return np.ascontiguousarray(by_option.T).take(entry.which[0], axis=0)
    return np.take_along_axis(by_option, entry.which, axis=1).T


def divergences(turn: Turn, options: Array) -> Array | float:
    """d(a, b), the most that one report can favour the true answer a over b.

    One number stands for all pairs that differ. That is exact for the randomizers that treat
    every pair alike, and an upper bound for the rest.
    """
    is_latch = turn.mechanism.__class__ is AtMost
    if is_latch or turn.inner.__class__ is TableRandomizer:
        reports = np.arange(len(turn.inner.options if is_latch else turn.inner.outputs))
        if len(reports) * len(options) ** 2 <= 1 << 24:
            logs: Array = turn.mechanism.log_likelihood(reports, options)
            logs = logs[np.isfinite(logs).all(axis=1)]
            return (logs[:, :, None] - logs[:, None, :]).max(axis=0)
    return turn.each_epsilon
