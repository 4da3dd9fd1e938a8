"""Where trials run: in this process, in a pool of processes, or on a Dask cluster."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import wait
from typing import Any, cast

import attrs

from ...mechanisms import ParameterError
from .._memory import keep_freed_memory
from .._tracebacks import places_of
from ..catalogue import portable
from ._trials import Job, Outcome, Trials

_CONNECT_SECONDS = 10
# A fork starts at once and inherits even a notebook's protocols, but only Linux's is safe.
_FORKS = sys.platform == "linux"
_MOST_PROCESSES = 61 if sys.platform == "win32" else 1024  # Windows can wait for no more
_NOT_SENT = "The protocol cannot be sent to other processes"
_SEND_ADVICE = "Define it at the top level of a file, or give workers=1."


class SweepError(Exception):
    """The workers failed, not the protocol."""


@attrs.frozen
class Workers:
    """`submit` takes a job's position and its trials. `depth` is how many to keep under way."""

    submit: Callable[[int, Trials], "Future[Outcome]"]
    count: int
    depth: int


def cores() -> int:
    affinity: Any = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@contextmanager
def in_this_process(jobs: Sequence[Job]) -> Generator[Workers]:
    def submit(position: int, trials: Trials) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_result(jobs[position].run(trials))
        return future

    yield Workers(submit, 1, 1)


@contextmanager
def in_processes(jobs: Sequence[Job], count: int) -> Generator[Workers]:
    count = min(count, _MOST_PROCESSES)
    sent = jobs if _FORKS else _for_fresh_processes(jobs)
    context = multiprocessing.get_context("fork" if _FORKS else "spawn")
    lifeline, stop = context.Pipe(duplex=False)
    start = (sent, lifeline, sys.stdout is sys.stderr)
    with lifeline, stop, ProcessPoolExecutor(count, context, _start, start) as pool:
        try:
            _submit(pool, int)  # forks now, before a progress bar starts its thread
            yield Workers(partial(_submit, pool, _work), count, 2)
        except BaseException:
            stop.send_bytes(b"stop")  # the pool alone would wait for the trials under way
            raise


def _submit(pool: ProcessPoolExecutor, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """A worker that starts here inherits the mask, so Ctrl-C cannot catch it while it imports."""
    if sys.platform == "win32":
        return pool.submit(work, *arguments)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        return pool.submit(work, *arguments)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _for_fresh_processes(jobs: Sequence[Job]) -> bytes:
    try:
        return portable(jobs)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise SweepError(f"{_NOT_SENT} ({error}). {_SEND_ADVICE}") from None


_jobs: Sequence[Job] | bytes = ()


def _start(jobs: Sequence[Job] | bytes, lifeline: Any, prints_aside: bool) -> None:
    global _jobs
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    keep_freed_memory()
    _jobs = jobs
    if prints_aside:
        sys.stdout = sys.stderr
    parent: Any = multiprocessing.parent_process()

    def exit_with_parent() -> None:
        wait([lifeline, parent.sentinel])
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _work(position: int, trials: Trials) -> Outcome:
    global _jobs
    with _sendable_errors():
        if isinstance(_jobs, bytes):  # not in _start, where an error would pass for a crash
            try:
                _jobs = cast(Sequence[Job], pickle.loads(_jobs))
            except (AttributeError, ImportError) as error:
                raise SweepError(f"{_NOT_SENT} ({error}). {_SEND_ADVICE}") from None
        return _jobs[position].run(trials)


@contextmanager
def _sendable_errors() -> Generator[None]:
    """A transcript and a traceback cannot leave a worker, but the traceback's places can."""
    try:
        yield
    except Exception as error:
        places = places_of(error)
        vars(error).update(transcript=None, places=places)
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            plain = RuntimeError(f"{type(error).__name__}: {error}")
            vars(plain).update(places=places, __notes__=getattr(error, "__notes__", []))
            raise plain from None
        raise


@contextmanager
def on_dask(jobs: Sequence[Job], scheduler: Any) -> Generator[Workers]:
    """`scheduler` is an address, or a `Client`, which is left open."""
    try:
        import distributed
    except ImportError:
        advice = 'In the checkout, run: pip install ".[dask]"'
        raise ParameterError(f"A scheduler needs Dask. {advice}") from None
    dask = cast(Any, distributed)
    is_ours = not isinstance(scheduler, dask.Client)
    try:
        client = (
            dask.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
            if is_ours
            else scheduler
        )
    except (OSError, ValueError) as error:
        raise SweepError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    under_way: set[Any] = set()
    try:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise SweepError("The Dask scheduler has no workers. Start some, and retry.") from None
        # A task, unlike scattered data, is sent again if its worker is lost.
        parcel = client.submit(_Parcel, portable(jobs, by_value=True), pure=False)

        def submit(position: int, trials: Trials) -> Future[Outcome]:
            future: Future[Outcome] = Future()
            remote = client.submit(_work_on_dask, parcel, position, [*trials], pure=False)
            under_way.add(remote)

            def relay(remote: Any) -> None:
                under_way.discard(remote)
                try:
                    future.set_result(remote.result())
                except BaseException as error:
                    is_dasks = type(error).__module__.startswith(("distributed", "concurrent"))
                    lost = SweepError(f"The Dask cluster lost a trial: {error}")
                    future.set_exception(lost if is_dasks else error)

            remote.add_done_callback(relay)
            return future

        yield Workers(submit, sum(client.nthreads().values()), 3)
    finally:
        with suppress(Exception):  # the scheduler may be gone
            client.close() if is_ours else client.cancel([*under_way])


class _Parcel:
    """The jobs as bytes, which pass between Dask's workers, and are opened once by each."""

    _opening = threading.Lock()

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._jobs: Sequence[Job] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._content,)

    def job(self, position: int) -> Job:
        with self._opening:
            self._jobs = self._jobs or pickle.loads(self._content)
        return self._jobs[position]


def _work_on_dask(parcel: _Parcel, position: int, trials: list[Any]) -> Outcome:
    with _sendable_errors():
        return parcel.job(position).run(Trials(*trials))
