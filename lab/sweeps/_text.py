"""A sweep as a table to read, with its legend and footnotes."""

from ...transcripts import counted
from ..layout import tabulated, wrapped
from ._rows import Sweep


def sweep_lines(found: Sweep, *, timed: bool) -> list[str]:
    if not found:
        return ["No row is finished."]
    table = found.table(timed=timed)
    for name in ("trials", "bytes", "note", "caveats"):
        del table[name]
    reasons = dict.fromkeys(row.note for row in found if row.note)
    notes = {note: f"[{number}]" for number, note in enumerate(reasons, 1)}
    marks = [
        row.note and f"{'refused' if row.error is None else 'not reached'} {notes[row.note]}"
        for row in found
    ]
    names = {"epsilon_spent": "ε spent", "cpu_seconds": "CPU s"}
    names |= {"users_low": "too few", "users_high": "enough"}
    names |= {"users": "users needed"} if found.target_error else {}
    shown = {names.get(name, name): cells for name, cells in table.items()}
    for name in shown.keys() & {"error", "low", "high", "CPU s"}:
        shown[name] = [cell and float(f"{cell:.3g}") for cell in shown[name]]
    trials = counted(max(row.trials for row in found), "trial")
    legend = f"Error is the mean of {trials}, and low to high its 95% interval."
    if found.target_error:
        legend += (
            f" At the users needed it is about {found.target_error:g}. The search showed it to be"
            ' higher at "too few" users, and lower at "enough".'
        )
    lines = [
        *tabulated(shown | ({"": marks} if notes else {}), fold=False, style=",.6g"),
        "",
        *wrapped(legend),
    ]
    footnotes = [f"{mark} {note}" for note, mark in notes.items()]
    caveats: dict[str, dict[str, None]] = {}
    for row in found:
        caveats.setdefault(row.protocol, {}).update(dict.fromkeys(row.caveats))
    footnotes += [f"{name}: {' '.join(_merged([*each]))}" for name, each in caveats.items() if each]
    footnotes += found.notices
    return lines + [line for footnote in footnotes for line in wrapped(footnote, "    ")]


def _merged(caveats: list[str]) -> list[str]:
    """With one sentence for all that was declared, in place of one for each row."""
    opening = "Declared: ε rests on the author's word for "
    declared = [each for each in caveats if each.startswith(opening)]
    claims = {c: None for each in declared for c in each[len(opening) : -1].split(", ")}
    merged = [f"{opening}{', '.join(claims)}."] if claims else []
    return merged + [each for each in caveats if each not in declared]
