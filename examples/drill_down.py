"""An analyst hunts for a group of high earners, choosing each query after the last answer.

The curator's learner answers most queries for free, and each answer says what stands behind it.
"""

from typing import Literal

from deniable.actors import Analyst, protocol
from deniable.mechanisms import Coins, YesNo
from deniable.protocols.central.marginals import Answer, open_session


@protocol(model="central", domain=YesNo())
async def drill_down(
    analyst: Analyst,
    *,
    target: str,
    epsilon: float = 1.0,
    delta: float = 1e-9,
    method: Literal["online", "pmw", "ctuw", "per-query"] = "online",
) -> list[str]:
    """Narrow the people down twice, each time to where `target` is most common."""
    others = [name for name in analyst.columns if name != target]
    session = await open_session(
        analyst, method=method, epsilon=epsilon, delta=delta, k=3, queries=8 * len(others)
    )
    group: dict[str, int] = {}
    steps: list[str] = []
    for _ in range(min(2, len(others))):
        found: list[tuple[float, dict[str, int], Answer, Answer]] = []
        for name in (name for name in others if name not in group):
            for value in (0, 1):
                narrower = group | {name: value}
                people = await session.marginal(narrower)
                hits = await session.marginal(narrower | {target: 1})
                # Rank by what the answers vouch for, or noise would pick the smallest group.
                least = (hits.value - hits.tolerance) / (people.value + people.tolerance)
                found.append((least, narrower, people, hits))
        _, group, people, hits = max(found, key=lambda entry: entry[0])
        steps.append(f"{group}: {people} of all people, and with {target}, {hits}")
    return steps


if __name__ == "__main__":
    coins, size = Coins(seed=1), 200_000
    table = {name: coins.bernoulli(0.5, size) for name in ("urban", "degree", "male", "married")}
    table["rich"] = coins.bernoulli(0.05 + 0.4 * table["degree"] + 0.2 * table["married"], size)
    print(*drill_down(target="rich").run(table, seed=7).result, sep="\n")
