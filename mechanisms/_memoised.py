"""Any number of reports on one fixed value, for one price (RAPPOR; Arcolezi et al. 2022).

A second memo for a second value would show that the value had moved, and when, at a loss that
grows with the rounds. So a user has one memo, made from their first answer, for good.
"""

import math

import attrs
import numpy as np

from ._base import Sampler
from ._bits import random_bits
from ._budgets import Cost
from ._checks import Array, ParameterError, check_epsilon, positive, whole
from ._coins import Coins
from ._domains import Categories
from ._oracle import as_categories
from ._row_coins import RowCoins
from ._rows import Rows
from ._ticks import GRID, informative, lie_ticks
from ._unary import BitOracle, UnaryEncoding

_COPY_BLOCK = 1 << 32  # past all the coins of a memo


@attrs.frozen(repr=False)
class Memoised(BitOracle):
    """Make one unary report at `epsilon`, keep it, and send a fresh noisy copy each time.

    All copies together cost `epsilon`, and one alone loses `report_epsilon` (by default half).
    It serves one question for each user, and a run refuses a second; follow a value that moves
    with `AtMost`.
    Copies share their memo's noise: estimate each round apart, and do not pool rounds.
    """

    epsilon: float = attrs.field(converter=check_epsilon)
    categories: Categories = attrs.field(converter=as_categories)
    report_epsilon: float | None = None
    _memo: UnaryEncoding = attrs.field(init=False, eq=False)
    _flip_ticks: int = attrs.field(init=False, eq=False)

    def __attrs_post_init__(self) -> None:
        single = self.epsilon / 2 if self.report_epsilon is None else self.report_epsilon
        if positive("report_epsilon", single) > self.epsilon:
            raise ParameterError(
                f"report_epsilon must be at most epsilon ({self.epsilon:g}), not {single!r}."
            )
        kept, sent = lie_ticks(self.epsilon, 2), lie_ticks(single, 2)
        flip = -((kept - sent) * GRID // (GRID - 2 * kept))  # rounds up
        object.__setattr__(self, "report_epsilon", float(single))
        object.__setattr__(self, "_memo", UnaryEncoding(self.epsilon, self.categories))
        object.__setattr__(self, "_flip_ticks", informative(flip, 2, single))

    @property
    def flip_probability(self) -> float:
        """The chance that a bit of a copy differs from the memo."""
        return self._flip_ticks / GRID

    @property
    def bit_chances(self) -> tuple[int, int, int]:
        kept, flip = self._memo.bit_chances[1], self._flip_ticks
        return GRID**2 // 2, kept * (GRID - flip) + (GRID - kept) * flip, GRID**2

    def epsilon_after(self, reports: int) -> float:
        """The exact loss of so many copies. It rises from `report_epsilon` toward `epsilon`."""
        flip, (kept, _) = self.flip_probability, self._memo.rates
        doubt = (flip / (1 - flip)) ** whole("reports", reports)
        return math.log1p((1 - 2 * kept) * (1 - doubt) / (kept + (1 - kept) * doubt))

    def cost(self, delta: float) -> Cost:
        return Cost.pure(self.epsilon, once=True)

    @property
    def keeps_first_answer(self) -> bool:
        return True

    def _flips(self, _: Array, coins: RowCoins) -> Array:
        return random_bits(coins, len(self.options), self._flip_ticks, _COPY_BLOCK)

    def sample(self, codes: Array, coins: RowCoins) -> Array:
        return self._memo.sample(codes, coins) ^ self._flips(codes, coins)

    def sampler(self, size: int, coins: Coins) -> Sampler:
        self.check_room(size)
        memos = np.zeros((size, -(-len(self.options) // 8)), np.uint8)
        has_memo = np.zeros(size, bool)

        def release(codes: Array, rows: Rows, coins: RowCoins) -> Array:
            new = np.flatnonzero(~has_memo[rows.selector])
            if new.size:
                firsts, owners = codes.reshape(len(codes), -1)[new, 0], rows[new].selector
                memos[owners], has_memo[owners] = self._memo.draw(firsts, coins[new]), True
            kept = memos[rows.selector]
            flips = self.draw(codes, coins, self._flips)
            return flips ^ (kept if codes.ndim == 1 else kept[:, None])

        return release
