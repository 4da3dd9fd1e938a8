"""The methods' names, and which settings each of them takes."""

from collections.abc import Sequence
from typing import Literal, get_args

from ....mechanisms import ParameterError

OnlineMethod = Literal["online", "pmw", "ctuw", "per-query"]
Method = Literal["release", "raw", "online", "pmw", "ctuw", "per-query", "tuv", "blr"]
ONLINE_METHODS: tuple[OnlineMethod, ...] = get_args(OnlineMethod)
METHODS: tuple[Method, ...] = get_args(Method)
DEFAULT_ALPHA = 0.1

_TAKEN_BY = {
    "updates": ("online", "pmw", "ctuw"),
    "alpha": ("ctuw", "pmw", "tuv"),
    "degree": ("ctuw",),
    "rate": ("ctuw",),
    "sample_rows": ("blr",),
}


def check_settings(method: str, methods: Sequence[str], **settings: object) -> None:
    """Refuse an unknown method, and a setting that it would silently ignore."""
    if method not in methods:
        raise ParameterError(f"method must be one of {', '.join(methods)}, not {method!r}.")
    for name, value in settings.items():
        if value is not None and method not in _TAKEN_BY[name]:
            raise ParameterError(
                f"{name}={value!r} would do nothing under the method {method}. It is a setting of "
                f"{', '.join(_TAKEN_BY[name])}."
            )
