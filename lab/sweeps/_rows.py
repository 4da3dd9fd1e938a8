"""What a sweep found."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, overload

import attrs

from ...transcripts import brief, plain, replacing
from ...transcripts.export import write_table


@attrs.frozen(kw_only=True)
class Row:
    """One protocol at one choice of parameters.

    Attributes:
        parameters: Those that were given or varied, and `users`.
        error: The mean of `trials` errors, inside its 95% interval from `low` to `high`.
            `None` if the protocol refused to run, and then `note` says why.
        users: How many took part. With a target, how many are needed: `None` if it was not reached.
        users_low: With a target, the most users that were shown to be too few.
        users_high: With a target, the fewest users that were shown to be enough.
        rounds: Those of the first trial.
        bytes: The traffic of the first trial, where it was measured.
        caveats: What qualifies the protocol's ε, as the first trial's transcript says.
        epsilon: The most that anyone spent in any trial; `None` if the runtime vouches for none.
        cpu_seconds: The mean time of a run, without making its data or scoring it.
    """

    protocol: str
    parameters: dict[str, Any]
    trials: int = 0
    error: float | None = None
    low: float | None = None
    high: float | None = None
    users: int | None = None
    users_low: int | None = None
    users_high: int | None = None
    rounds: int | None = None
    bytes: int | None = None
    epsilon: float | None = None
    note: str | None = None
    caveats: tuple[str, ...] = ()
    cpu_seconds: float | None = attrs.field(default=None, eq=False)


@attrs.frozen(repr=False)
class Sweep(Sequence[Row]):
    """The rows, in the grid's order.

    `varied` names the parameters that were varied, and `notices` say what to know before trusting
    the rows, such as where the trials' data broke an assumption of the method.
    """

    rows: tuple[Row, ...]
    varied: tuple[str, ...] = ()
    target_error: float | None = None
    notices: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | Sequence[Row]:
        return self.rows[index]

    def __repr__(self) -> str:
        return self.text()

    def text(self, *, timed: bool = False) -> str:
        """The table that the command prints."""
        from ._text import sweep_lines

        return "\n".join(sweep_lines(self, timed=timed))

    def as_json(self, *, timed: bool = False) -> list[dict[str, Any]]:
        """A dict for each row. Without `timed`, one seed always gives the same."""
        unwanted = {"users_low", "users_high"} if self.target_error is None else set[str]()
        unwanted |= set() if timed else {"cpu_seconds"}
        return [{k: v for k, v in plain(row).items() if k not in unwanted} for row in self.rows]

    def table(self, *, timed: bool = False) -> dict[str, list[Any]]:
        """Columns, with one for each parameter. `pandas.DataFrame` takes them as they are."""
        names = dict.fromkeys(k for row in self.rows for k in row.parameters if k != "users")
        records = self.as_json(timed=timed)
        measures = [
            k for k in (records[0] if records else ()) if k not in ("protocol", "parameters")
        ]
        measures.sort(key=lambda name: not name.startswith("users"))
        table: dict[str, list[Any]] = {"protocol": [row.protocol for row in self.rows]}
        for name in names:
            is_taken = name != "epsilon" and name in ("protocol", *measures)
            cells = [_cell(row.parameters.get(name)) for row in self.rows]
            table[f"parameter_{name}" if is_taken else name] = cells
        for name in measures:
            table["epsilon_spent" if name == "epsilon" else name] = [r[name] for r in records]
        table["caveats"] = [" ".join(row.caveats) or None for row in self.rows]
        return table

    def save(self, path: str | os.PathLike[str], *, timed: bool = False) -> None:
        """Write the table as .csv, .parquet or .jsonl, or the rows as .json."""
        if Path(path).suffix.lower() != ".json":
            write_table(self.table(timed=timed), path)
            return
        with replacing(path) as draft:
            draft.write_text(json.dumps(self.as_json(timed=timed), indent=1) + "\n", "utf-8")

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw the error, or the users needed, as .png, .svg or .pdf."""
        from ._plot import plot_sweep

        plot_sweep(self, path)


def _cell(value: Any) -> Any:
    if isinstance(value, range) and value.step == 1:
        return f"{value.start}..{value.stop - 1}"
    return value if value is None or isinstance(value, int | float | str) else brief(value, 1000)
