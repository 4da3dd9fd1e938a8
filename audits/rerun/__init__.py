"""Audits that rerun a protocol, or its mechanisms, on neighbouring data."""

from ._counters import attack_counter
from ._protocols import probe_protocol
from ._randomizers import attack_randomizer
from ._subjects import Given
from ._terms import Claim, Effort, Ruling

__all__ = [
    "Claim",
    "Effort",
    "Given",
    "Ruling",
    "attack_counter",
    "attack_randomizer",
    "probe_protocol",
]
