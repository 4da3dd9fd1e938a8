"""A run in words: its result, its totals and its caveats."""

import textwrap
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from ...actors import Survey
from ...mechanisms import Estimate
from ...transcripts import Foreign, Transcript, brief, counted, plain
from ..catalogue import result_of
from ..layout import WIDTH, labelled, tabulated, wrapped
from ..results import interval_name, is_estimates, offers, table_of

_MOST_LINES = 60
_MOST_ITEMS = 24
_TIE = "\N{NO-BREAK SPACE}"


def in_words(value: Any, *, fold: bool = True) -> str:
    """A value as its class words it, or else with its numbers rounded."""
    if isinstance(value, str) or _words_itself(value):
        lines = str(value).split("\n")
    else:
        text = _rounded(value, _MOST_ITEMS if fold else None)
        lines = [line.replace(_TIE, " ") for line in textwrap.wrap(text, WIDTH - 12)]
    if fold and len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 10 :] = [f"… {len(lines) - _MOST_LINES + 10:,} more lines …"]
    return "\n".join(lines)


def paragraphs(texts: list[str]) -> str:
    """Each on lines of its own, narrow enough to stand beside a label."""
    lines = (textwrap.fill(text, WIDTH - 12, break_on_hyphens=False) for text in texts)
    return "\n".join(lines)


def _rounded(value: Any, most: int | None) -> str:
    """With at most `most` items of a collection, and fewer of those inside it."""
    kind: type[Any] = value.__class__
    inner = most and max(4, most // 3)
    if issubclass(kind, float):
        return f"{value:.6g}"
    if kind is dict:
        items = [f"{brief(k)}:{_TIE}{_rounded(v, inner)}" for k, v in islice(value.items(), most)]
    elif kind in (list, tuple) or (kind is np.ndarray and value.ndim):
        items = [_rounded(item, inner) for item in value[:most]]
    else:
        return " ".join(str(value).split()) if _words_itself(value) else brief(value, 3 * WIDTH)
    more = f", … {len(value) - len(items):,} more" if len(value) > len(items) else ""
    return ("{%s}" if kind is dict else "[%s]") % (", ".join(items) + more)


def _words_itself(value: Any) -> bool:
    kind: type[Any] = value.__class__
    is_common = kind.__module__ in ("builtins", "numpy") or kind is Foreign
    return not is_common and kind.__str__ is not object.__str__


def result_lines(
    result: Any,
    domain: Any,
    more: dict[str, str],
    truth: Any = None,
    *,
    fold: bool = True,
    groups: Mapping[Any, int] | None = None,
) -> list[str]:
    """The result, as a table if it is one, and then the facts in `more`."""
    # Several lines are the result's own layout of its table, which may be costly to make.
    if fold and offers(result, "table") and _words_itself(result) and "\n" in str(result):
        return [in_words(result), *(["", *labelled(more)] if more else [])]
    table = None if isinstance(result, Estimate) else table_of(result, domain, truth, groups)
    if table is None:
        return labelled({"Result": in_words(result, fold=fold), **more})
    lines = tabulated(table, fold=fold)
    is_folded = len(lines) <= len(next(iter(table.values()), ()))
    if is_folded and is_estimates(result) and all(isinstance(name, str) for name in result):
        order = np.argsort(-np.array(table["estimate"]), kind="stable").tolist()
        lines = tabulated({name: [cells[row] for row in order] for name, cells in table.items()})
        lines.append("The largest come first. --all or --table FILE gives every row, in order.")
    if _words_itself(result):
        lines = [in_words(result, fold=fold), "", *lines]
    elif not offers(result, "table") and "low" in table:
        lines.append(f"Low to high is the estimate's {interval_name(result)}.")
        if "projected" in table:
            lines[-1] += " Projected: the nearest shares that add up to 1."
    more = {label: text for label, text in more.items() if label != "Truth" or "truth" not in table}
    return [*lines, "", *labelled(more)] if more else lines


def recorded_result(transcript: Transcript, more: dict[str, str], *, fold: bool) -> list[str]:
    """`result_lines` for what a transcript holds."""
    if transcript.cut:
        return labelled({"Result": "none", **more})
    if type(result := result_of(transcript)) is not type(transcript.result):
        with suppress(Exception):  # fields of another version may make words, but no table
            return result_lines(result, None, more, fold=fold)
    domain, groups = transcript.domain, groups_of(transcript)
    return result_lines(transcript.result, domain, more, fold=fold, groups=groups)


def groups_of(transcript: Transcript) -> dict[Any, int]:
    """How many users each group of `--by` has."""
    return Survey.of(transcript).sizes


def privacy(transcript: Transcript) -> str:
    if transcript.epsilon is None:
        return "no ε is claimed by the runtime"
    delta = f", δ = {transcript.delta:.3g}" if transcript.delta else ""
    return f"ε = {transcript.epsilon:.6g}{delta}"


def heading(transcript: Transcript) -> str:
    users, header = transcript.users, transcript.header
    if header.model == "two-party":
        alice, bob = (size or 0 for size in header.sizes.values())
        return f"{transcript.protocol} on Alice's {counted(alice, 'row')} and Bob's {bob:,}"
    who = "a private number of people" if users is None else counted(users, "user")
    return f"{transcript.protocol} on {who}"


def totals(transcript: Transcript) -> dict[str, str]:
    summary, declared = transcript.summary, transcript.header.model
    spent = "" if transcript.epsilon is None else ", the most that anyone spent"
    budget = transcript.budget
    if budget and transcript.epsilon is not None and transcript.epsilon < 0.999 * budget.epsilon:
        spent += f"; the guarantee is the budget, {budget}"  # what is spent may follow the answers
    size = "bytes not measured" if summary.bytes is None else counted(summary.bytes, "byte")
    return {
        "Privacy": privacy(transcript) + spent,
        "Model": summary.model + (f" (declared {declared})" if declared != summary.model else ""),
        "Traffic": ", ".join(
            [counted(summary.rounds, "round"), counted(summary.messages, "message"), size]
        ),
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
