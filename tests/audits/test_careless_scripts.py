"""A certified ε is never below the true loss, whatever an honest but careless script does.

The true loss owes nothing to the audit or to the recorded tables. The script is run on each
neighbouring input with the noise turned off, which shows the bits that really go into randomized
response, and then the chance of every possible transcript is written out.
"""

import itertools
import math
import random

import numpy as np
from deniable.actors import QuestionError, each, protocol, question
from deniable.audits import audit
from deniable.mechanisms import AtMost, RandomizedResponse
from hypothesis import example, given, settings
from hypothesis import strategies as st

VALUES = range(4)
NO_NOISE = 40.0  # lies once in 10¹⁷ answers
SOUND = ["among", "closure", "vector", "vectorized"]
CARELESS = ["each", "coins", "mixes", "random", "stateful", "notes"]


def careless(asks, has_domain):
    @protocol(model="full", domain=VALUES if has_domain else None)
    async def script(analyst, *, is_noisy):
        chosen, noted, calls = [], [], itertools.count()

        def notes(value):
            noted.append(value)
            return value > 1

        closure = question(lambda value: value in chosen)
        questions = {
            "among": lambda: question(lambda value, *, some: value in some)(some=chosen),
            "closure": lambda: closure,
            "vector": lambda: question(lambda value: [value in chosen, value % 2 == 0]),
            "vectorized": lambda: question(vectorized=True)(lambda x: np.isin(x, chosen)),
            "each": lambda: question(lambda value, *, own: value > own)(own=each([*who])),
            "coins": lambda: question(lambda value, *, coins: value in chosen),
            "mixes": lambda: question(vectorized=True)(lambda x: x > x.mean()),
            "random": lambda: question(lambda value: random.random() < value / 3),
            "stateful": lambda: question(lambda value: (value + next(calls)) % 3 == 0),
            "notes": lambda: question(notes),
        }
        responses = {e: RandomizedResponse(e if is_noisy else NO_NOISE) for e in (0.5, 1.0)}
        latches = {e: AtMost(1, response, default=False) for e, response in responses.items()}
        said = []
        for kind, some, rows, (epsilon, is_latched) in asks:
            chosen[:], who = some, analyst.users[rows]
            mechanism = (latches if is_latched else responses)[epsilon]
            answers = await analyst.ask(who, questions[kind](), mechanism)
            said += [(epsilon, bit) for bit in answers.reports.ravel().tolist()]
        return tuple(said), tuple(noted)

    return script


def inputs(value, other, is_counted):
    if not is_counted:
        return {"data": [value, other]}
    held = sorted({value, other})
    return {"data": held, "counts": [[value, other].count(each) for each in held]}


def true_loss(script, other, is_counted):
    laws, leaks = [], set()
    for value in VALUES:
        given = inputs(value, other, is_counted)
        # Rows that come as counts may be dealt out in either order; these seeds show both.
        results = {
            script(is_noisy=False).run(given["data"], counts=given.get("counts"), seed=seed).result
            for seed in range(6 if is_counted else 1)
        }
        leaks |= {noted for _, noted in results}
        law = 0
        for said, _ in results:
            chances = np.ones(1)
            for epsilon, bit in said:
                kept = 1 / (1 + math.exp(-epsilon))
                chances = np.outer(chances, [1 - kept, kept] if bit else [kept, 1 - kept]).ravel()
            law = law + chances / len(results)
        laws.append(law)
    return math.inf if len(leaks) > 1 else np.ptp(np.log(laws), axis=0).max()


ASKS = st.tuples(
    st.sampled_from(SOUND * 4 + CARELESS),
    st.sampled_from([[3], [0, 1, 2, 3], [1, 3], [0], [1, 2, 3], [0, 1]]),
    st.sampled_from([[0, 1], [0], [0, 1], [1]]),
    st.sampled_from([(1.0, True), (1.0, True), (1.0, False), (0.5, False)]),
)


def test_a_certified_epsilon_is_never_below_the_loss_found_by_enumeration():
    seen = set()

    @settings(max_examples=100)
    @example(  # the second question tells no values apart, but the latch does
        asks=[("among", [3], [0], (1.0, True)), ("among", [0, 1, 2, 3], [0], (1.0, True))],
        other=0,
        has_domain=True,
        is_counted=False,
    )
    @given(
        asks=st.lists(ASKS, min_size=2, max_size=4),
        other=st.sampled_from(VALUES),
        has_domain=st.sampled_from([True, True, True, False]),
        is_counted=st.sampled_from([False, False, True]),
    )
    def check(asks, other, has_domain, is_counted):
        script, given = careless(asks, has_domain), inputs(0, other, is_counted)
        try:
            run = script(is_noisy=True).run(given["data"], counts=given.get("counts"))
        except QuestionError:
            return seen.add("refused")
        certified = [
            found
            for found in (audit(run.transcript), audit(run.transcript, script))
            if found.is_certified
        ]
        if not certified:
            return seen.add("not certified")
        loss = true_loss(script, other, is_counted)
        for found in certified:
            assert found.bound[0] >= loss - 1e-9
            if 0 < loss < found.compositional - 0.1 and math.isclose(found.bound[0], loss):
                seen.add("certified exactly, below the sum")

    check()
    assert seen == {"refused", "not certified", "certified exactly, below the sum"}
