"""Audits that rerun code many times and test what they see on fresh runs."""

from ._attack import attack
from ._bounds import lower_bound
from ._functions import attack_function
from ._views import view_test

__all__ = ["attack", "attack_function", "lower_bound", "view_test"]
