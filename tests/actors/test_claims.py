"""Ordinary runs whose claim or result would be false, if the runtime did not see to them."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from deniable.actors import DataError, ScriptError, datum, each, protocol, question, replay
from deniable.audits import audit
from deniable.mechanisms import Memoised, RandomizedResponse, YesNo, amplified_epsilon
from deniable.protocols.local import quantile, secure_sum
from deniable.protocols.local.shuffled import shuffler
from laws import assert_law
from scripts import NEARLY_TRUE, run

RR = RandomizedResponse(1.0)


async def everybody(analyst):
    return (await analyst.ask(analyst.users, datum, NEARLY_TRUE)).values


def test_counted_rows_go_to_users_in_a_secret_uniform_order():
    runs = (
        run(everybody, [False, True], counts=[3, 1], seed=s, engine="batch") for s in range(200)
    )
    assert_law([int(done.result.argmax()) for done in runs], dict.fromkeys(range(4), 1 / 4))


@pytest.mark.parametrize("blank", [None, "", "  ", math.nan, pd.NA])
@pytest.mark.parametrize("row", [lambda cell: cell, lambda cell: ("x", cell), lambda c: {"a": c}])
def test_all_blanks_are_alike_with_no_domain(blank, row):
    async def count(analyst):
        return np.clip(len(analyst.users), 0, 99)

    done = run(count, [row(cell) for cell in ("yes", blank, "no", blank) * 3])
    assert (done.result, done.skipped) == (6, 6)


ARM = np.arange(20) % 2 == 0
PUBLIC = {"arm": ARM}


@question
def treated_and_well(well, *, treated):
    return bool(treated and well)


async def by_each(analyst):
    treated = each([user % 2 == 0 for user in analyst.users])
    return await analyst.ask(analyst.users, treated_and_well(treated=treated), NEARLY_TRUE)


async def by_group(analyst):
    return await analyst.ask(
        [user for user in analyst.users if PUBLIC["arm"][user]], datum, NEARLY_TRUE
    )


@pytest.mark.parametrize(("script", "named"), [(by_each, "each"), (by_group, "`PUBLIC`")])
def test_a_blank_cannot_shift_what_goes_by_the_datas_rows(script, named):
    data, declare = ARM.tolist(), {"domain": YesNo()}
    data[1] = None
    with pytest.raises(DataError, match=f"{named}.*wrong people.*missing="):
        run(script, data, declare=declare)
    assert run(script, data, declare=declare, missing=False).result.values.sum() == 10


def test_a_built_in_that_deals_out_public_coins_takes_blanks():
    done = quantile(low=0, high=99, method="haar").run([None, *range(100)] * 50, seed=1)
    assert done.skipped == 50


def test_a_memo_takes_no_vector():
    async def lead(analyst):
        await analyst.ask(analyst.users, datum, Memoised(1.0, [False, True]))

    with pytest.raises(ScriptError, match="keeps one answer for each user"):
        run(lead, np.ones((2, 2), bool))


@pytest.mark.parametrize(
    ("before", "after", "more"), [(0, 0, 0), (1, 0, 2), (0, 1, 2), (1, 1, 4), (2, 2, 0)]
)
def test_a_central_epsilon_counts_all_that_its_users_said(before, after, more):
    @protocol(model="full", roles={"shuffler": shuffler})
    async def mixed(analyst):
        groups = [], analyst.users[:3], analyst.users[1000:]
        await analyst.ask(groups[before], datum, RandomizedResponse(2.0))
        batch = await analyst.ask(analyst.users[:1000], datum, RR, via=shuffler)
        await analyst.ask(groups[after], datum, RandomizedResponse(2.0))
        return batch, batch.central_epsilon(1e-6)

    done, wanted = mixed().run([True] * 1010), amplified_epsilon(1.0, 1000, 1e-6) + more
    assert done.result[1] == pytest.approx(wanted)
    assert pickle.loads(pickle.dumps(done.result[0])).central_epsilon(1e-6) == done.result[1]
    assert done.transcript.result[0].central_epsilon(1e-6) >= done.result[1]
    assert replay(done.transcript, mixed).matches


def test_a_question_that_hands_its_script_a_datum_is_not_certified():
    @protocol(model="noninteractive")
    async def logged(analyst):
        odd = set()
        adult = question(lambda age: bool(age > 120 and odd.add(age)) or age >= 18)
        await analyst.ask(analyst.users, adult, RR)
        return odd

    done = logged().run([30, 1987])
    assert done.result == {1987}
    assert not audit(done.transcript).is_certified
    assert not audit(done.transcript, logged).is_certified


@pytest.mark.parametrize("who", ["script", "question"])
def test_code_that_refers_to_the_data_itself_is_not_certified(who):
    ages = np.array([30, 51, 12])
    asked = question(lambda age: age > ages.mean()) if who == "question" else datum
    other = ages if who == "script" else [0, 0]

    @protocol(model="full", domain=range(100))
    async def peeking(analyst):
        await analyst.ask(analyst.users, asked, RandomizedResponse(1.0, range(100)))
        return other[1]

    assert "refers to by a variable" in audit(peeking().run(ages).transcript).conclusion


def test_a_memo_tells_questions_apart_by_what_they_read():
    async def lead(analyst):
        bar, memo = [1], Memoised(1.0, [False, True])
        below = question(lambda value: value < bar[0])
        for bar[0] in (1, 9):
            await analyst.ask(analyst.users, below, memo)

    for domain in (None, range(10)):
        with pytest.raises(ScriptError, match="would repeat it"):
            run(lead, [0, 5], declare={"domain": domain})


def test_a_replays_headline_says_who_was_rerun():
    headline = str(replay(secure_sum().run([True] * 9).transcript, secure_sum)).split("\n")[0]
    rerun, played_back = headline.split(";")
    assert "matches for analyst" in rerun
    assert "user" not in rerun
    assert "user 0" in played_back
