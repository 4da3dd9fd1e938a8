"""A run in words: its result, its totals and its caveats."""

from typing import Any

from ...mechanisms import Estimate
from ...transcripts import Foreign, Transcript, brief, plain
from ..results import offers, table_of
from ._output import WIDTH, counted, labelled, tabulated, wrapped

_MOST_LINES = 60


def in_words(value: Any, *, fold: bool = True) -> str:
    """A value as its class words it, or else briefly."""
    kind: type[Any] = value.__class__
    if not _words_itself(value):
        return f"{value:.6g}" if kind is float else brief(value, 3 * WIDTH if fold else 10**9)
    lines = str(value).split("\n")
    if fold and len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 10 :] = [f"… {len(lines) - _MOST_LINES + 10:,} more lines …"]
    return "\n".join(lines)


def _words_itself(value: Any) -> bool:
    kind: type[Any] = value.__class__
    is_common = kind.__module__ in ("builtins", "numpy") or kind is Foreign
    return not is_common and kind.__str__ is not object.__str__


def result_lines(
    result: Any, domain: Any, more: dict[str, str], truth: Any = None, *, fold: bool = True
) -> list[str]:
    """The result, as a table if it is one, and then the facts in `more`."""
    table = None if isinstance(result, Estimate) else table_of(result, domain, truth)
    if table is None:
        return labelled({"Result": in_words(result, fold=fold), **more})
    lines = tabulated(table, fold=fold)
    if _words_itself(result):
        words = in_words(result, fold=fold)
        # Several lines are the result's own layout of its table, and one line is a heading.
        lines = [words] if "\n" in words else [words, "", *lines]
    elif not offers(result, "table"):
        lines.append("Low to high is the estimate's 95% interval.")
        if "projected" in table:
            lines[-1] += " Projected: the nearest shares that add up to 1."
    more = {label: text for label, text in more.items() if label != "Truth" or "truth" not in table}
    return [*lines, "", *labelled(more)] if more else lines


def privacy(transcript: Transcript) -> str:
    if transcript.epsilon is None:
        return "no ε is claimed"
    delta = f", δ = {transcript.delta:.3g}" if transcript.delta else ""
    return f"ε = {transcript.epsilon:.6g}{delta}"


def heading(transcript: Transcript) -> str:
    users = transcript.users
    who = "a private number of people" if users is None else counted(users, "user")
    return f"{transcript.protocol} on {who}"


def totals(transcript: Transcript) -> dict[str, str]:
    summary, declared = transcript.summary, transcript.header.model
    spent = "" if transcript.epsilon is None else ", the most that anyone spent"
    traffic = (summary.rounds, "round"), (summary.messages, "message"), (summary.bytes, "byte")
    return {
        "Privacy": privacy(transcript) + spent,
        "Model": summary.model + (f" (declared {declared})" if declared != summary.model else ""),
        "Traffic": ", ".join(counted(*each) for each in traffic),
    }


def totals_as_json(transcript: Transcript) -> dict[str, Any]:
    summary = transcript.summary
    return {
        "model": summary.model,
        "users": transcript.users,
        "rounds": summary.rounds,
        "messages": summary.messages,
        "bytes": summary.bytes,
        "epsilon": plain(transcript.epsilon),
        "delta": plain(transcript.delta),
        "digest": transcript.digest,
    }


def caveat_lines(transcript: Transcript) -> list[str]:
    """The caveats as a paragraph of their own, or nothing."""
    lines = [line for caveat in transcript.caveats for line in wrapped(caveat, "  ")]
    return ["", *lines] if lines else []
