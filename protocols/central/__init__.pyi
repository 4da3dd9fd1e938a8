from .marginals import marginals
from .rank import rank, rank_ideal
from .sample_and_aggregate import sample_and_aggregate

__all__ = ["marginals", "rank", "rank_ideal", "sample_and_aggregate"]
