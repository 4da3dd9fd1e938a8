"""Any file gives a result or a clear error, in the reader and in all that stands behind it."""

import copy
import math
import os
from functools import cache

import numpy as np
import pytest
from deniable.actors import Network, Request, replay
from deniable.audits import audit
from deniable.lab.catalogue import find
from deniable.mechanisms import ParameterError
from deniable.transcripts import Transcript, TranscriptError, plain
from deniable.transcripts.viewer import View, mermaid, page
from forging import frames, rekey, sealed
from golden import RUNS
from hypothesis import given, settings
from hypothesis import strategies as st
from scripts import example

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 150))


async def honest(user):
    await user.answer(await user.receive(Request))


@cache
def specimens():
    rough = {"network": Network(0.1, 0.2)}
    runs = [*RUNS.values(), (example("ring").ring_mean(epsilon=1.0), [1, 5], {})]
    runs.append((find("share")(), [True] * 3, {"scripts": {1: honest}, **rough}))
    for name, parameters in (
        ("frequency", {"oracle": "oue", "categories": range(9)}),
        ("frequency", {"oracle": "olh", "categories": range(9)}),
        ("hidden-layers", {"k": 1, "depth": 2}),
        ("shuffled-share", {}),
        ("mean", {}),
    ):
        bound = find(name)(**parameters)
        runs.append((bound, bound.instance(12, seed=1), {}))
    made = [
        (bound.protocol, bound.run(data, seed=7, **options).transcript)
        for bound, data, options in runs
    ]
    return [(protocol, each._store.read(0, each.size)) for protocol, each in made]


def places(value):
    """Every (container, key) in a tree."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [place for key in keys for place in [(value, key), *places(value[key])]]


ODDITIES = [
    *(
        None,
        True,
        -1,
        0,
        1,
        3,
        255,
        70_000,
        2**31,
        2**63,
        -(2**63),
        0.5,
        -1.0,
        1e308,
        math.nan,
        math.inf,
    ),
    *(
        "",
        "analyst",
        "curator",
        "<b>\x1b[2J",
        b"",
        b"\xff" * 3,
        [],
        {},
        [0, 2**62, 1],
        ["list"],
        ["dict", 1],
    ),
    ["range", 0, 2**62, 1],
    ["rows", ["range", 0, 2**62, 1]],
    ["array", "f8", [2], "f8", np.array([np.nan, 1e308]).tobytes()],
    ["array", "i8", [], "i1", b"\x80"],
    ["array", "b1", [2**31, 0], "b1", b""],
    ["cells", [1], False, ["list"]],
    ["object", "X", {"value": 1}],
    ["code", "print"],
    ["int", b"\x7f" * 3000],
    ["library", "Categories", {"values": ["range", 0, 2**24, 1]}],
    ["library", "Answers", {"mechanism": None, "reports": 1, "users": "x"}],
    ["library", "Estimate", {"value": "x", "low": None, "high": []}],
    ["library", "Each", {"values": 1}],
]


@st.composite
def forgeries(draw):
    random = draw(st.randoms(use_true_random=True))
    protocol, raw = random.choice(specimens())
    contents = [[kind, payload] for _, kind, payload in frames(raw)]
    for _ in range(random.choice([1, 1, 2, 3])):
        frame = random.choice([contents[0], *contents[:6], random.choice(contents), contents[-1]])
        spots = places(frame[1])
        if not spots:
            continue
        (holder, key), (other, at) = random.choice(spots), random.choice(spots)
        move = random.random()
        if move < 0.1:
            del holder[key]
        elif move < 0.3 and isinstance(holder[key], bytes):
            holder[key] = random.randbytes(len(holder[key]))
        else:
            holder[key] = copy.deepcopy(other[at] if move < 0.4 else random.choice(ODDITIES))
    return protocol, sealed(raw[:8], rekey(contents))


def uses(transcript, protocol, folder):
    def audited():
        found = audit(transcript, protocol)
        return str(found), found.people(found.worst_users), page(View(transcript, audit=found))

    yield lambda: [
        (str(event), plain(getattr(event, "value", None))) for event in transcript.events()
    ]
    yield lambda: (
        transcript.summary,
        transcript.caveats,
        plain(transcript.result),
        transcript.users,
    )
    yield lambda: [str(event) for event in transcript.seen_by(0)]
    yield lambda: str(replay(transcript, protocol))
    yield lambda: str(audit(transcript))
    yield audited
    yield lambda: transcript.export(folder / "table.jsonl")
    yield lambda: (page(transcript), mermaid(transcript))


def use_in_every_way(raw, protocol, folder):
    (folder / "t.dnt").write_bytes(raw)
    try:
        transcript = Transcript.open(folder / "t.dnt")
    except TranscriptError:
        return
    for use in uses(transcript, protocol, folder):
        try:
            use()
        except (TranscriptError, ParameterError) as error:
            assert str(error)  # noqa: PT017


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@settings(max_examples=EXAMPLES)
@given(forgeries())
def test_files_with_a_valid_chain_and_wrong_contents(folder, forgery):
    protocol, raw = forgery
    use_in_every_way(raw, protocol, folder)


@given(st.sampled_from([b"H", b"R", b"E"]), st.binary(max_size=40), st.booleans())
def test_frames_of_arbitrary_bytes(folder, kind, payload, is_sealed):
    protocol, raw = specimens()[0]
    header = [] if kind == b"H" else [next(frames(raw))[1:]]
    forged = sealed(raw[:8], [*header, (kind, payload)]) if is_sealed else raw[:8] + payload
    use_in_every_way(forged, protocol, folder)
