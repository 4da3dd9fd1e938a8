"""A run's totals and result in a few words, as every picture gives them."""

from collections.abc import Mapping
from typing import Any, cast

from ...mechanisms import Estimate
from .._transcript import Transcript
from .._values import Foreign
from .._wording import brief, counted, printable
from ..records import Model
from ._values import short
from ._view import View

MODELS: dict[Model, tuple[str, str]] = {
    "noninteractive": ("noninteractive", "All users who speak do so in the same round."),
    "sequential": ("sequentially interactive", "Users speak in turn, each in one round only."),
    "full": ("fully interactive", "Some users speak in more than one round."),
    "central": ("central", "A trusted curator holds all the data."),
    "two-party": ("two-party", "Each of two parties holds its own data."),
}


def title(view: View) -> str:
    return printable((view.title or view.transcript.protocol)[:200])


def privacy(transcript: Transcript) -> str:
    if transcript.epsilon is None:
        return "no ε is claimed"
    delta = f", δ = {transcript.delta:.3g}" if transcript.delta else ""
    return f"ε = {transcript.epsilon:.6g}{delta}"


def totals(transcript: Transcript) -> list[str]:
    users = transcript.users
    noun = "user" if transcript.header.users else "row"
    return [
        MODELS[transcript.model][0],
        privacy(transcript),
        "a private number of rows" if users is None else counted(users, noun),
        counted(transcript.rounds, "round"),
    ]


def estimates(result: Any) -> Mapping[Any, Estimate] | None:
    """The result, if it maps names to estimates."""
    named = cast(Mapping[Any, Any], result) if isinstance(result, Mapping) else dict[Any, Any]()
    return named if named and all(isinstance(v, Estimate) for v in named.values()) else None


def result_lines(result: Any, width: int) -> list[str]:
    """A result as its class words it, or else briefly."""
    kind: type[Any] = result.__class__
    if kind is Foreign and result.fields:
        fields = (f"{name}: {short(value, 160)}" for name, value in result.fields.items())
        return [printable(line) for line in (result.type_name, *fields)]
    if kind.__module__ in ("builtins", "numpy") or kind.__str__ is object.__str__:
        return [brief(result) if kind is bool else short(result, width, digits=6)]
    return [printable(line[:width]) for line in str(result).split("\n")]


def ending(view: View) -> str | None:
    """The result in one line; `None` if the transcript is cut."""
    if view.transcript.cut:
        return None
    result = view.shown_result
    if named := estimates(result):
        return counted(len(named), "estimate")
    return short(result) if isinstance(result, Foreign) else result_lines(result, 100)[0]
