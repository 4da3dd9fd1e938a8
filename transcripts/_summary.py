"""A run's totals, recomputed from its records."""

from collections.abc import Iterable

import attrs

from ..mechanisms import Rows
from . import records
from ._measures import private_size, public_size
from ._models import LOCAL_MODELS, Turns
from ._reading import Glossary, head_count
from ._wording import brief
from .records import Deed, Model, Query


@attrs.frozen
class Summary:
    """Totals of a run.

    Attributes:
        model: The weakest model that the run fits.
        messages: Questions, answers and sends, one for each recipient.
        bytes: Their payloads, with each report at its mechanism's fixed length. `None` if two
            parties used a functionality, whose traffic says nothing of a real protocol's.
        claims: The mechanisms and sensitivities that rest on their author's word.
    """

    model: Model
    rounds: int
    messages: int
    bytes: int | None
    claims: tuple[str, ...]


def summarize(glossary: Glossary, deeds: Iterable[Deed]) -> Summary:
    header = glossary.header
    fitting: dict[Model, Turns] = {model: Turns(model, header.users) for model in LOCAL_MODELS}
    asks: dict[int, records.Ask] = {}
    claims: dict[str, None] = {}
    rounds = messages = size = 0
    is_ideal = False

    def speak(who: Rows | str, round: int) -> None:
        for model, turns in [*fitting.items()] if isinstance(who, Rows) else ():
            assert isinstance(who, Rows)
            if turns.breach(who, round):
                del fitting[model]
            else:
                turns.note(who, round)

    for deed in deeds:
        if isinstance(deed, records.Opened):
            continue
        rounds = max(rounds, deed.round)
        if isinstance(deed, records.Ask | records.Release):
            claims.update(dict.fromkeys(_claims(glossary, deed.query)))
        if isinstance(deed, records.Ask):
            to = glossary.audience(deed.to)
            speak(to, deed.round)
            asks[deed.number] = deed
            messages += head_count(to)
            size += _question_bytes(deed.query, head_count(to))
        elif isinstance(deed, records.Collected):
            messages += deed.count
            if ask := asks.pop(deed.number, None):
                size += _answer_bytes(glossary, ask, deed)
        else:
            speak(glossary.audience(deed.author), deed.round)
        if isinstance(deed, records.Message):
            recipients = head_count(glossary.audience(deed.to))
            messages += recipients
            size += recipients * deed.size
            is_ideal |= header.model == "two-party" and _is_trusted(header, deed.to)
    model = next(iter(fitting)) if header.model in LOCAL_MODELS else header.model
    return Summary(model, rounds, messages, None if is_ideal else size, tuple(claims))


def _is_trusted(header: records.Header, who: records.Audience) -> bool:
    return isinstance(who, str) and header.roles[who] == "functionality"


def _claims(glossary: Glossary, query: Query) -> list[str]:
    mechanism = glossary.mechanism(query.mechanism)[0]
    claimed = glossary.definitions[query.mechanism].is_claim
    name = getattr(mechanism, "type_name", None) or getattr(mechanism, "name", None)
    claims = [f"the cost of {name or brief(mechanism)}"] if claimed else []
    what = "sensitivity and length" if query.width else "sensitivity"
    return [*claims, f"the {what} of {query.name}"] if query.sensitivity else claims


def _question_bytes(query: Query, recipients: int) -> int:
    size = len(query.name.encode()) * recipients
    for value in query.parameters.values():
        dealt_out = isinstance(value, list) and value[:2] == ["library", "Each"]
        size += public_size(value) * (1 if dealt_out else recipients)
    return size


def _answer_bytes(glossary: Glossary, ask: records.Ask, answers: records.Collected) -> int:
    bits = getattr(glossary.mechanism(ask.query.mechanism)[0], "report_bits", None)
    if isinstance(ask.to, str) or not isinstance(bits, int):
        return private_size(answers.values)
    return answers.count * ((bits * max(1, ask.query.width) + 7) // 8)
