"""Export of a large transcript. bench_everything.py times the other commands."""

import tempfile
import time
from pathlib import Path

import harness
from deniable.protocols.local.share import share
from deniable.transcripts import Transcript
from deniable.transcripts.export import export

USERS = 10_000_000


def timed_export(source: Path, target: Path) -> tuple[int, float]:
    start = time.process_time()
    return export(Transcript.open(source), target), time.process_time() - start


def exports(folder: Path) -> None:
    source = folder / "share.dnt"
    share().run(share().instance(USERS, seed=1), out=source)
    for name in ("rows.parquet", "rows.csv"):
        (rows, seconds), peak = harness.in_fresh_process(timed_export, source, folder / name)
        size = (folder / name).stat().st_size / 1e6
        harness.report(
            f"Export of 10 million users to {Path(name).suffix}",
            f"{rows:,} rows, {size:,.0f} MB, in {seconds:.1f} s and {peak:.0f} MB of memory",
        )
        (folder / name).unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        exports(Path(scratch))
