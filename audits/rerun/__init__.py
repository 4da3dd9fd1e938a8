"""Audits that rerun a protocol, or its mechanisms, on neighbouring data."""

from ._attacks import attack_one_run, attack_runs
from ._claims import attack_claims, attack_mechanism
from ._counterfactual import Counterfactual, counterfactual
from ._subjects import Subject, subjects

__all__ = [
    "Counterfactual",
    "Subject",
    "attack_claims",
    "attack_mechanism",
    "attack_one_run",
    "attack_runs",
    "counterfactual",
    "subjects",
]
