from ._findings import Finding, Verdict
from ._probe import Probe, ProbeOptions, assert_private, probe
from .exact import Audit, Person, Step, audit

__all__ = [
    "Audit",
    "Finding",
    "Person",
    "Probe",
    "ProbeOptions",
    "Step",
    "Verdict",
    "assert_private",
    "audit",
    "probe",
]
