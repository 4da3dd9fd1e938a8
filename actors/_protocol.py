"""A protocol: its scripts, its hooks, and the parameters that they name."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Generic, TypeVar

from ..mechanisms import ParameterError, positive
from ..transcripts import MODELS
from ..transcripts.records import Model
from ._bound import Bound
from ._errors import ScriptError
from ._plan import Hook, Plan, Script, named_parameters

R = TypeVar("R", covariant=True)
T = TypeVar("T")


class Protocol(Generic[R]):
    """Call it with its parameters to get something that can run."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        script = plan.scripts[plan.leader]
        self.__doc__, self.__module__ = script.__doc__, script.__module__
        self.__name__, self.__qualname__ = script.__name__, script.__qualname__

    @property
    def name(self) -> str:
        return self.plan.name

    def __repr__(self) -> str:
        return f"<{self.plan.model} protocol {self.name}>"

    def __reduce__(self) -> str:
        return self.__qualname__  # other processes find it by name, as they do a function

    def __call__(self, *args: Any, **parameters: Any) -> Bound[R]:
        known = self.plan.parameters
        if args:
            raise ParameterError(
                f"Name the parameters of {self.name} ({', '.join(known) or 'it has none'}), "
                "and give the data to .run()."
            )
        for name in parameters.keys() - known.keys():
            raise ParameterError(
                f"{self.name} has no parameter {name!r}. It has: {', '.join(known) or 'none'}."
            )
        if parameters.get("epsilon") is not None:
            positive("epsilon", parameters["epsilon"])
        return Bound(self, parameters)


def protocol(
    *,
    model: Model,
    user: Script | None = None,
    peer: Script | None = None,
    roles: Mapping[str, Script] | None = None,
    guarded: bool = True,
    neighbours: str | Hook = "replace",
    domain: Any = None,
    budget: Any = None,
    notes: Any = None,
    instance: Hook | None = None,
    truth: Hook | None = None,
    error: Hook | None = None,
    leaks: Hook | None = None,
    notices: Hook | None = None,
) -> Callable[[Callable[..., Awaitable[T]]], Protocol[T]]:
    """Mark the leading script, whose return value is the result and ends the run.

    Every script and hook gets those of the protocol's parameters that it names.

    Args:
        model: "noninteractive", "sequential", "full", "central" or "two-party".
        user: The script of every user. Without one, they answer `ask`.
        peer: The script of the second party.
        roles: The scripts of servers and functionalities, or of the "curator", by name.
        guarded: With `False`, scripts may read `input` and `private_coins`, and no ε is claimed.
        neighbours: "replace", or for a curator "add-remove"; or a hook that gives one.
        domain: The public values of a datum, or a hook that gives them: a list, a `Domain`, or a
            dict of these by column.
        budget: A `Budget`, or a hook that gives one. By default, the `epsilon` and `delta`.
        notes: Sentences on what the run assumes or leaks, or a hook that gives them. They go into
            the transcript, and every report shows them.
        instance: Makes sample data, or an `Instance`. It may name `users` and `coins`.
        truth: The answer without privacy. It may name `data` and `counts`.
        error: Scores a result, 0 being perfect. It may name `result`, `truth`, `data` and `counts`.
        leaks: What a party may learn of the `data` besides the result. The view test compares only
            inputs that agree on it. A protocol that claims no privacy returns `data` itself.
        notices: Sentences for the data's holder alone, where the data breaks an assumption of the
            method. It is called after the run, and may name `data`, `counts` and `result`.
    """
    if model not in MODELS:
        raise ParameterError(f"model must be one of {', '.join(MODELS)}, not {model!r}.")
    if (peer and model != "two-party") or (user and model in ("central", "two-party")):
        raise ScriptError(
            f"The {model} model has no {'peer' if peer else 'user'} to give a script."
        )
    reserved = {
        "analyst",
        "alice",
        "bob",
        "user",
        "users",
        "user" if model == "central" else "curator",
    }
    for name in reserved & {*(roles or ())}:
        raise ScriptError(f"A role in the {model} model may not be named {name!r}.")

    def decorate(script: Callable[..., Awaitable[T]]) -> Protocol[T]:
        leader = "alice" if model == "two-party" else "analyst"
        given = {leader: script, "bob": peer, **(roles or {}), "user": user}
        scripts = {name: script for name, script in given.items() if script is not None}
        for name, each in scripts.items():
            _check_script(name, each)
        hooks = {"neighbours": neighbours, "domain": domain, "budget": budget, "notes": notes}
        hooks |= {"instance": instance, "truth": truth, "error": error, "leaks": leaks}
        hooks |= {"notices": notices}
        return Protocol(Plan(script.__name__.replace("_", "-"), model, guarded, scripts, hooks))

    return decorate


def _check_script(role: str, script: Script) -> None:
    if not inspect.iscoroutinefunction(script) or not named_parameters(script):
        raise ScriptError(
            f"The script of {role} must be an `async def` that takes its actor first."
        )
    annotation = next(iter(named_parameters(script).values())).annotation
    is_marked = getattr(script, "is_functionality", False)
    if getattr(annotation, "__name__", annotation) == "Functionality" and not is_marked:
        raise ScriptError(
            f"Mark the script of {role} with @functionality, or all it is sent is public."
        )
