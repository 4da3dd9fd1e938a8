"""Secure operations for two semi-honest parties, on an ideal or a real back end."""

from ._alias import Distribution, alias_table
from ._declaring import secure_protocol
from ._interface import KAPPA, Backend, Secret, Secure, Table, index_bits

__all__ = [
    "KAPPA",
    "Backend",
    "Distribution",
    "Secret",
    "Secure",
    "Table",
    "alias_table",
    "index_bits",
    "secure_protocol",
]
