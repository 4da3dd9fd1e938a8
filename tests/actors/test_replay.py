import runpy

import attrs
import pandas as pd
import pytest
import trio
from deniable.actors import BudgetError, Network, datum, functionality, protocol, replay
from deniable.mechanisms import RandomizedResponse
from deniable.transcripts import Transcript
from scripts import EXAMPLES, example


@pytest.fixture(scope="module")
def median_run():
    return example("median").median(epsilon=2.0).run(range(18, 118), seed=1)


def edited(tmp_path, name, old, new):
    source = (EXAMPLES / f"{name}.py").read_text("utf-8")
    assert old in source
    (tmp_path / "edited.py").write_text(source.replace(old, new), "utf-8")
    return runpy.run_path(str(tmp_path / "edited.py"))


def test_replay_gives_the_result_from_the_file_alone(median_run, tmp_path):
    median_run.transcript.save(tmp_path / "m.dnt")
    again = replay(Transcript.open(tmp_path / "m.dnt"), example("median").median)
    assert (again.matches, again.result, again.records) == (True, median_run.result, 14)


@pytest.mark.parametrize(
    ("old", "new", "index", "kind", "recorded", "replayed", "line"),
    [
        ("high) // 2", "high + 1) // 2", 0, "differs", "threshold=63", "threshold=64", 18),
        ("Response(epsilon)", "Response(epsilon / 2)", 0, "differs", "ε=2", "ε=1", 18),
        ("Response(epsilon)", "Response(epsilon * 2)", 0, "missing", "ε=2", "BudgetError", 18),
        (".bit_length()):", ".bit_length())[:3]:", 6, "missing", "round 4", "run ends", 13),
        ("return low", "return -low", 14, "differs", "ends with", "ends with -", 13),
        ("    return low", "    await analyst.send(0, 5)", 14, "extra", "nothing", "user 0: 5", 23),
    ],
)
def test_a_changed_script_is_caught_at_its_first_record(
    median_run, tmp_path, old, new, index, kind, recorded, replayed, line
):
    again = replay(median_run.transcript, edited(tmp_path, "median", old, new)["median"])
    found = again.difference
    assert (again.matches, found.index, found.kind) == (False, index, kind)
    assert recorded in found.recorded
    assert replayed in found.replayed
    assert found.line.endswith(f"edited.py:{line}")
    assert f"recorded: {found.recorded}\n  replayed: {found.replayed}" in str(again)


def test_users_scripts_are_rerun_and_replaced_ones_played_back(tmp_path):
    ring = example("ring")
    options = {"scripts": {3: ring.poison}, "network": Network(latency=0.1)}
    transcript = ring.ring_mean(epsilon=2.0).run([1, 4, 5] * 3, **options).transcript
    again = replay(transcript, ring.ring_mean)
    assert again.matches
    assert "Played back, as their scripts were replaced: user 3." in str(again)
    wobbly = edited(tmp_path, "ring", ".value)", ".value * (1 + 1e-13))")["ring_mean"]
    assert replay(transcript, wobbly).matches
    changed = edited(tmp_path, "ring", ".value)", ".value + 1e-6)")["ring_mean"]
    assert "user 0 sends user 1" in replay(transcript, changed).difference.replayed
    silent = edited(tmp_path, "ring", "await user.send(user.next, total", "print(total")[
        "ring_mean"
    ]
    assert replay(transcript, silent).difference.kind == "missing"


@attrs.frozen
class Draw:
    number: int


@functionality
async def lottery(actor):
    await trio.sleep(actor.coins.below(5) + 0.3)
    await actor.send(actor.leader, Draw(actor.coins.below(10**9)))


async def blurt(user):
    await user.send(user.analyst, user.input)


@protocol(model="full", roles={"lottery": lottery}, user=blurt, guarded=False)
async def raffle(analyst):
    return (await analyst.receive(Draw)).number + await analyst.receive(int), trio.current_time()


def test_actors_that_cannot_be_rerun_are_played_back():
    done = raffle().run([5, 6], network=Network(latency=0.1))
    again = replay(done.transcript, raffle)
    assert (again.matches, again.result) == (True, done.result)
    assert again.played_back == {"as a functionality": ["lottery"], "as unguarded": [0, 1]}


def test_a_script_with_coins_of_its_own_does_not_replay():
    draws = iter(range(9))

    @protocol(model="full")
    async def fickle(analyst):
        await analyst.ask(next(draws), datum, RandomizedResponse(1.0))

    assert "asks user 1" in replay(fickle().run([0, 1]).transcript, fickle).difference.replayed


def test_a_cut_transcript_replays_as_far_as_it_goes(median_run, tmp_path):
    median_run.transcript.save(path := tmp_path / "m.dnt")
    whole = path.read_bytes()
    for length in range(len(whole) // 3, len(whole), 53):
        path.write_bytes(whole[:length])
        cut = Transcript.open(path)
        again = replay(cut, example("median").median)
        assert (again.matches, again.difference) == (False, None)
        assert again.records == len(list(cut.events()))


@pytest.mark.parametrize("names", [[8, 0, 16], {8, 0, 16}, {8: 1, 0: 1}.keys(), pd.Index([8, 0])])
def test_scripts_get_their_own_copy_of_the_parameters(names):
    @protocol(model="full")
    async def spoil(analyst, *, names):
        order = [int(name) for name in names]
        getattr(names, "clear", list)()
        return order

    first, second = (spoil(names=names).run([0]) for _ in range(2))
    assert first.result == second.result != []
    assert replay(first.transcript, spoil).matches


def test_refusals_of_vectors_and_functions_as_defaults_replay():
    @protocol(model="full", budget=1.0)
    async def thorough(analyst, *, score=lambda count: count + 1):
        for count in range(9):
            try:
                await analyst.ask(analyst.users, datum, RandomizedResponse(0.1))
            except BudgetError:
                return score(count)

    done = thorough().run([(True, False, True)])
    assert (done.result, replay(done.transcript, thorough).matches) == (4, True)
