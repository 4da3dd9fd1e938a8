"""Probes of protocols with planted faults, each beside a sound twin.

The false-alarm rate of each probe is 10⁻⁶.
"""

import math
import random

import attrs
import numpy as np
import pytest
from deniable.actors import datum, protocol, question
from deniable.audits import assert_private, probe
from deniable.mechanisms import (
    Bounds,
    NoisyCount,
    ParameterError,
    RandomizedResponse,
    Randomizer,
    mechanism,
    randomizer,
)
from deniable.protocols.local import frequency, share
from scripts import at_most, example

QUICK = {"seed": 1, "alpha": 1e-6, "workers": 1}


def caught(target, **options):
    found = probe(target, **QUICK | {"seconds": 300} | options)  # it stops at the violation
    assert found.verdict == "violation", found
    assert found.epsilon_lower > 1
    return found


def passed(target, **options):
    return assert_private(target, **QUICK | {"runs": 200, "seconds": 0.5} | options)


def witness_of(found, audit):
    return next(finding.witness for finding in found.findings if finding.audit == audit)


def counting(asked, mechanism=lambda epsilon: NoisyCount(epsilon), **declared):
    @protocol(model="central", **declared)
    async def count(analyst, *, epsilon=1.0):
        return await analyst.ask(analyst.curator, asked, mechanism(epsilon=epsilon))

    return count


def test_a_sensitivity_that_ignores_outliers():
    @question(sensitivity=5)
    def total(values):
        return int(values.sum())

    found = caught(counting(total), data=[1, 2, 3, 4, 5])
    assert "in L1, but it declares 5" in witness_of(found, "counterfactual replay")
    assert "test_probe.py:" in witness_of(found, "counterfactual replay")
    passed(counting(total, domain=Bounds(0, 5)))


def test_a_sensitivity_that_holds_for_add_remove_only():
    @question(sensitivity=1)
    def histogram(values):
        return np.bincount(values, minlength=3)

    assert "by 2 in L1" in witness_of(
        caught(counting(histogram, domain=range(3))), "counterfactual replay"
    )
    passed(counting(histogram, domain=range(3), neighbours="add-remove"))


def test_a_vectorized_question_that_mixes_rows():
    def survey(centre):
        @question(vectorized=True)
        def above(values):
            return values > centre(values)

        @protocol(model="noninteractive")
        async def ask(analyst, *, epsilon=1.0):
            return (await analyst.ask(analyst.users, above, RandomizedResponse(epsilon))).values

        return ask

    assert "mixes rows" in witness_of(caught(survey(np.mean)), "counterfactual replay")
    passed(survey(lambda _: 50))


def test_a_question_that_passes_data_to_its_script():
    stash = []

    @question
    def noting(value):
        stash.append(value)
        return True

    @protocol(model="noninteractive")
    async def sly(analyst, *, epsilon=1.0):
        await analyst.ask(0, noting, RandomizedResponse(epsilon))
        return stash[-1]

    assert witness_of(caught(sly), "counterfactual replay").startswith("raw-data")


def test_four_questions_that_each_spend_the_whole_budget():
    @protocol(model="full")
    async def four(analyst, *, epsilon=1.0, parts=1):
        for _ in range(4):
            await analyst.ask(analyst.users, datum, RandomizedResponse(epsilon / parts))

    found = caught(four, inputs=[False, True])
    assert (found.epsilon_lower, found.findings[0].audit) == (pytest.approx(4), "exact audit")
    passed(four(parts=4))


@pytest.mark.parametrize(("bar_scale", "scale", "stops"), [(2, 0.01, False), (4, 4 / 3, True)])
def test_sparse_vectors_with_too_little_noise(bar_scale, scale, stops):
    @mechanism
    def above(counts, coins, *, epsilon, bar):
        noisy_bar = bar + coins.discrete_laplace(bar_scale / epsilon)
        for count in counts:
            yield (is_above := count + coins.discrete_laplace(scale / epsilon) >= noisy_bar)
            if is_above and stops:
                return

    @protocol(model="central", domain=range(100))
    async def search(analyst, *, epsilon=1.0):
        gate = above(epsilon=epsilon, bar=analyst.curator.size // 2)
        for age in range(0, 100, 3):
            if await analyst.ask(analyst.curator, at_most(threshold=age), gate) and stops:
                return age

    assert caught(search).findings[-1].audit.startswith("attack on above(")


def test_one_noise_draw_that_serves_two_counts():
    @question
    def parities(value):
        return value % 2 == 0, value % 3 == 0

    @mechanism
    def stingy(counts, coins, *, epsilon):
        yield next(counts) + coins.discrete_laplace(2 / epsilon)

    @mechanism
    def sound(counts, coins, *, epsilon):
        yield next(counts) + coins.discrete_laplace(2 / epsilon, 2)

    caught(counting(parities, stingy))
    passed(counting(parities, sound))


def unguarded(report):
    async def tell(user):
        await user.send(user.analyst, report(user))

    @protocol(model="noninteractive", user=tell, guarded=False)
    async def gather(analyst, *, epsilon=1.0):
        return sum([await analyst.receive(bool) for _ in analyst.users])

    return gather


FLIP = 1 / (1 + math.e)


@pytest.mark.parametrize(
    "flip",
    [
        lambda user: False,
        lambda user: user.coins.bernoulli(FLIP),  # public coins hide nothing
        lambda user: user.private_coins.bernoulli(FLIP / 4),
        lambda user: random.random() < FLIP / 4,
    ],
)
def test_scripts_that_make_poor_noise_of_their_own(flip):
    caught(unguarded(lambda user: user.input != flip(user)), inputs=[False, True])


def test_a_script_that_makes_good_noise_of_its_own_is_not_even_suspected():
    passed(
        unguarded(lambda user: user.input != user.private_coins.bernoulli(FLIP)),
        inputs=[False, True],
    )


def test_a_script_that_speaks_or_spins_as_its_input_says():
    async def shy(user):
        if user.input:
            await user.send(user.analyst, "hello")

    async def wait(analyst, *, epsilon=1.0):
        pass

    found = caught(protocol(model="full", user=shy, guarded=False)(wait), inputs=[False, True])
    assert witness_of(found, "counterfactual replay").startswith("control-flow")


def test_categories_that_come_from_the_data():
    found = caught(
        frequency(), data=["a", "b", "a", "b"], run_options={"categories_from_data": True}
    )
    assert witness_of(found, "counterfactual replay").startswith("parameter")


def test_a_randomizer_whose_sampler_is_not_its_claim():
    @attrs.frozen
    class Overconfident(Randomizer):
        report_bits = 1
        encode = accept = staticmethod(RandomizedResponse(1.0).encode)
        estimate_from = staticmethod(RandomizedResponse(1.0).estimate_from)
        cost = staticmethod(RandomizedResponse(1.0).cost)
        sample = staticmethod(RandomizedResponse(1.3).sample)

    @protocol(model="noninteractive")
    async def survey(analyst, *, epsilon=1.0):
        await analyst.ask(analyst.users, datum, Overconfident())

    assert 1 < caught(survey).epsilon_lower <= 1.3
    caught(Overconfident())


def test_the_one_run_attack_comes_close_and_catches_a_false_claim():
    one_run = passed(share(epsilon=2.0), runs=None).findings[-1]
    assert one_run.audit == "one-run attack"
    assert 1.8 < one_run.epsilon_lower <= 2
    caught(share(epsilon=2.0), epsilon=1.0)


def test_a_table_of_odds_is_tested_against_the_epsilon_given():
    @randomizer(inputs=range(3), outputs=range(3))
    def doubled(value, report, *, epsilon):
        return math.exp(2 * epsilon) if value == report else 1

    caught(doubled, epsilon=1.0)


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("median", "median"),
        ("ring", "ring_mean"),
        ("hamming", "hamming"),
        ("sparse_vector", "central_median"),
    ],
)
def test_the_examples_pass_with_no_data_given(name, script):
    found = passed(getattr(example(name), script), epsilon=1.0)
    assert len(found.findings) >= 3
    assert "no proof" in str(found)


def test_assert_private_fails_a_test_with_the_witness():
    with pytest.raises(AssertionError, match=r"(?s)violation.*seed=0"):
        assert_private(lambda bit: bit, epsilon=1.0, inputs=[0, 1])
    with pytest.raises(ParameterError, match="--inputs"):
        probe(lambda bit: bit, epsilon=1.0)
