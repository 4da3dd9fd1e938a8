"""`blr`: the exponential mechanism picks a tiny table that answers like the real one.

Source: Blum, Ligett and Roth, STOC 2008.
"""

from collections.abc import Iterator
from fractions import Fraction
from math import comb

import numpy as np

from ....mechanisms import Array, Coins, ParameterError, mechanism, whole
from ._curator import Allowance, Survey, table_of
from ._subsets import bits_of, parity_sums

MAX_CANDIDATES = 10**6
_FEWEST_ROWS, _MOST_ROWS = 4, 64
_MAX_COLUMNS = 8


@mechanism
def small_table(
    counts: Iterator[Array],
    coins: Coins,
    *,
    epsilon: float,
    sensitivity: int,
    size: int,
    rows: int,
    k: int,
) -> Iterator[Array]:
    """Given a histogram, the codes of so many `rows` that answer disjunctions of k nearly alike."""
    people = next(counts)
    codes = np.arange(len(people))
    # Votes of ±1, not 0 and 1, so that each unit of L1 moves the loss by `rows` at most.
    sets = codes[1:][np.bitwise_count(codes[1:]) <= k]
    votes = np.where(sets[:, None] & codes, 1, -1)
    losses = np.zeros(_candidates(len(codes), rows), np.int64)
    for vote in votes:
        gaps = rows * int(vote @ people) - size * _totals(vote, rows).astype(np.int64)
        np.maximum(losses, np.abs(gaps), out=losses)
    losses -= losses.min()
    # Laplace noise reaches g ≥ 0 with a chance exactly proportional to exp(-g / scale).
    scale, batch = 2 * rows * sensitivity / Fraction(epsilon), min(len(losses), 1 << 16)
    while True:
        tried = coins.below(len(losses), batch)
        kept = tried[coins.discrete_laplace(scale, batch) >= losses[tried]]
        if len(kept):
            yield _candidate(int(kept[0]), len(codes), rows)
            return


def _candidates(kinds: int, rows: int) -> int:
    return comb(kinds + rows - 1, rows)


def _totals(vote: Array, rows: int) -> Array:
    """The total vote of every multiset of so many rows, in colexicographic order."""
    totals = np.zeros(1, np.int8)
    for fewer in range(rows):
        parts = enumerate(vote.tolist())
        totals = np.concatenate([totals[: _candidates(top + 1, fewer)] + v for top, v in parts])
    return totals


def _candidate(place: int, kinds: int, rows: int) -> Array:
    codes: list[int] = []
    for left in range(rows, 0, -1):
        codes.append(max(top for top in range(kinds) if _candidates(top, left) <= place))
        place -= _candidates(codes[-1], left)
    return np.array(codes)


def _checked_rows(d: int, rows: int | None) -> int:
    sizes = range(1, _MOST_ROWS + 1) if d <= _MAX_COLUMNS else ()
    most = max((m for m in sizes if _candidates(2**d, m) <= MAX_CANDIDATES), default=0)
    needed = _FEWEST_ROWS if rows is None else whole("sample_rows", rows, most=_MOST_ROWS)
    if needed > most:
        fewer = f", sample_rows of at most {most}" if rows and most else ""
        raise ParameterError(
            f"blr scores every table of {needed} rows, and with {d} columns those are too many "
            f"(the limit is {MAX_CANDIDATES:,}). Use 6 columns or fewer{fewer}, or the method "
            "release."
        )
    return rows or most


async def blr(survey: Survey, rows: int | None) -> tuple[int, Array]:
    """The number of people, and the parities' means in a table of so many `rows`."""
    analyst, rows = survey.analyst, _checked_rows(survey.d, rows)
    size, allowance = await survey.size(Allowance(survey.budget.epsilon, is_pure=True))
    chooser = small_table(
        epsilon=allowance.epsilon, sensitivity=survey.rows_moved, size=size, rows=rows, k=survey.k
    )
    asked = table_of(columns=[*survey.columns], replace=survey.is_size_public)
    codes = await analyst.ask(analyst.curator, asked, chooser)
    return size, parity_sums(bits_of(survey.d)[codes], np.full(rows, 1 / rows), survey.k)
