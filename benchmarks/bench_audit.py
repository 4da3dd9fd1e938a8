"""The exact audit against the run that it audits."""

from harness import race, report

# isort: split
from deniable.actors import protocol, question
from deniable.audits import audit
from deniable.mechanisms import Coins, RandomizedResponse


@question
def equals(value, *, guess):
    return value == guess


@protocol(model="full", domain=range(16), budget=16.0)
async def every_value(analyst):
    for guess in range(16):
        await analyst.ask(analyst.users, equals(guess=guess), RandomizedResponse(1.0))


def compare(users):
    data = Coins(0).below(16, users)
    transcript = every_value().run(data).transcript
    assert abs(audit(transcript, every_value).joint - 2) < 1e-9
    took = race(
        {"run": lambda: every_value().run(data), "audit": lambda: audit(transcript, every_value)}
    )
    ratio = took["audit"] / took["run"]
    measured = f"{took['audit']:.3f} s: {ratio:.2f}× the run's time"
    report(f"Exact audit, {users:,} users, 16 questions", measured, "at most 2×", ratio <= 2)


if __name__ == "__main__":
    compare(10**6)
    compare(10**7)
