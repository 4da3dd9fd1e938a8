"""How one device randomizes its own answer, in plain Python.

A call into numpy costs more than a device's whole task. So a randomizer's noise is drawn ahead
for all devices, on no data, and each device mixes its own part with its own answer. The report
must be exactly the one that `sample` gives for the same coins; a test holds each mixer to that.
"""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from ._checks import Array
from ._row_coins import RowCoins


@attrs.frozen(eq=False)
class Mixer:
    """A randomizer, one answer at a time.

    Attributes:
        encode: An answer's code, or `None` to leave that answer to the randomizer's own `encode`.
        noise: Draws the noise of each row. The number 1 stands for the row's first word of
            coins, and 2 for its first two.
        mix: The report, given a code and its noise.
        stack: Makes the usual array of a list of reports.
    """

    encode: Callable[[Any], Any]
    noise: int | Callable[[RowCoins], Sequence[Any]]
    mix: Callable[[Any, Any], Any]
    stack: Callable[[list[Any]], Array]

    def deal(self, coins: RowCoins) -> Sequence[Any]:
        if not isinstance(self.noise, int):
            return self.noise(coins)
        columns = coins.words(self.noise).T.tolist()
        return columns[0] if self.noise == 1 else list(zip(*columns, strict=True))


def stack_as(dtype: Any) -> Callable[[list[Any]], Array]:
    return lambda reports: np.array(reports, dtype)


def stack_bytes(reports: list[Any]) -> Array:
    return np.frombuffer(b"".join(reports), np.uint8).reshape(len(reports), -1)


def row_bytes(rows: Array) -> list[bytes]:
    """The bytes of each row of a contiguous array."""
    flat = rows.reshape(len(rows), -1)
    return flat.view(f"V{flat[0].nbytes}").ravel().tolist()
