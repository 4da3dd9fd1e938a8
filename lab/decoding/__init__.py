"""Estimates from answers that were randomized in the field. Nothing here adds noise."""

from ._decode import decode, decode_columns
from ._designs import FORMS, Design
from ._request import Request, request_of
from ._results import Decoded, Regression

__all__ = [
    "FORMS",
    "Decoded",
    "Design",
    "Regression",
    "Request",
    "decode",
    "decode_columns",
    "request_of",
]
