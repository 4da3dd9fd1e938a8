"""Latency and dropouts. They are drawn from public coins, so a replay meets the same ones."""

import math
from typing import Any

import attrs
import numpy as np

from ..mechanisms import Array, Coins, ParameterError, Rows, positive, probability
from ..transcripts.records import TICK, Address, encode

_LONGEST_LATENCY = 1e6


def _check_latency(value: Any) -> float:
    if not isinstance(value, bool) and value == 0:
        return 0.0
    if positive("latency", value) > _LONGEST_LATENCY:
        raise ParameterError(f"latency must be at most {_LONGEST_LATENCY:,.0f} s, not {value!r}.")
    return float(value)


def _check_dropout(value: Any) -> float:
    return probability("dropout", value)


@attrs.frozen
class Network:
    """How messages travel.

    Attributes:
        latency: The mean delay in virtual seconds. Each message takes from half to one and a
            half times that, and those between two actors keep their order.
        dropout: The chance that a user is offline for a round: all that they send in it is lost.
    """

    latency: float = attrs.field(default=0.0, converter=_check_latency)
    dropout: float = attrs.field(default=0.0, converter=_check_dropout)

    @property
    def longest_round_trip(self) -> float:
        """A time within which every answer that is not lost arrives."""
        return (3 * math.ceil(self.latency / TICK) + 1) * TICK


class Links:
    """One run's draws from a network."""

    def __init__(self, network: Network, coins: Coins) -> None:
        self._coins = coins
        self._mean = math.ceil(network.latency / TICK)
        self._offline = math.ceil(network.dropout * 2**64)
        self.is_perfect = not (self._mean or self._offline)

    def delays(self, rows: Rows, author: Address, message: int) -> Array | None:
        """The ticks that a message takes to each row and that its answer takes back, as columns."""
        if not self._mean:
            return None
        words = self._coins.for_rows(rows.numbers, encode(("delay", author, message))).words(2)
        return (words % np.uint64(self._mean)).view(np.int64) + (self._mean + 1) // 2

    def offline(self, rows: Rows, round: int) -> Array | None:
        if not self._offline:
            return None
        words = self._coins.for_rows(rows.numbers, encode(("offline", round))).words(1)
        return words[:, 0] < self._offline
