import typing

import attrs
import numpy as np
import pytest
import trio
from deniable.actors import Network, datum, functionality, protocol, replay
from deniable.mechanisms import Answers, RandomizedResponse
from deniable.transcripts import Answered, Sent
from laws import assert_law
from scripts import ENGINES, NEARLY_TRUE, example, run, told

RR = RandomizedResponse(1.0)


@attrs.define
class Note:
    words: list[str]
    numbers: np.ndarray


def test_a_tiny_run_has_this_transcript():
    async def echo(user):
        await user.send(user.next, await user.receive(int) + 1)

    async def lead(analyst):
        await analyst.ask(2, datum, NEARLY_TRUE)
        await analyst.send(0, 10)
        return await analyst.receive_from(int)

    async def last(user):
        await user.send(user.analyst, await user.receive(int))

    done = run(lead, [False, False, True], scripts={0: echo, 1: last})
    assert [(event.round, str(event)) for event in done.transcript.events()] == [
        (1, "analyst asks user 2: datum through RandomizedResponse(ε=40)"),
        (1, "user 2 answers: True"),
        (2, "analyst sends user 0: 10"),
        (3, "user 0 sends user 1: 11"),
        (4, "user 1 sends analyst: 11"),
    ]
    assert done.result == (1, 11)
    assert attrs.astuple(done.transcript.summary)[:4] == ("sequential", 4, 5, 9)


def test_messages_are_frozen_when_sent():
    async def server(actor):
        await actor.send(actor.leader, await actor.receive(Note))

    async def lead(analyst):
        note = Note(["a"], np.arange(3))
        await analyst.send("server", note)
        note.words.append("b")
        note.numbers[0] = 9
        return await analyst.receive(Note)

    back = run(lead, [0], declare={"roles": {"server": server}}).result
    assert (back.words, back.numbers.tolist()) == (["a"], [0, 1, 2])
    assert not back.numbers.flags.writeable


def test_receive_picks_by_type_and_sender_and_keeps_the_rest():
    async def talk(user):
        for message in (True, user.row, f"from {user.row}"):
            await user.send(user.analyst, message)

    async def lead(analyst):
        text = await analyst.receive(str, sender=1)
        return [text, await analyst.receive(float), *[await analyst.receive() for _ in range(4)]]

    assert repr(run(lead, [0, 0], declare={"user": talk}).result) == repr(
        ["from 1", 0.0, True, "from 0", True, 1]
    )


def test_a_channel_keeps_its_order_under_latency():
    async def count(user):
        for number in range(30):
            await user.send(user.analyst, number)

    async def lead(analyst):
        return [await analyst.receive(int) for _ in range(30)], trio.current_time()

    numbers, time = run(lead, [0], declare={"user": count}, network=Network(latency=2)).result
    assert numbers == list(range(30))
    assert 1 <= time < 3


def test_a_timeout_wins_a_tie_and_the_message_is_not_lost():
    async def punctual(user):
        await trio.sleep(0.1)
        await user.send(user.analyst, "now")

    async def lead(analyst):
        with trio.move_on_after(0.1) as scope:
            await analyst.receive()
        return scope.cancelled_caught, await analyst.receive(), trio.current_time()

    for _ in range(10):
        assert run(lead, [0], declare={"user": punctual}).result == (True, "now", 0.1)


@pytest.mark.parametrize("engine", ENGINES)
def test_under_dropouts_ask_returns_what_arrived_and_charges_all(engine):
    async def lead(analyst):
        return await analyst.ask(analyst.users, datum, NEARLY_TRUE), trio.current_time()

    data, network = np.arange(3000) % 3 == 0, Network(latency=1, dropout=0.25)
    done = run(lead, data, seed=1, network=network, engine=engine)
    answers, time = done.result
    assert_law(np.isin(np.arange(3000), answers.users), {True: 0.75, False: 0.25})
    assert (answers.values == data[answers.users]).all()
    assert time == network.longest_round_trip
    arrivals = list(done.transcript.events())[1].arrivals
    assert 1 <= arrivals.min() < 1.2 < 2.8 < arrivals.max() < 3
    assert run(lead, [True], network=Network(dropout=0.999999), engine=engine).epsilon == 40


def test_a_timeout_keeps_the_answers_that_came_before_it():
    async def lead(analyst):
        return await analyst.ask(analyst.users, datum, RR, timeout=2), trio.current_time()

    answers, time = run(lead, [True] * 3000, seed=1, network=Network(latency=1)).result
    assert_law(np.isin(np.arange(3000), answers.users), {True: 0.5, False: 0.5})
    assert time == 2


def test_split_deals_at_random_and_evenly():
    async def lead(analyst):
        return analyst.users.split(3), analyst.users.split([5, 7])

    thirds, sized = run(lead, range(3001), seed=1, engine="batch").result
    assert sorted(row for group in thirds for row in group) == list(range(3001))
    assert [len(group) for group in thirds + sized] == [1000, 1000, 1001, 5, 7, 2989]
    assert_law(np.asarray(thirds[0]) // 1001, dict.fromkeys(range(3), 1 / 3))


@functionality
async def tally(actor):
    answers = await actor.receive(Answers)
    await actor.send(actor.leader, int(answers.values.sum()))


def test_what_a_functionality_gets_is_not_recorded():
    @protocol(model="noninteractive", roles={"tally": tally})
    async def lead(analyst):
        return await analyst.ask(analyst.users, datum, NEARLY_TRUE, via=tally)

    first, second = (lead().run(data, seed=1) for data in ([1, 0, 0], [0, 0, 1]))
    assert (first.result, first.epsilon) == (1, 40)
    assert first.transcript.digest == second.transcript.digest
    assert told(first.transcript)[1:] == ["3 private answers reach tally", "tally sends analyst: 1"]
    assert not any(isinstance(event, Answered) for event in first.transcript.seen_by("analyst"))
    assert replay(first.transcript, lead).played_back == {"as a functionality": ["tally"]}


def test_a_private_messages_size_does_not_follow_its_value():
    async def confide(user):
        value = user.input
        await user.send(user.analyst, (value, str(value), np.full(9, value), None), private=True)

    async def lead(analyst):
        await analyst.receive()

    declare = {"user": confide, "guarded": False}
    small, large = (run(lead, [x], declare=declare, seed=1).transcript for x in (0, 2**60))
    assert small.digest == large.digest
    assert [(e.size, e.value) for e in small.events() if isinstance(e, Sent)] == [(96, None)]


def test_a_user_sees_only_their_own_part():
    transcript = example("median").median(epsilon=1.0).run(range(70), seed=1).transcript
    asked, answered = transcript.seen_by(17)
    whole = transcript.by_round()[asked.round][1].value
    assert list(asked.to) == list(answered.value.users) == [17]
    assert answered.value.values == whole.values[list(whole.users).index(17)]
    assert len(list(transcript.seen_by("analyst"))) == 14

    ring = example("ring").ring_mean(epsilon=1.0).run([1, 2, 3]).transcript
    assert [str(event).split(":")[0] for event in ring.seen_by(1)] == [
        "user 0 sends user 1",
        "user 1 releases datum through nearby(epsilon=1.0)",
        "user 1 sends user 2",
    ]


def test_receive_takes_unions_as_annotations_mean_them():
    async def talk(user):
        for message in (True, [1], 3, None):
            await user.send(user.analyst, message)

    async def lead(analyst):
        kinds = (int | None, float | None, list[int] | None, typing.Any)
        return [await analyst.receive(kind) for kind in kinds]

    assert repr(run(lead, [0], declare={"user": talk}).result) == "[3, None, [1], True]"


def test_the_reply_to_a_cancelled_ask_is_not_taken_for_the_next():
    @functionality
    async def slow(actor):
        while True:
            answers = await actor.receive(Answers)
            await trio.sleep(1)
            await actor.send(actor.leader, len(answers))

    async def lead(analyst):
        with trio.move_on_after(0.5):
            await analyst.ask(analyst.users, datum, RR, via="slow")
        return await analyst.ask(0, datum, RR, via="slow")

    assert run(lead, [True] * 9, declare={"roles": {"slow": slow}}).result == 1
