"""Coins, noise, randomizers with their estimators, and budgets. Nothing here needs a run."""

from ._answers import Answers
from ._base import Counter, Mechanism, NoAnswersError, Randomizer, Sampler, Sensitivity
from ._budgets import Budget, BudgetError, Cost, epsilon_of_rho
from ._checks import AnswerError, Array, ParameterError, positive, probability, whole
from ._coins import Coins
from ._counts import NoisyCount
from ._declared import DeclaredMechanism, mechanism
from ._domains import RAGGED, Bounds, Categories, Domain, YesNo
from ._estimates import Estimate
from ._ledger import Ledger, Refusal
from ._response import RandomizedResponse, encode_bits
from ._row_coins import RowCoins
from ._rows import Rows
from ._simplex import project_onto_simplex
from ._table import TableRandomizer, randomizer
from ._wrappers import AtMost, Repeated

__all__ = [
    "RAGGED",
    "AnswerError",
    "Answers",
    "Array",
    "AtMost",
    "Bounds",
    "Budget",
    "BudgetError",
    "Categories",
    "Coins",
    "Cost",
    "Counter",
    "DeclaredMechanism",
    "Domain",
    "Estimate",
    "Ledger",
    "Mechanism",
    "NoAnswersError",
    "NoisyCount",
    "ParameterError",
    "RandomizedResponse",
    "Randomizer",
    "Refusal",
    "Repeated",
    "RowCoins",
    "Rows",
    "Sampler",
    "Sensitivity",
    "TableRandomizer",
    "YesNo",
    "encode_bits",
    "epsilon_of_rho",
    "mechanism",
    "positive",
    "probability",
    "project_onto_simplex",
    "randomizer",
    "whole",
]
