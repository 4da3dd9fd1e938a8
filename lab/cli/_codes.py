"""Numbers such as -99 and 999, which surveys write for "no answer"."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ...actors import Bound
from ...actors.data import Table, as_data
from ...mechanisms import Array, Bounds, ParameterError

if TYPE_CHECKING:
    from ..inputs import Input

_NINES = [10.0**digits - 1 for digits in range(2, 16)]
_NEGATIVE_NINES = [-float(f"{nines:.0f}.{tail}") for nines in [9, *_NINES] for tail in (9, 99)]


def refuse_codes(bound: Bound[Any], given: "Input", rows: Array | None) -> None:
    """Clipped into the bounds, a likely code would pass for an answer. `rows` are those kept."""
    domain, names = bound.domain, list(given.sheet.columns)
    has_bounds = isinstance(domain, Bounds | dict)
    if not has_bounds or isinstance(given.data, tuple):  # two parties hold vectors, not answers
        return
    data = as_data(given.data)
    columns = data.columns if isinstance(data, Table) else {names[0]: data}
    for at, (name, column) in enumerate(columns.items()):
        own = domain.get(name) if isinstance(domain, dict) else domain
        if not isinstance(own, Bounds):
            continue
        low, high = (_own_end(bound, own, end, at, len(columns)) for end in ("low", "high"))
        values = np.asarray(column.arrays(slice(None) if rows is None else rows))
        outside = np.flatnonzero((values < low) | (values > high))
        for found in outside[_is_like_a_code(values[outside].astype(float), low)][:1].tolist():
            place = given.sheet.locate(found if rows is None else int(rows[found]))
            code = f"{values[found]:.15g}"
            raise ParameterError(
                f"{place}, column {name!r}: {code} lies outside the bounds, {low:g} to {high:g}, "
                f"and looks like a code for no answer. To leave such people out, add --na {code}. "
                "If it is a real value, add --clip to count it as the nearest bound."
            )


def _is_like_a_code(values: Array, low: float) -> Array:
    """A negative with other digits after its point, such as -3.72, was measured."""
    is_round = (values == np.round(values)) | np.isin(values, _NEGATIVE_NINES)
    return np.isin(np.abs(values), _NINES) | (is_round & (values < 0) & (low >= 0))


def _own_end(bound: Bound[Any], domain: Bounds, end: str, at: int, columns: int) -> float:
    """Where each column has bounds of its own, the domain holds only the widest."""
    ends: Array = np.array(bound.parameters.get(end), object).ravel()
    return float(ends[at] if len(ends) == columns > 1 else getattr(domain, end))
