"""What sweeps share with the audits, and users do not need."""

from ._copying import Generators, pickled
from ._pool import Pool, Unshareable, check_copies, cores

__all__ = ["Generators", "Pool", "Unshareable", "check_copies", "cores", "pickled"]
