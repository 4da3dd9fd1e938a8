"""Marginals of a yes/no table from a trusted curator, and the polynomials behind `ctuw`."""

from ._certificates import Optimum, certified_weight, optimal_weight
from ._ctuw import Guarantee
from ._plots import plot_weights
from ._polynomials import (
    BlockPolynomial,
    OuterPolynomial,
    SymmetricPolynomial,
    block_polynomial,
    outer_polynomial,
)
from ._protocol import marginals
from ._result import Marginals
from ._scoring import Errors, cell_errors
from ._session import Answer, Session, above_threshold, open_session

__all__ = [
    "Answer",
    "BlockPolynomial",
    "Errors",
    "Guarantee",
    "Marginals",
    "Optimum",
    "OuterPolynomial",
    "Session",
    "SymmetricPolynomial",
    "above_threshold",
    "block_polynomial",
    "cell_errors",
    "certified_weight",
    "marginals",
    "open_session",
    "optimal_weight",
    "outer_polynomial",
    "plot_weights",
]
