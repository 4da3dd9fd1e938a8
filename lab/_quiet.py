"""Runs whose notices the caller reports in its own way, and so not as Python warnings."""

import re
import warnings
from typing import Any, TypeVar, Unpack

from ..actors import Bound, DataWarning, Options, Run

R = TypeVar("R")


def run_quietly(bound: Bound[R], data: Any, **options: Unpack[Options]) -> Run[R]:
    # The filter stays, but covers only the line below. `catch_warnings` would not do, since Dask
    # runs trials in threads, which would restore each other's filters.
    warnings.filterwarnings("ignore", category=DataWarning, module=re.escape(__name__))
    return bound.run(data, **options)
