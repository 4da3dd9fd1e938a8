"""Copies a user's code for another process, and finds the generators that it holds.

A copy of a generator repeats the original's draws. So every piece of work first seeds all the
generators that it can reach, and then draws the same wherever it runs.
"""

import copyreg
import hashlib
import io
import marshal
import pickle
import random
import sys
import sysconfig
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property, lru_cache
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, cast

import cloudpickle  # pyright: ignore[reportMissingTypeStubs]
import numpy as np

from ..actors import Protocol, Question

_cloud: Any = cloudpickle
_PACKAGE = __name__.partition(".")[0]
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_OF_THE_IMPORT = "__builtins__", "__loader__", "__spec__"
_CACHED: Any = type(cache(int))


class Generators:
    """The global generators, and those that some code holds. Pickle it along with that code."""

    def __init__(self, code: object = None) -> None:
        pickler = _Pickler(SimpleNamespace(write=id))
        with suppress(Exception):  # code that cannot be copied stays here, and so shares nothing
            pickler.copy(code)
        # Two in one state get one seed, for that is a bug that an audit must still see.
        labels: dict[bytes, int] = {}
        self._held = [
            (each, labels.setdefault(pickle.dumps(_state(each)), len(labels)))
            for each in pickler.generators
        ]

    def seed(self, seed: int) -> None:
        def key(label: object) -> bytes:  # Python and numpy use one algorithm, so keys must differ
            return hashlib.sha256(f"{seed} {label}".encode()).digest()

        random.seed(key("python"))
        np.random.seed(np.frombuffer(key("numpy"), "<u4"))
        if "numba" in sys.modules:
            _numba_seeder()(int.from_bytes(key("numba")[:4]))
        for held, label in self._held:
            if isinstance(held, random.Random):
                held.seed(key(label))
            elif isinstance(held, np.random.RandomState):  # its bit generator is held as well
                _set_state(held, _state(held) | {"has_gauss": 0})
            else:
                held.state = type(held)(int.from_bytes(key(label))).state

    @contextmanager
    def restored(self) -> Generator[None]:
        """On leaving, every generator is as it was."""
        everything = [_shared(0), _shared(1), *(held for held, _ in self._held)]
        states = list(map(_state, everything))
        try:
            yield
        finally:
            for held, state in zip(everything, states, strict=True):
                _set_state(held, state)


def _shared(which: int) -> Any:
    """The generator behind the functions of `random`, or of `np.random`."""
    return cast(Any, (random.random, np.random.random)[which]).__self__


def _state(held: Any) -> Any:
    if isinstance(held, random.Random):
        return held.getstate()
    return held.get_state(legacy=False) if hasattr(held, "get_state") else held.state


def _set_state(held: Any, state: Any) -> None:
    if isinstance(held, random.Random):
        held.setstate(state)
    elif hasattr(held, "set_state"):
        held.set_state(state)
    else:
        held.state = state


@cache
def _numba_seeder() -> Callable[[int], None]:
    """Compiled code has generators of its own, which only compiled code can seed."""

    def seed(value: int) -> None:
        np.random.seed(value)
        random.seed(value ^ 0x5BD1E995)

    return sys.modules["numba"].njit(seed)


def pickled(value: object) -> bytes:
    """Installed code goes by name. The user's own goes as it now is, with what it refers to."""
    _Pickler(file := io.BytesIO()).copy(value)
    return file.getvalue()


def is_users(name: str) -> bool:
    """Whether a module is a script, a notebook, or other Python that was not installed."""
    if name.partition(".")[0] == _PACKAGE or name not in sys.modules:
        return False
    file = getattr(sys.modules[name], "__file__", None) or ""
    is_installed = "-packages" in file or file.startswith(_STANDARD_LIBRARY)
    return name in ("__main__", "__lesson__") or (file.endswith(".py") and not is_installed)


class _Pickler(_cloud.Pickler):
    def __init__(self, file: Any) -> None:
        _cloud.Pickler.__init__(self, file)
        self.generators: list[Any] = []
        self._registered = ExitStack()

    def copy(self, value: object) -> None:
        with self._registered:
            cast(Any, self).dump(value)

    def reducer_override(self, held: Any) -> Any:
        kind = cast(Any, type(held))
        if kind is random.SystemRandom:
            return kind, ()
        if issubclass(kind, random.Random | np.random.RandomState | np.random.BitGenerator):
            if held is _shared(0) or held is _shared(1):  # as scipy's distributions hold it
                return _shared, (int(held is _shared(1)),)
            self.generators.append(held)
        elif kind is FunctionType or issubclass(kind, type):
            name = str(held.__module__)
            if is_users(name) and name not in _cloud.list_registry_pickle_by_value():
                _cloud.register_pickle_by_value(module := sys.modules[name])
                self._registered.callback(_cloud.unregister_pickle_by_value, module)
        elif kind is ModuleType and is_users(held.__name__):
            members = cast(dict[str, Any], held.__dict__)
            own = {name: each for name, each in members.items() if name not in _OF_THE_IMPORT}
            return ModuleType, (held.__name__,), own
        elif kind is CodeType:  # cloudpickle would drop the file's name, which errors point to
            return marshal.loads, (marshal.dumps(held),)
        elif kind is Protocol and not _is_installed(held, held):
            return cast(Any, copyreg).__newobj__, (kind,), vars(held)
        elif kind is Question and _is_installed(held, function := held.form.function):
            return getattr, (sys.modules[function.__module__], function.__qualname__)
        elif kind is _CACHED and not _is_installed(held, held):
            return _cached, (held.__wrapped__, held.cache_parameters())
        elif kind is cached_property:  # it holds a lock, before Python 3.12
            return kind, (held.func,), {"attrname": held.attrname}
        return _cloud.Pickler.reducer_override(self, held)


def _is_installed(held: object, named: Any) -> bool:
    found = getattr(sys.modules.get(named.__module__), named.__qualname__, None)
    return found is held and not is_users(named.__module__)


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return cast(Any, lru_cache(**options))(function)
