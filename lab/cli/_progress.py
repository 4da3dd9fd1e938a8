"""A progress bar on standard error, if that is a terminal and the work turns out to be long."""

import sys
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager

from ._output import clean

Report = Callable[[float, float | None], None]
"""Takes how much is done, and the total if that is known."""

_PATIENCE_SECONDS = 0.7


@contextmanager
def progress(activity: str) -> Generator[Report]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(file=sys.stderr),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(clean(activity), total=None)
    timer = threading.Timer(_PATIENCE_SECONDS, bar.start)
    timer.start()
    try:
        yield lambda done, total: bar.update(task, completed=done, total=total)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
