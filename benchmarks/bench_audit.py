"""The exact audit against the run that it audits."""

from functools import partial

from harness import race, report

# isort: split
from deniable.actors import protocol, question
from deniable.audits import audit
from deniable.mechanisms import AtMost, Coins, RandomizedResponse


@question
def equals(value, *, guess):
    return value == guess


@protocol(model="full", domain=range(16), budget=16.0)
async def every_value(analyst):
    for guess in range(16):
        await analyst.ask(analyst.users, equals(guess=guess), RandomizedResponse(1.0))


@question
def at_most(age, *, threshold):
    return age <= threshold


@protocol(model="full", domain=range(128))
async def walk(analyst, *, rounds, limit=None):
    """One user a round, starting over when all have spoken. The threshold follows the answers."""
    users, response, threshold = len(analyst.users), RandomizedResponse(1.0), 64
    response = response if limit is None else AtMost(limit, response, default=False)
    for round in range(rounds):
        answers = await analyst.ask(round % users, at_most(threshold=threshold), response)
        threshold = min(127, max(0, threshold + (-1 if answers.reports[0] else 1)))


def compare(work, run, joint, most=None):
    """The audit reads the recorded tables, so it needs no replay."""
    transcript = run().transcript
    found = audit(transcript)
    assert found.is_exact, found
    assert joint is None or abs(found.joint - joint) < 1e-9
    took = race({"run": run, "audit": lambda: str(audit(transcript))})
    ratio = took["audit"] / took["run"]
    measured = f"{took['audit']:.3f} s: {ratio:.2f}× the run's time"
    report(
        f"Exact audit, {work}", measured, f"at most {most}×" if most else "", most and ratio <= most
    )


if __name__ == "__main__":
    for users in (10**6, 10**7):
        run = partial(every_value().run, Coins(0).below(16, users))
        compare(f"{users:,} users, 16 questions", run, joint=2, most=2)
    ages = Coins(0).below(128, 100_000)
    run = partial(walk(rounds=100_000).run, ages, model="sequential", budget=1.0)
    compare("100,000 rounds, each of a fresh user", run, joint=1, most=1)
    run = partial(walk(rounds=100_000).run, [40])
    compare("100,000 rounds of the same user", run, joint=None)
    run = partial(walk(rounds=100_000, limit=1000).run, [40])
    compare("the same, through `AtMost`", run, joint=None)
