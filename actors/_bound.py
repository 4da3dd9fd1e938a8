"""A protocol with its parameters: ready to run."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypedDict, TypeVar, Unpack

import attrs
import trio

from ..mechanisms import Budget, Coins, ParameterError, whole
from ..transcripts.records import MAX_USERS, Model
from ._containers import as_data
from ._errors import DataWarning
from ._launch import Launch
from ._nesting import check_nesting
from ._network import Network
from ._outcome import Instance, Run
from ._parsing import Domains, as_domain, parse, usable
from ._performance import off_loop
from ._plan import Script, named_parameters
from ._private_views import Wanted
from ._roles import Actor
from ._settings import Engine, Settings, budget_of

if TYPE_CHECKING:
    from ._protocol import Protocol

R = TypeVar("R", covariant=True)
_DEFAULT_USERS = 10_000


class Options(TypedDict, total=False):
    """The keywords of `run` and `run_async`.

    Attributes:
        counts: Each row's multiplicity.
        seed: Makes the run repeatable, and so protects nobody.
        engine: "tasks", "batch", or "auto": tasks up to 10,000 users. Both write one transcript.
        model: Another local model to try the protocol under.
        budget: A `Budget` or an ε, in place of the protocol's own.
        scripts: Scripts for chosen users, by row.
        network: Latency and dropouts.
        out: A file to write as the run goes. One that exists is replaced only by a whole run.
        missing: A public value for empty cells. Without it, those people take no part.
        categories_from_data: Read `categories`, or `low` and `high`, from the data. That leaks.
        views: Parties whose private views to keep in `run.views`: names, or `{name: file}`.
        instruments: trio instruments that watch the run's tasks.
    """

    counts: Any
    seed: int | None
    engine: Engine
    model: Model | None
    budget: Budget | float | None
    scripts: Mapping[int, Script] | None
    network: Network | None
    out: str | os.PathLike[str] | None
    missing: Any
    categories_from_data: bool
    views: Wanted | None
    instruments: Sequence[trio.abc.Instrument]


@attrs.frozen(eq=False, repr=False)
class Bound(Generic[R]):
    protocol: "Protocol[R]"
    parameters: dict[str, Any]

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self.parameters.items())
        return f"{self.protocol.__name__}({given})"

    def run(self, data: Any, **options: Unpack[Options]) -> Run[R]:
        """Run on `data`: a row for each person, or for two parties a pair of such.

        It works inside Jupyter, asyncio and trio too. An error carries the `transcript` so far.
        """
        launch = Launch(self.protocol.plan, self.parameters, data, Settings(**options))
        run = off_loop(launch.run, launch.interrupt)
        for notice in run.notices:
            warnings.warn(notice, DataWarning, stacklevel=2)
        return run

    async def run_async(self, data: Any, **options: Unpack[Options]) -> Run[R]:
        """`run`, for trio. Cancelling stops the run, and leaves `out` cut but readable."""
        launch = Launch(self.protocol.plan, self.parameters, data, Settings(**options))
        outcome: list[Run[R] | BaseException] = []

        def work() -> None:
            try:
                outcome.append(launch.run())
            except BaseException as error:
                outcome.append(error)

        async def stop_when_cancelled() -> None:
            try:
                await trio.sleep_forever()
            finally:
                launch.interrupt()

        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(stop_when_cancelled)
                await trio.to_thread.run_sync(work)
                nursery.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            raise group.exceptions[0] from None
        await trio.lowlevel.checkpoint_if_cancelled()
        if isinstance(outcome[0], BaseException):
            raise outcome[0]
        return outcome[0]

    async def __call__(self, analyst: Any) -> R:
        """Run the leading script inside another protocol, on anything that acts as its actor."""
        plan = self.protocol.plan
        values = plan.with_defaults(self.parameters)
        if isinstance(analyst, Actor):
            check_nesting(plan, values, analyst.header)
        script = plan.fill(plan.scripts[plan.leader], values, skip=1)
        return await script(analyst)

    @property
    def domain(self) -> Domains:
        plan = self.protocol.plan
        return as_domain(plan.hook("domain", plan.with_defaults(self.parameters)))

    @property
    def budget(self) -> Budget | None:
        """What the protocol claims: its `budget=` hook, or else its `epsilon` and `delta`."""
        plan = self.protocol.plan
        return budget_of(plan, plan.with_defaults(self.parameters), None)

    def rows(self, data: Any, *, parsed: bool = False) -> list[Any]:
        """A column or table as a list of plain rows; if `parsed`, as questions would get them."""
        held = as_data(data)
        if parsed:
            held = parse(held, self.domain, None, None, aligned=False).data
        return held.plain(slice(None))

    def population(self, data: Any, *, counts: Any = None, missing: Any = None) -> Instance:
        """Check one column or table against the domain, and keep those who would take part.

        Its `data` has a length, and `data.take(rows)` is a sample that `run` accepts.
        """
        rows, weights = usable(as_data(data), self.domain, counts, missing)
        return Instance(rows, counts=weights)

    def instance(self, users: int | None = None, *, seed: int | None = None) -> Instance:
        """Sample data from the protocol's `instance=` hook."""
        plan = self.protocol.plan
        hook = plan.hooks["instance"]
        if hook is None:
            raise ParameterError(f"{plan.name} makes no sample data, so it needs data (--data).")
        values = plan.with_defaults(self.parameters) | {"coins": Coins(seed).fork("instance")}
        size = named_parameters(hook).get("users")
        if users is not None:
            if size is None:
                raise ParameterError(f"The sample data of {plan.name} has no number of users.")
            values["users"] = whole(
                "users", users, most=None if plan.model == "central" else MAX_USERS
            )
        elif size is not None and size.default is size.empty:
            values["users"] = _DEFAULT_USERS
        made = plan.hook("instance", values)
        return made if isinstance(made, Instance) else Instance(made)
