"""Small questions and protocols that several test files share."""

import importlib.util
import sys
from functools import cache
from pathlib import Path

from deniable.actors import protocol, question
from deniable.mechanisms import RandomizedResponse

EXAMPLES = Path(__file__).parent.parent / "examples"
ENGINES = ("tasks", "batch")
NEARLY_TRUE = RandomizedResponse(40.0)  # lies once in 10¹⁷ answers


@question
def at_most(value, *, threshold):
    return value <= threshold


def run(script, data, model="full", declare=None, **options):
    """Run a leading script that has no parameters."""
    return protocol(model=model, **(declare or {}))(script)().run(data, **options)


def told(transcript):
    return [str(event) for event in transcript.events()]


@cache
def example(name):
    spec = importlib.util.spec_from_file_location(f"example_{name}", EXAMPLES / f"{name}.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
