"""Protocols between two parties who each hold data."""

from typing import Any, cast

import lazy_loader  # pyright: ignore[reportMissingTypeStubs]

# __init__.pyi lists the names. Each is imported on first use, so that commands start quickly.
__getattr__, __dir__, __all__ = cast(Any, lazy_loader).attach_stub(__name__, __file__)
