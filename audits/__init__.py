"""Checks of a privacy claim: from a transcript alone, or by rerunning the code."""

from typing import Any, cast

import lazy_loader  # pyright: ignore[reportMissingTypeStubs]

# On first use, so that a sweep and its workers import the pool and no audit.
__getattr__, __dir__, __all__ = cast(Any, lazy_loader).attach_stub(__name__, __file__)
