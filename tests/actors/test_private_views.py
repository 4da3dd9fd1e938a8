import os
import stat

import pytest
from deniable.actors import Network, PrivateView, datum, functionality, protocol, replay
from deniable.mechanisms import Coins, NoisyCount, ParameterError
from deniable.protocols.local import share
from deniable.protocols.two_party import product_sample
from deniable.transcripts import Transcript, TranscriptError

ALICE, BOB = 0x1122334455667788, 0x7766554433221100


@functionality
async def adder(trusted):
    total = sum([await trusted.receive(int, sender=name) for name in ("alice", "bob")])
    for name in ("alice", "bob"):
        await trusted.send(name, total % 1000, private=True)


async def masked_sum(party, *, shift: int = 0):
    await party.send("adder", int(party.input[0]) + party.private_coins.below(2**32) + shift)
    await party.send(party.peer, f"unread, from {party.address}", private=True)
    return await party.receive(int)


adding = protocol(model="two-party", peer=masked_sum, roles={"adder": adder}, guarded=False)(
    masked_sum
)


def run_adding(**options):
    return adding().run(([ALICE], [BOB]), **options)


def test_a_view_holds_the_input_the_coins_all_that_came_and_the_output():
    run = run_adding(views=["bob"])
    (view,) = run.views.values()
    assert (view.party, view.input.tolist(), view.output) == ("bob", [BOB], run.result)
    assert view.received == ["unread, from alice", run.result]
    assert view.sent == [BOB + Coins.from_key(view.key).below(2**32), "unread, from bob"]


def test_views_are_kept_only_on_request_and_leave_the_transcript_alone():
    plain, watched = run_adding(seed=1), run_adding(seed=1, views=["alice", "bob"])
    assert plain.views == {}
    assert plain.transcript.digest == watched.transcript.digest


def test_no_file_holds_the_secrets_of_another(tmp_path):
    paths = {name: tmp_path / f"{name}.dnt" for name in ("alice", "bob")}
    views = run_adding(views=paths, out=tmp_path / "public.dnt").views
    for name, value in (("alice", ALICE), ("bob", BOB)):
        view = views[name]
        for secret in (view.key, value.to_bytes(8, "little"), view.sent[0].to_bytes(8, "big")):
            assert [file.stem for file in tmp_path.iterdir() if secret in file.read_bytes()] == [
                name
            ]


def test_a_saved_view_is_marked_checked_and_for_its_owner_only(tmp_path):
    path = tmp_path / "alice.dnt"
    kept, opened = run_adding(views={"alice": path}).views["alice"], PrivateView.open(path)
    assert (opened.key, opened.received, opened.sent) == (kept.key, kept.received, kept.sent)
    assert Transcript.open(path).caveats[0].startswith("Private view")
    assert os.name != "posix" or stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_bytes(path.read_bytes().replace(kept.key, bytes(16)))
    with pytest.raises(TranscriptError, match="changed or damaged"):
        PrivateView.open(path)


@pytest.mark.parametrize("network", [None, Network(latency=0.1)])
@pytest.mark.parametrize("backend", ["ideal", "real"])
def test_each_party_replays_from_its_view(backend, network):
    sampler = product_sample(samples=2, trial="thin", backend=backend)
    run = sampler.run(([3, 0, 1], [1.5, 0, 2]), views=["alice", "bob"], network=network)
    for view in run.views.values():
        replayed = replay(view.transcript, product_sample)
        assert (replayed.matches, replayed.result) == (True, run.result)
        assert replayed.records > len(view.sent) + len(view.received)


@pytest.mark.parametrize("party", ["alice", "bob"])
def test_a_changed_private_message_is_found(party):
    view = run_adding(views=[party]).views[party]
    found = replay(view.transcript, adding(shift=1)).difference
    assert found.recorded.endswith(f"{party} sends adder: {view.sent[0]}")
    assert found.replayed.endswith(f"{party} sends adder: {view.sent[0] + 1}")


@pytest.mark.parametrize("party", ["alice", "bob"])
def test_a_cut_view_does_not_match(party, tmp_path):
    path = tmp_path / "view.dnt"
    run_adding(views={party: path})
    path.write_bytes(path.read_bytes()[:-5])
    replayed = replay(Transcript.open(path), adding)
    assert (replayed.matches, replayed.difference) == (False, None)


def event_kinds(run):
    views = run.views.items()
    return {name: {type(e).__name__ for e in view.transcript.events()} for name, view in views}


def test_a_guarded_view_holds_its_own_releases_and_not_the_others():
    async def own_count(bob):
        await bob.send(bob.peer, bob.release(datum, NoisyCount(0.5)))

    @protocol(model="two-party", peer=own_count, budget=1.0)
    async def told(alice):
        return await alice.receive(int)

    run = told().run(([True], [True, False]), views=["alice", "bob"])
    assert event_kinds(run) == {"alice": {"Sent"}, "bob": {"Released", "Sent"}}
    assert all(replay(view.transcript, told).matches for view in run.views.values())


def test_a_question_is_in_both_views():
    @protocol(model="two-party", budget=1.0)
    async def asked(alice):
        return await alice.ask(alice.peer, datum, NoisyCount(0.5))

    run = asked().run(([True], [True, False]), views=["alice", "bob"])
    assert event_kinds(run) == {name: {"Asked", "Answered"} for name in ("alice", "bob")}
    assert replay(run.views["alice"].transcript, asked).matches


def test_views_that_cannot_be_kept_are_refused_before_the_run(tmp_path):
    path = tmp_path / "one.dnt"
    for options, words in [
        ({"views": ["adder"]}, "no view of 'adder'"),
        ({"views": {"alice": path, "bob": path}}, "a file of its own"),
        ({"views": {"alice": path}, "out": path}, "a file of its own"),
        ({"views": {"alice": tmp_path / "no" / "a.dnt"}}, "a folder that exists"),
    ]:
        with pytest.raises(ParameterError, match=words):
            run_adding(**options)
    with pytest.raises(ParameterError, match="two-party"):
        share().run([True], views=["alice"])
    assert not path.exists()
    run_adding(out=path)
    with pytest.raises(ParameterError, match="no party's view"):
        PrivateView.open(path)
