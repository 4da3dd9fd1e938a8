"""Names the two commonest slips in a script: a call into asyncio, and a forgotten `await`.

Both are recognised only after they have happened, so a correct script pays nothing.
"""

import inspect
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable
from types import CoroutineType, FrameType, TracebackType
from typing import Any, TypeAlias, cast

from ._errors import ScriptError

Coroutine: TypeAlias = "CoroutineType[Any, Any, Any]"

_ASYNCIO = (
    "The script uses asyncio, but scripts run on trio, in virtual time. Use `await "
    "trio.sleep(seconds)` to wait, `ask_all` in place of gather or tasks, `timeout=` or "
    "`trio.move_on_after` in place of wait_for, and `send` and `receive` in place of queues."
)
_ABOUT_A_COROUTINE = re.compile(r"'coroutine'|coroutine object|(\ba|not|type|got) coroutine\b")


def named(error: BaseException) -> BaseException:
    """A `ScriptError` at the same line if one of the slips caused `error`; otherwise itself."""
    if not isinstance(error, RuntimeError | TypeError | AttributeError | ValueError | ScriptError):
        return error
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame in frames]
    text = str(error)
    is_foreign = "unrecognized yield message" in text or "no running event loop" in text
    if is_foreign or modules[-1:] == ["asyncio"]:
        slip = ScriptError(_ASYNCIO)
    elif _ABOUT_A_COROUTINE.search(text):
        slip = unawaited_in(frames, getattr(error, "obj", None)) or _forgotten(None)
        slip.add_note(f"It led to {type(error).__name__}: {text}")
    else:
        return error
    slip.__cause__ = error
    return slip.with_traceback(error.__traceback__)


def unawaited_in(frames: Iterable[FrameType], *others: object) -> ScriptError | None:
    """The error for a call that these frames hold in a variable, and have not awaited."""
    held: list[Any] = [*others, *(value for frame in frames for value in frame.f_locals.values())]
    return next((_forgotten(value.__name__) for value in held if _is_unstarted(value)), None)


def _is_unstarted(value: Any) -> bool:
    return type(value) is CoroutineType and (
        inspect.getcoroutinestate(cast(Any, value)) == inspect.CORO_CREATED
    )


def _forgotten(name: str | None) -> ScriptError:
    call = f"{name}(…)" if name and name != "__call__" else "an async function"
    return ScriptError(
        f"An `await` is missing: the script called {call}, which does nothing until it is "
        "awaited. Put `await` before the call, as in `answers = await analyst.ask(…)`."
    )


def listen(claim: Callable[[Coroutine, ScriptError], bool]) -> None:
    """Offer `claim` each coroutine that is dropped unawaited. Python warns of those it declines.

    The interpreter calls this function of `warnings` by name. A warning filter would not do: it
    is shared by all threads, the user may reset it, and it cannot tell whose coroutine it was.
    """
    warn = getattr(warnings, "_warn_unawaited_coroutine", None)

    def dropped(coroutine: Coroutine) -> None:
        error = _forgotten(coroutine.__name__)
        if frame := sys._getframe().f_back:  # pyright: ignore[reportPrivateUsage]
            error.__traceback__ = TracebackType(None, frame, frame.f_lasti, frame.f_lineno or 0)
        if claim(coroutine, error):
            return
        if warn and coroutine.cr_origin:  # Python adds where it was made
            warn(coroutine)
        else:  # the same words as `warn`, which would blame this line
            text = f"coroutine '{coroutine.__qualname__}' was never awaited"
            warnings.warn(text, RuntimeWarning, stacklevel=2, source=coroutine)

    cast(Any, warnings)._warn_unawaited_coroutine = dropped
