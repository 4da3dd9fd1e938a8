import math

import numpy as np
import pytest
from deniable.mechanisms import (
    AnswerError,
    Answers,
    Coins,
    NoAnswersError,
    NoisyCount,
    ParameterError,
    RandomizedResponse,
    Rows,
    randomizer,
)
from laws import assert_law
from scipy import stats


def test_three_in_four_reports_are_truthful_at_epsilon_ln_3():
    reports = RandomizedResponse(math.log(3)).randomize(np.zeros(10**6, bool), Coins(seed=1))
    assert_law(reports, {False: 3 / 4, True: 1 / 4})


def test_a_lie_never_adds_to_the_truth():
    reports = RandomizedResponse(math.log(3), ["a", "b", "c"]).randomize(["a"] * 10**5, Coins(2))
    assert_law(reports, {"a": 3 / 5, "b": 1 / 5, "c": 1 / 5})


@pytest.mark.parametrize("make", [RandomizedResponse, NoisyCount])
@pytest.mark.parametrize("epsilon", [0, -1, math.nan, math.inf, True, "1"])
def test_epsilon_must_be_a_positive_number(make, epsilon):
    with pytest.raises(ParameterError, match=f"epsilon .* not {epsilon!r}"):
        make(epsilon)


def test_extreme_epsilons_work():
    tiny = RandomizedResponse(1e-9)
    estimate = tiny.estimate(tiny.randomize([True] * 100, Coins(3)))
    assert math.isfinite(estimate.value)
    assert estimate.high - estimate.low > 1e8
    assert RandomizedResponse(1000).flip_probability > 0


@pytest.mark.parametrize("epsilon", [0.1, 1, 4, 8])
@pytest.mark.parametrize("users", [1, 10, 300, 5000])
def test_exact_bias_and_coverage_for_a_random_part_of_a_population(epsilon, users):
    response, flip = RandomizedResponse(epsilon), 1 / (1 + math.exp(epsilon))
    found = [response.estimate_from(np.arange(users) < yes) for yes in range(users + 1)]
    value, low, high = np.array([(e.value, e.low, e.high) for e in found]).T
    for share in (0, 0.0005, 0.02, 0.3, 1):
        mass = stats.binom.pmf(np.arange(users + 1), users, flip + share * (1 - 2 * flip))
        assert mass @ value == pytest.approx(share, abs=1e-9)
        assert mass[(low <= share) & (share <= high)].sum() >= 0.945
        if users == 5000 and share == 0.3:
            assert mass[(low <= share) & (share <= high)].sum() <= 0.955


def test_answers_pool_only_under_one_mechanism():
    first = Answers(RandomizedResponse(1.0), np.array([True, False]))
    pooled = sum([first, Answers(RandomizedResponse(1), np.array([True]))])
    assert pooled.values.tolist() == [True, False, True]
    with pytest.raises(ParameterError, match="one mechanism"):
        first + Answers(RandomizedResponse(2.0), np.array([True]))
    with pytest.raises(NoAnswersError, match="at least 1"):
        first[:0].estimate()


@pytest.mark.parametrize(
    ("answers", "message"),
    [([True, None], "lack a `return`"), ([0, 2], "answer 2"), ([(1, 0), (1,)], "one shape")],
)
def test_answers_that_are_not_yes_or_no_are_refused(answers, message):
    with pytest.raises(AnswerError, match=message):
        RandomizedResponse(1.0).randomize(answers)


@randomizer(inputs=range(1, 6), outputs=range(7))
def nearby(stars, report, *, epsilon):
    return math.exp(epsilon) if abs(stars - report) <= 1 else 1.0


def test_a_table_randomizer_samples_its_odds():
    law = {report: (3 if abs(2 - report) <= 1 else 1) / 13 for report in range(7)}
    assert_law(nearby(epsilon=math.log(3)).randomize([2] * 10**5, Coins(4)), law)


def test_a_table_randomizer_costs_its_true_loss_and_not_its_parameter():
    @randomizer(inputs=[0, 1], outputs=[0, 1, 2])
    def lopsided(bit, report, *, epsilon):
        return [[1, 1, 1], [1, 1, 8]][bit][report]

    assert lopsided(epsilon=0.1).cost(0).epsilon == pytest.approx(math.log(10 / 3), rel=1e-12)
    assert nearby(epsilon=2.0).cost(0).epsilon == pytest.approx(2, rel=1e-12)


def test_a_table_randomizers_single_report_is_unbiased_and_covered():
    table = nearby(epsilon=1.0)
    found = [table.estimate([report]) for report in range(7)]
    assert table.probabilities @ [e.value for e in found] == pytest.approx([1, 2, 3, 4, 5])
    assert all(e.low <= 1 and e.high >= 5 for e in found)
    threes = [Answers(table, np.array([r])).estimate(categories=[3])[3].value for r in range(7)]
    assert table.probabilities @ threes == pytest.approx([0, 0, 1, 0, 0], abs=1e-9)


@pytest.mark.parametrize("mechanism", [nearby(epsilon=1.0), nearby(epsilon=8.0), NoisyCount(1.0)])
@pytest.mark.parametrize("users", [1, 5, 400])
def test_intervals_for_means_cover(mechanism, users):
    # A true coverage of 95% falls below 92.5% in 2,000 trials with probability under 10⁻⁶.
    population = np.array([0, 0, 0, 1] if isinstance(mechanism, NoisyCount) else [1, 1, 1, 5])
    coins = Coins(5)
    reports = mechanism.randomize(population[coins.below(4, 2000 * users)], coins)
    found = map(mechanism.estimate, reports.reshape(2000, users))
    assert np.mean([e.low <= population.mean() <= e.high for e in found]) >= 0.925


def test_tables_with_infinite_loss_or_no_estimator_are_refused():
    @randomizer(inputs=[0, 1], outputs=[0, 1])
    def honest_zero(bit, report):
        return float(bit >= report)

    @randomizer(inputs=[0, 1, 2], outputs=[0, 1])
    def parity(value, report):
        return 2.0 if value % 2 == report else 1.0

    with pytest.raises(ParameterError, match="ε is infinite"):
        honest_zero()
    with pytest.raises(ParameterError, match="no unbiased estimate"):
        parity().estimate([0, 1])


def test_pooled_answers_of_the_same_people_still_cover():
    # Counting each answer as a person would cover under half the time. A true coverage of 95%
    # falls below 88% in 300 trials with probability under 10⁻⁵.
    response, coins, covered = RandomizedResponse(2.0), Coins(6), []
    for _ in range(300):
        reports = response.randomize(np.tile(coins.bits(50), 20), coins)
        found = Answers(response, reports, Rows(np.tile(np.arange(50), 20))).estimate()
        covered.append(found.low <= 0.5 <= found.high)
    assert np.mean(covered) >= 0.88
