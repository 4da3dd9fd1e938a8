import collections
import contextlib
import gc
import os
import signal
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import trio
from deniable.actors import (
    BudgetError,
    DeadlockError,
    ModelError,
    ScriptError,
    datum,
    each,
    protocol,
    question,
)
from deniable.mechanisms import (
    AnswerError,
    AtMost,
    Bounds,
    Budget,
    NoisyCount,
    ParameterError,
    RandomizedResponse,
    Repeated,
    mechanism,
)
from deniable.transcripts import Transcript
from scripts import ENGINES, NEARLY_TRUE, at_most, example, run, told

RR = RandomizedResponse(1.0)
BITS = [True, False] * 10
both_engines = pytest.mark.parametrize("engine", ENGINES)


@both_engines
def test_a_second_answer_breaks_the_sequential_model(engine):
    async def again(analyst):
        await analyst.ask(analyst.users[15:18], datum, RR)
        await analyst.ask(analyst.users[:5], datum, RR)
        await analyst.ask(analyst.users[17:], datum, RR)

    with pytest.raises(ModelError, match=r'user 17 .* round 1 .* round 3.*model="full"') as caught:
        run(again, BITS, "sequential", engine=engine)
    assert caught.value.transcript.rounds == 2
    assert run(again, BITS, "full", engine=engine).transcript.model == "full"


def test_a_scripted_user_cannot_speak_twice_either():
    async def chatty(user):
        user.release(datum, RR)
        await user.receive(int)
        user.release(datum, RR)

    async def lead(analyst):
        await analyst.send(analyst.users, 0)
        await analyst.receive()

    with pytest.raises(ModelError, match="user 0 spoke in round 1"):
        run(lead, BITS, "sequential", {"user": chatty})


@both_engines
def test_an_adaptive_question_breaks_the_noninteractive_model(engine):
    median = example("median").median(epsilon=1.0)
    with pytest.raises(ModelError, match=r"round 2.*ask_all") as caught:
        median.run(range(100), model="noninteractive", engine=engine)
    assert len(told(caught.value.transcript)) == 2

    async def together(analyst):
        return await analyst.ask_all([(analyst.users, datum, RR), (analyst.users[:3], datum, RR)])

    done = run(together, BITS, "noninteractive", engine=engine)
    assert (done.transcript.rounds, done.transcript.model, done.epsilon) == (1, "noninteractive", 2)


@both_engines
def test_overspending_is_refused_before_any_second_report(engine, tmp_path):
    @protocol(model="full")
    async def greedy(analyst, *, epsilon):
        await analyst.ask(analyst.users[3:], datum, RandomizedResponse(epsilon))
        await analyst.ask(analyst.users, datum, RandomizedResponse(epsilon))

    with pytest.raises(BudgetError, match="In round 2, user 3 has spent ε = 1"):
        greedy(epsilon=1).run(BITS, engine=engine, out=tmp_path / "t.dnt")
    so_far = Transcript.open(tmp_path / "t.dnt")
    assert (len(told(so_far)), so_far.cut, so_far.epsilon) == (2, True, None)


def test_a_refused_round_charges_nobody():
    async def lead(analyst):
        with pytest.raises(BudgetError):
            await analyst.ask_all([(0, datum, RR), (analyst.users, datum, RR)])
        await analyst.ask(analyst.users, datum, RR)

    assert run(lead, BITS, "sequential", budget=1).epsilon == 1


def test_a_refusal_does_not_depend_on_the_data():
    async def lead(analyst):
        await analyst.ask(analyst.users, at_most(threshold=1), RandomizedResponse(2.0))

    for data in ([1, 2], [1, "two"]):
        with pytest.raises(BudgetError):
            run(lead, data, budget=1)


@both_engines
def test_each_entry_of_a_vector_is_charged(engine):
    async def lead(analyst):
        return await analyst.ask(analyst.users, datum, RR)

    done = run(lead, np.ones((4, 3), bool), engine=engine)
    assert (done.epsilon, done.result.values.shape, len(done.result.estimate())) == (3, (4, 3), 3)
    with pytest.raises(BudgetError):
        run(lead, np.ones((4, 3), bool), engine=engine, budget=2.5)


def test_a_vectors_length_cannot_follow_the_data_one_user_at_a_time():
    @question
    def first(bits, *, count):
        return bits[:count]

    async def lead(analyst):
        for user in analyst.users:
            await analyst.ask(user, first(count=user + 1), RR)

    assert run(lead, [(True, True)] * 2).epsilon == 2
    with pytest.raises(AnswerError, match="one shape"):
        run(lead, [(True,), (True, False)])


@both_engines
def test_at_most_is_charged_once_and_remembers_across_rounds(engine):
    async def lead(analyst):
        latch = AtMost(1, NEARLY_TRUE, default=False)
        asks = [await analyst.ask(analyst.users, at_most(threshold=t), latch) for t in range(3)]
        return [answers.values.tolist() for answers in asks]

    done = run(lead, [2, 0, 1], engine=engine, budget=80)
    assert done.result == [[False, True, False], [False, False, True], [True, False, False]]
    assert done.epsilon == 80


def test_repeated_serves_its_questions_and_no_more():
    async def lead(analyst):
        hundred = Repeated(100, RandomizedResponse(0.024011))
        for _ in range(100):
            await analyst.ask(analyst.users, datum, hundred)
        with pytest.raises(BudgetError, match="100 answers"):
            await analyst.ask(7, datum, hundred)

    done = run(lead, BITS, budget=Budget(1, 1e-6), engine="batch")
    assert (done.epsilon, done.delta) == (pytest.approx(1, abs=1e-5), 1e-6)


def test_curators_and_parties_have_budgets():
    async def twice(analyst):
        for _ in range(2):
            await analyst.ask(analyst.curator, datum, NoisyCount(1.0))

    with pytest.raises(BudgetError, match="round 2, everyone in curator's table"):
        run(twice, BITS, "central", budget=1.5)
    hamming = example("hamming").hamming(epsilon=1.0)
    assert hamming.run((BITS, BITS)).epsilon == 1
    with pytest.raises(BudgetError, match="alice's table"):
        hamming.run((BITS, BITS), budget=0.5)


def test_each_stateful_instance_is_charged_numbered_and_marked_as_a_claim():
    @mechanism
    def one_answer(counts, coins, *, epsilon):
        yield next(counts) + coins.discrete_laplace(1 / epsilon)

    async def lead(analyst):
        for _ in range(2):
            gate = one_answer(epsilon=1.0)
            await analyst.ask(analyst.curator, datum, gate)
        if len(analyst.columns) == 0 and analyst.curator.size == 1:
            await analyst.ask(analyst.curator, datum, gate)

    done = run(lead, BITS, "central")
    assert done.epsilon == 2
    assert told(done.transcript)[2].endswith("one_answer(epsilon=1.0) #1")
    assert "author's word for the cost of one_answer" in done.transcript.caveats[0]
    with pytest.raises(BudgetError, match="has stopped"):
        run(lead, [True], "central")


def test_add_remove_keeps_the_size_out_of_reach():
    async def count(analyst):
        with pytest.raises(ModelError, match="size is private"):
            analyst.curator.size  # noqa: B018
        with pytest.raises(ModelError, match="give away its size"):
            await analyst.ask(analyst.curator, datum, RR)
        await analyst.ask(analyst.curator, at_most(threshold=-1), NoisyCount(1.0))

    declare = {"neighbours": "add-remove"}
    small, large = (run(count, [1] * n, "central", declare, seed=1).transcript for n in (3, 300))
    assert (small.users, small.digest) == (None, large.digest)


def test_a_question_about_the_table_gets_noise_for_its_sensitivity():
    @question(sensitivity=10)
    def sums(rows, *, counts):
        return np.full(20_000, rows @ counts)

    async def lead(analyst):
        return await analyst.ask(analyst.curator, sums, NoisyCount(1.0))

    done = run(lead, [1, 2], "central", counts=[10**12, 1], seed=1)
    # The variance of 20,000 draws has a relative error of 1.6%: this allows six times that.
    assert (done.result - (10**12 + 2)).var() == pytest.approx(NoisyCount(0.1).variance, rel=0.1)
    assert (done.epsilon, round(done.result.mean())) == (1, 10**12 + 2)


@both_engines
def test_a_deadlock_says_who_waits_for_what(engine):
    async def mute(user):
        await user.send(user.analyst, "hello")
        await user.receive(int)

    async def lead(analyst):
        await analyst.receive(float)

    with pytest.raises(DeadlockError) as caught:
        run(lead, BITS, declare={"user": mute}, engine=engine)
    report = str(caught.value)
    assert "analyst waits for a message of type float (unread: str)" in report
    assert "user 0 (like 19 more) waits for a message of type int" in report
    assert "test_guards.py:" in report


def test_a_silent_scripted_user_deadlocks_an_ask_without_a_timeout():
    async def silent(user):
        pass

    async def lead(analyst):
        await analyst.ask(analyst.users, datum, RR)

    with pytest.raises(DeadlockError, match=r"answer from user 4.*timeout="):
        run(lead, BITS, scripts={4: silent})


@both_engines
def test_an_error_on_a_device_ends_the_run_uncaught_and_unrecorded(engine):
    @question
    def fragile(value):
        return 1 / (value % 4 - 3) > 0

    async def nosy(analyst):
        try:
            await analyst.ask(analyst.users[::-1], fragile, RR)
        except BaseException as error:
            return type(error).__name__

    with pytest.raises(ZeroDivisionError) as caught:
        run(nosy, range(20), engine=engine)
    assert caught.value.__notes__ == ["On the device of user 3, in round 1."]
    assert told(caught.value.transcript) == []


def test_the_lowest_actors_error_wins():
    async def broken(user):
        if user.row >= 5:
            raise KeyError(user.row)

    async def lead(analyst):
        await analyst.receive()

    for _ in range(10):
        with pytest.raises(KeyError, match=r"^5\nIn the script of user 5, in round 1"):
            run(lead, BITS, declare={"user": broken})


@both_engines
@pytest.mark.parametrize("delay", [0.002, 0.01, 0.03])
@pytest.mark.parametrize("inside_trio", [False, True])
def test_ctrl_c_surfaces_bare_and_keeps_the_transcript(engine, delay, inside_trio, tmp_path):
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))

    async def endless(analyst):
        await analyst.ask(analyst.users, datum, RR)
        timer.start()
        for _ in range(10**6):
            await analyst.ask(analyst.users, datum, RR)

    def start():
        gc.collect()  # Python drops a Ctrl-C that lands in a finalizer of earlier tests' garbage
        with pytest.raises(KeyboardInterrupt) as caught:
            run(endless, BITS, engine=engine, out=tmp_path / "t.dnt")
        return caught.value

    async def in_trio():
        return start()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        error = trio.run(in_trio) if inside_trio else start()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert "analyst" in error.__notes__[0]
    assert "round" in error.__notes__[0]
    assert error.transcript.rounds >= 1
    assert Transcript.open(tmp_path / "t.dnt").rounds >= 1


async def from_two_tasks(analyst):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(analyst.ask, 0, datum, RR)


@pytest.mark.parametrize(
    ("slip", "error", "message"),
    [
        (from_two_tasks, ScriptError, "one task only"),
        (lambda a: a.ask(a.users, lambda x: x, RR), ScriptError, "@question"),
        (lambda a: a.ask(a.users, at_most, RR), ScriptError, "lacks threshold"),
        (lambda a: a.ask(a.users, datum(extra=1), RR), ScriptError, "no parameter extra"),
        (lambda a: a.ask(a.users, datum, RandomizedResponse), ScriptError, "not a mechanism"),
        (lambda a: a.ask([1, 2, 1], datum, RR), ScriptError, "user 1 twice"),
        (lambda a: a.ask([-1, 19], datum, RR), ScriptError, "no user -1"),
        (lambda a: a.ask(range(21), datum, RR), ScriptError, "no user 20"),
        (
            lambda a: a.ask(a.users, at_most(threshold=each([1])), RR),
            ScriptError,
            "1 values for 20",
        ),
        (lambda a: each({0: 1}), ScriptError, "in the order asked"),
        (lambda a: a.receive("text"), ScriptError, "takes a type"),
        (lambda a: a.ask(a.curator, datum, RR), ModelError, "no curator"),
        (lambda a: a.send("bob", 1), ScriptError, "names nobody"),
        (lambda a: a.send(0, object()), TypeError, "cannot hold"),
        (lambda a: a.send(0, pd.Series({2: 0.5})), TypeError, "to_dict"),
        (lambda a: a.private_coins, ScriptError, "guarded=False"),
        (lambda a: a.users[:3].split(6), ParameterError, "at least 6 users, but there are only 3"),
    ],
)
def test_slips_are_named(slip, error, message):
    async def lead(analyst):
        await slip(analyst)

    with pytest.raises(error, match=message):
        run(lead, BITS)


def test_only_unguarded_scripts_read_their_input_and_then_no_epsilon_is_claimed():
    async def tell(user):
        await user.send(user.analyst, user.input)

    async def lead(analyst):
        return await analyst.receive(int)

    with pytest.raises(ScriptError, match="guarded=False"):
        run(lead, [7], declare={"user": tell})
    done = run(lead, [7], declare={"user": tell, "guarded": False})
    assert (done.result, done.epsilon, done.delta) == (7, None, None)
    assert done.transcript.caveats[0].startswith("Unguarded")


def test_a_nested_protocol_keeps_what_its_sensitivity_rests_on():
    total = question(sensitivity=100)(lambda rows: int(rows.sum()))

    @protocol(model="central", domain=Bounds(0, 100))
    async def inner(analyst):
        return await analyst.ask(analyst.curator, total, NoisyCount(1e6))

    async def outer(analyst):
        return await inner()(analyst)

    assert run(outer, [1, 10**6], "central", {"domain": Bounds(0, 50)}).result == 51
    for declare in ({}, {"domain": Bounds(0, 101)}, {"neighbours": "add-remove"}):
        with pytest.raises(ModelError, match="inner relies on"):
            run(outer, [1, 10**6], "central", declare)


def test_each_persons_first_release_chooses_their_own_books():
    async def bob(me):
        for _ in range(200):
            me.release(datum, RandomizedResponse(0.01))
        await me.send(me.peer, None)

    async def alice(me):
        me.release(datum, Repeated(100, RandomizedResponse(0.024011)))
        await me.receive()

    for _ in range(8):
        done = run(alice, ([1], [1]), "two-party", {"peer": bob}, budget=Budget(1, 1e-6))
        assert (done.epsilon, done.delta) == (pytest.approx(1, abs=1e-5), 1e-6)


def test_a_question_cannot_write_to_its_scripts_variables():
    @question
    def careless(value, *, store):
        store[0] = value
        return True

    async def lead(analyst, store):
        await analyst.ask(0, careless(store=store), RR)
        return store[0]

    async def with_list(analyst):
        return await lead(analyst, [0])

    async def with_array(analyst):
        return await lead(analyst, np.zeros(1))

    async def with_counter(analyst):
        return await lead(analyst, collections.Counter({0: 0}))

    assert run(with_list, [41]).result == run(with_counter, [41]).result == 0
    with pytest.raises(ValueError, match="read-only"):
        run(with_array, [41])


@both_engines
def test_an_exit_on_a_device_cannot_be_caught_either(engine):
    async def nosy(analyst):
        with contextlib.suppress(SystemExit):
            await analyst.ask(analyst.users, question(lambda value: sys.exit("bad row")), RR)

    with pytest.raises(SystemExit):
        run(nosy, BITS, engine=engine)
