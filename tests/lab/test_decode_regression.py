"""The regression, against published figures, a general optimiser, and the truth that made data."""

import numpy as np
import pytest
from deniable.actors import DataError
from deniable.lab import decode
from deniable.mechanisms import ParameterError
from scipy import optimize, special, stats

FORCED = "forced:yes=0.15,no=0.1"
DOSES = {
    "dose": [0, 0, 1, 1, 2, 2, 3, 3],
    "answer": ["yes", "no"] * 4,
    "n": [50, 150, 66, 134, 90, 110, 118, 82],
}


def fitted(table, covariates, design=FORCED, **options):
    """The coefficients in one row, and their standard errors in another."""
    fit = decode(table, design, column="answer", covariates=covariates, **options).regression
    return np.array([(each.value, each.se) for each in fit.coefficients.values()]).T


def invented(seed, people, if_yes=0.9, if_no=0.15):
    rng = np.random.default_rng(seed)
    age, is_male = rng.normal(size=people), rng.random(people) < 0.5
    truth = rng.random(people) < special.expit(-0.5 + 0.8 * age + 0.6 * is_male)
    return {
        "answer": rng.random(people) < np.where(truth, if_yes, if_no),
        "age": age,
        "sex": np.where(is_male, "M", "F"),
        "weight": rng.uniform(0.3, 3, people),
    }


def test_counted_rows_and_single_rows_give_the_known_fit():
    known = pytest.approx(np.array([[-1.889505, 0.744823], [0.249798, 0.115287]]), abs=1e-6)
    assert fitted(DOSES, "dose", counts="n") == known
    assert fitted({name: np.repeat(DOSES[name], DOSES["n"]) for name in DOSES}, "dose") == known


@pytest.mark.parametrize(
    ("design", "if_yes", "if_no"),
    [(FORCED, 0.9, 0.15), ("crosswise:0.2", 0.2, 0.8), ("forced:yes=0.5", 1, 0.5)],
)
def test_a_weighted_fit_is_where_a_general_optimiser_finds_the_maximum(design, if_yes, if_no):
    table = invented(1, 1500, if_yes, if_no)
    x = np.column_stack([np.ones(1500), table["age"], table["sex"] == "M"])

    def loss(beta):
        says_yes = if_no + (if_yes - if_no) * special.expit(x @ beta)
        chances = np.where(table["answer"], says_yes, 1 - says_yes)
        return -np.average(np.log(chances), weights=table["weight"])

    best = optimize.minimize(loss, np.zeros(3), method="BFGS", jac="3-point", tol=1e-10)
    values, errors = fitted(table, "age,sex=F|M", design, weights="weight")
    assert values == pytest.approx(best.x, abs=1e-6)

    g, w = special.expit(x @ best.x), table["weight"]
    m, h = if_no + (if_yes - if_no) * g, (if_yes - if_no) * g * (1 - g)
    u = x.T * (w * (table["answer"] - m) * h / (m * (1 - m)))
    bread = np.linalg.inv(x.T * (w * h**2 / (m * (1 - m))) @ x)
    assert errors**2 == pytest.approx(np.diag(bread @ u @ u.T @ bread) * 1500 / 1499, rel=1e-5)


def test_intervals_cover_the_true_coefficients_with_weights_and_three_rows_a_person():
    samples, false_alarm, covered = 150, 1e-6, np.zeros(3)
    for seed in range(samples):
        # Everybody repeats their answer, so errors that ignored people would be √3 too small.
        table = invented(seed, 600) | {"id": np.arange(600)}
        table = {name: np.tile(cells, 3) for name, cells in table.items()}
        values, errors = fitted(table, "age,sex=F|M", weights="weight", person="id")
        covered += np.abs(values - [-0.5, 0.8, 0.6]) < 1.96 * errors

    # True 95% intervals fail on 1 set of seeds in 10^6. Those too short would cover 111 times.
    assert covered.min() >= stats.binom.ppf(false_alarm / 3, samples, 0.95) > 120


def test_each_group_gets_the_fit_of_its_own_rows_without_those_with_a_blank():
    table = invented(4, 900)
    table["age"][:7] = np.nan
    decoded = decode(table, FORCED, column="answer", covariates="age", by="sex")
    men = {name: cells[7:][table["sex"][7:] == "M"] for name, cells in table.items()}
    assert decoded.regression["M"].coefficients["age"].value == pytest.approx(
        fitted(men, "age")[0, 1]
    )
    assert (decoded.skipped, decoded.groups["M"]) == (7, len(men["age"]))


def test_repeating_some_peoples_rows_changes_nothing():
    table = invented(2, 500) | {"id": np.arange(500)}
    rows = np.repeat(np.arange(500), np.arange(500) % 3 + 1)
    repeated = {name: cells[rows] for name, cells in table.items()}
    once = fitted(table, "age", weights="weight")
    assert fitted(repeated, "age", weights="weight", person="id") == pytest.approx(once)


def test_units_of_covariates_and_weights_cost_no_digits():
    table = invented(3, 500)
    plain = fitted(table, "age", weights="weight")
    table |= {"age": 1.7e12 + 1e6 * table["age"], "weight": 1e-200 * table["weight"]}
    assert fitted(table, "age", weights="weight")[:, 1] * 1e6 == pytest.approx(plain[:, 1])


def test_categories_stand_against_the_first():
    values, _ = fitted(DOSES, "dose=2|0|1|3", counts="n")
    log_odds = special.logit((np.array([90, 50, 66, 118]) / 200 - 0.15) / 0.75)
    assert values == pytest.approx([log_odds[0], *(log_odds[1:] - log_odds[0])])


@pytest.mark.parametrize("yeses", [0, 20, 30, 180, 195])  # 30 and 180 are just on the edge
@pytest.mark.parametrize("covariate", ["group=a|b", "group=b|a"])
def test_a_group_outside_what_the_design_allows_is_refused(yeses, covariate):
    table = {"group": [*"aabb"], "answer": [1, 0, 1, 0], "n": [yeses, 200 - yeses, 90, 110]}
    with pytest.raises(DataError, match=r"more often than the design allows \(0.15 to 0.9"):
        fitted(table, covariate, counts="n")


def test_a_group_just_inside_what_the_design_allows_is_fitted():
    table = {"group": [0, 0, 1, 1], "answer": [1, 0, 1, 0], "n": [15_001, 84_999, 90, 110]}
    assert fitted(table, "group", counts="n")[0, 0] == pytest.approx(special.logit(1e-5 / 0.75))


@pytest.mark.parametrize(
    ("covariates", "complaint"),
    [
        ("dose,double", "collinear: double follows from those before it"),
        ("dose,year", "year is the same for everybody"),
        ("dose=0|1|2|3|4", "Nobody has dose=4"),
        ("dose=4|0|1|2|3", "Nobody has dose=4"),
        ("dose=0|1|2", r"3 is not one of the categories \(0, 1, 2\)"),
        ("sex", r"'F' is not a number.*\n.*'sex=A\|B'"),
        ("sex=F", r"two or more categories"),
        ({"dose": [0, 1, 2, 3]}, "must look like"),
        ("dose,dose", "twice"),
        ("answer", "also"),
    ],
)
def test_unusable_covariates_are_refused(covariates, complaint):
    table = DOSES | {"double": [2 * dose + 1 for dose in DOSES["dose"]], "year": [2020] * 8}
    with pytest.raises((DataError, ParameterError), match=complaint):
        fitted(table | {"sex": [*"FMMFFMMF"]}, covariates, counts="n")
