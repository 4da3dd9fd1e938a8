"""Checks of a privacy claim: from a transcript alone, or by rerunning the code."""

from ._findings import Finding, Verdict
from .exact import Audit, Person, Step, audit

__all__ = ["Audit", "Finding", "Person", "Step", "Verdict", "audit"]
