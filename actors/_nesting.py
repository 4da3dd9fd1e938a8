"""Only a protocol's leading script runs inside another, so the outer must keep its promises."""

from collections.abc import Mapping
from typing import Any

from ..mechanisms import Bounds
from ..transcripts import pack, unpack
from ..transcripts.records import Header
from ._errors import ModelError
from ._parsing import as_domain
from ._plan import Plan


def check_nesting(inner: Plan, values: Mapping[str, Any], outer: Header) -> None:
    def refuse(what: str) -> ModelError:
        return ModelError(f"{inner.name} relies on {what}. Declare that on {outer.protocol} too.")

    for role in [*inner.scripts][1:]:
        if role not in outer.scripted:
            raise refuse(f"a script for {role}")
    if outer.users:
        return  # local privacy holds whatever the data is
    neighbours = str(inner.hook("neighbours", values)).replace("_", "-")
    if neighbours != outer.neighbours:
        raise refuse(f"neighbours={neighbours!r}")
    wanted, given = as_domain(inner.hook("domain", values)), unpack(outer.domain)
    fits = wanted is None or pack(wanted) == outer.domain
    if isinstance(wanted, Bounds) and isinstance(given, Bounds):
        fits = wanted.low <= given.low and given.high <= wanted.high
    if not fits:  # a declared sensitivity may rest on it
        raise refuse(f"domain={wanted!r}")
