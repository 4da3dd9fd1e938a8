"""The interface on both back ends, against Python's own integers."""

import itertools
import random
import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from deniable.actors import ScriptError
from deniable.mechanisms import Coins, ParameterError
from deniable.protocols.two_party import l1_sample
from deniable.protocols.two_party.secure import (
    Distribution,
    Secure,
    _lattice,
    _real,
    _retrieval,
    alias_table,
    index_bits,
    secure_protocol,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from laws import assert_law

both_back_ends = pytest.mark.parametrize("backend", ["ideal", "real"])


def compute(work, backend="ideal", data=([0], [0]), seed=1, **options):
    """A run whose result lists the value of each secret that `work` returns."""

    @secure_protocol()
    async def script(party, *, backend="ideal"):
        secure = Secure(party, backend)
        return [await secure.reveal(secret) for secret in work(secure)]

    return script(backend=backend).run(data, seed=seed, **options)


def operands(width, draw):
    edges = [0, 1, 2 ** (width - 1), 2**width - 1]
    return edges + [draw.getrandbits(width) for _ in range(3)]


@both_back_ends
@pytest.mark.parametrize("widths", [(1, 1), (3, 8), (32, 32), (64, 1), (63, 64), (65, 130)])
def test_operations_are_exact_at_every_width(backend, widths):
    draw = random.Random(sum(widths))
    pairs = list(itertools.product(*(operands(width, draw) for width in widths)))
    xs, ys = zip(*pairs, strict=True)
    low, high = widths[1] // 3, widths[1] - widths[1] // 4

    def work(secure):
        # Masking makes both shares of each operand random, as they are in mid-protocol.
        x, y = (
            secure.input(owner, values, width, len(pairs)) ^ (mask := secure.random(width)) ^ mask
            for owner, values, width in zip(("alice", "bob"), (xs, ys), widths, strict=True)
        )
        chosen, both, either = secure.select(x < y, x, y), (x <= y) & (x >= y), (x < y) | (x > y)
        rewired = x << 5, y.bits(low, high), x.concat(y)
        return x + y, x * y, x ^ y, x < y, x == y, chosen, both, either, *rewired, 3 * x + 1

    def in_the_clear(x, y):
        rewired = x << 5, y % 2**high >> low, x + (y << widths[0])
        return x + y, x * y, x ^ y, x < y, x == y, min(x, y), x == y, x != y, *rewired, 3 * x + 1

    found = compute(work, backend).result
    assert list(zip(*found, strict=True)) == [in_the_clear(x, y) for x, y in pairs]


@both_back_ends
def test_lanes_are_picked_repeated_joined_and_summed(backend):
    def work(secure):
        x = secure.input("bob", [5, 6, 7], 3, lanes=3)
        picks = x[1], x[1:], x[::-1], x[[2, 2, 0]], x[np.array([True, False, True])]
        return *picks, x.repeat(2), secure.join(x, secure.const(2**70)), x.sum(), x**3, x + x[0]

    assert compute(work, backend).result == [
        *([6], [6, 7], [7, 6, 5], [7, 7, 5], [5, 7]),
        *([5, 6, 7] * 2, [5, 6, 7, 2**70], [18], [125, 216, 343], [10, 11, 12]),
    ]


@both_back_ends
def test_coins_and_draws_have_their_laws(backend):
    def work(secure):
        zero, three, seven = (secure.const(value) for value in (0, 3, 7))
        coins = secure.coin(three, seven, 2000), secure.coin(zero, zero, 50)
        weights = Distribution.of(secure, "bob", [3, 0, 1, 4, 0])
        return secure.random(2, 2000), *coins, secure.coin(seven, seven, 50), weights.draw(2000)

    uniform, biased, never, always, drawn = compute(work, backend).result
    assert_law(uniform, dict.fromkeys(range(4), 1 / 4))
    assert_law(biased, {0: 4 / 7, 1: 3 / 7})
    assert (set(never), set(always)) == ({0}, {1})
    assert_law(drawn, {0: 3 / 8, 2: 1 / 8, 3: 4 / 8})


def test_alias_table_matches_its_test_vector():
    records = alias_table(np.array([3, 0, 1, 4]), 2, 4).tolist()
    assert [(record % 16, record >> 4) for record in records] == [(0, 0), (0, 3), (8, 3), (8, 0)]


def alias_by_stacks(weights, bits, kappa):
    weights = weights if any(weights) else [1]
    full, sums = 2**kappa, [0, *itertools.accumulate(weights + [0] * (2**bits - len(weights)))]
    masses = [(b << bits + kappa) // sums[-1] - (a << bits + kappa) // sums[-1] for a, b in
              itertools.pairwise(sums)]  # fmt: skip
    records = [slot << kappa for slot in range(2**bits)]
    small = [slot for slot, mass in enumerate(masses) if mass < full]
    large = [slot for slot, mass in enumerate(masses) if mass > full]
    while small:
        short, tall = small.pop(), large.pop()
        records[short] = masses[short] + (tall << kappa)
        masses[tall] -= full - masses[short]
        if masses[tall] != full:
            (small if masses[tall] < full else large).append(tall)
    return records


@settings(max_examples=300)
@given(
    st.sampled_from([2, 16, 36, 56, 64, 100]).flatmap(
        lambda bits: st.lists(st.integers(0, 2**bits - 1), min_size=1, max_size=20)
    ),
    st.sampled_from([1, 4, 40, 58, 59, 60, 61, 62, 63, 100]),
)
def test_alias_table_is_the_sequential_one_and_is_within_its_bound(weights, kappa):
    bits = index_bits(len(weights))
    array = np.array(weights, np.uint64 if max(weights) < 2**64 else object)
    records = alias_table(array, bits, kappa).tolist()
    assert records == alias_by_stacks(weights, bits, kappa)

    masses = [0] * 2**bits
    for slot, record in enumerate(records):
        masses[slot] += record % 2**kappa
        masses[record >> kappa] += 2**kappa - record % 2**kappa
    if any(weights):
        law = [Fraction(weight, sum(weights)) for weight in weights]
        pairs = list(itertools.zip_longest(masses, law, fillvalue=0))
        assert sum(abs(Fraction(m, 2 ** (bits + kappa)) - p) for m, p in pairs) <= 2.0**-kappa
        assert not any(mass for mass, chance in pairs if not chance)


def test_pads_match_their_test_vector():
    keys = [[np.full(16, 2 * level + bit, np.uint8) for bit in (0, 1)] for level in (0, 1)]
    pads = _retrieval.all_pads(keys)
    assert [pad[:4].tobytes().hex() for pad in pads] == [
        *("4948e223", "be431422", "f5ed38da", "3e0d5265")
    ]
    assert _retrieval.own_pad([keys[0][1], keys[1][0]]) == pads[1].tobytes()


def look_up(length, width, lanes, backend, owner="bob", **options):
    draw = random.Random(length)
    records = [draw.getrandbits(width) for _ in range(length)]

    def work(secure):
        table = secure.table(owner, records, width, length)
        index = secure.random(table.index_bits, lanes)
        return index, secure.retrieve(table, index)

    run = compute(work, backend, **options)
    indices, found = run.result
    assert found == [records[index] if index < length else 0 for index in indices]
    return run


@both_back_ends
@pytest.mark.parametrize(("length", "width"), [(1, 1), (5, 17), (16, 128)])
def test_small_tables_give_their_records_and_zeros_past_the_end(backend, length, width):
    look_up(length, width, 40, backend, owner="alice")


@pytest.mark.parametrize(
    ("length", "width", "lanes", "stride", "queries", "answers"),
    [
        (2**13, 60, 3, 1, 1, 1),
        (2**13, 17, 2, 1, 2, 1),
        (2**10, 40, 45, 32, 1, 1),
        (2**9, 40, 150, 128, 2, 2),
    ],
)
def test_lattice_retrieval_gives_the_record(
    monkeypatch, length, width, lanes, stride, queries, answers
):
    layout = _lattice.Layout(length, -(-width // 16), stride, queries)
    assert len(layout.runs) == answers
    groups = [range(lanes)[start : start + stride] for start in range(0, lanes, stride)]
    monkeypatch.setattr(_retrieval, "_plan", lambda *_: (layout, groups))
    look_up(length, width, lanes, "real")


def test_retrieval_takes_the_cheaper_path():
    small, large = (look_up(length, 64, 1, "real") for length in (2**8, 2**16))
    assert small.transcript.summary.bytes < 12_000
    assert 100_000 < large.transcript.summary.bytes < 2**16 * 8 / 4


def test_no_two_queries_share_randomness_and_a_seed_repeats_them():
    layout, index = _lattice.Layout(2**13, 1, 1, 2), np.array([5])
    client = _lattice.Client(Coins(1))
    queries = [*client.query(layout, index), *client.query(layout, index)]
    ciphertexts = [_lattice._loaded(_lattice._seal().Ciphertext(), query) for query in queries]
    masks = {tuple(each[_lattice.SLOTS + i] for i in range(4)) for each in ciphertexts}
    assert len(masks) == 4
    assert _lattice.Client(Coins(1)).query(layout, index) == queries[:2]


def test_an_answer_with_too_much_noise_is_refused():
    layout, noise = _lattice.Layout(2**12, 1, 1, 1), Coins(2).bytes(_lattice.ANSWER_BYTES)
    with pytest.raises(ArithmeticError, match="too much noise"):
        _lattice.Client(Coins(1)).decode(layout, np.array([0]), [noise])


def test_every_long_message_of_the_real_back_end_is_masked():
    # All inputs and indices are 0, so a message that lacked its mask would be far from uniform.
    def work(secure):
        x, y = secure.inputs([0] * 512, 8, lanes=512)
        tables = [secure.table(owner, [0] * 4, 16, 4) for owner in ("alice", "bob")]
        found = [secure.retrieve(table, x.bits(0, 2)) for table in tables]
        return [secure.join(x + y, x * y, x == y, secure.select(x.bits(0, 1), x, y), *found)[0]]

    views = compute(work, "real", views=["alice", "bob"]).views.values()
    messages = [message for view in views for message in view.received if len(message) >= 128]
    assert len(messages) == 76
    for message in messages:
        bits = np.unpackbits(np.frombuffer(message, np.uint8))
        assert abs(bits.mean() - 1 / 2) < 3.7 / np.sqrt(len(bits))  # Hoeffding: 3e-12 each
        if len(message) >= 2048:  # a pad or key that is used twice would repeat some words
            words = np.frombuffer(message[: len(message) // 8 * 8], np.uint64)
            assert len(np.unique(words)) == len(words)


def test_a_share_of_a_result_says_nothing_about_it():
    results = []

    def work(secure):
        x, y = secure.inputs([0] * 512, 8, lanes=512)
        record = secure.retrieve(secure.table("bob", [0] * 4, 16, 4), x.bits(0, 2))
        results.extend([record, x * y, x < y, x == y, secure.select(x.bits(0, 1), x, y)])
        return [x]

    compute(work, "real")
    assert len(results) == 10
    for secret in results:
        share = secret.secure._back_end._shares[secret.number]
        assert abs(share.mean() - 1 / 2) < 3.7 / np.sqrt(share.size)  # Hoeffding: 3e-12 each


@both_back_ends
def test_parties_that_ask_for_different_operations_are_stopped(backend):
    with pytest.raises(ScriptError, match="asked for different secure operations"):
        compute(lambda secure: [secure.random(4 if secure.party.is_first else 5)], backend)


@both_back_ends
def test_a_sampler_nests_in_a_protocol_without_touching_its_secrets(backend):
    @secure_protocol(domain=l1_sample().domain)
    async def weight_of_a_sample(party):
        secure = Secure(party, backend)
        table = secure.table("bob", party.input, 8)
        await secure.reveal(secure.const(0))  # the back end now holds the table
        (index,) = await l1_sample(backend=backend)(party)
        return await secure.reveal(secure.retrieve(table, secure.const(index)))

    assert weight_of_a_sample().run(([0, 0, 5], [0, 0, 77])).result == [77]


def freed(secure):
    x = secure.random(3)
    secure.keep_only()
    return x + 1


@pytest.mark.parametrize(
    ("slip", "error", "words"),
    [
        (lambda s: s.input("alice", 8, 3), ParameterError, "too large for its width of 3"),
        (lambda s: s.input("alice", -1, 3), ParameterError, "integer of 0 or more"),
        (lambda s: s.input("alice", np.array([0.5]), 3), ParameterError, "integer of 0 or more"),
        (lambda s: s.input("alice", [1, 2], 3), ScriptError, "2 values .* where 1"),
        (lambda s: s.input("carol", 1, 3), ScriptError, "'alice' or 'bob'"),
        (lambda s: s.random(0), ParameterError, "width must be"),
        (lambda s: s.random(3, 2) + s.random(3, 3), ScriptError, "2 and of 3 lanes"),
        (lambda s: s.select(s.random(2), 1, 0), ScriptError, "1 bit wide, not 2"),
        (lambda s: 1 if s.random(1) else 0, ScriptError, "neither true nor false"),
        (lambda s: s.random(3).bits(1, 4), ParameterError, "high must be"),
        (lambda s: s.table("bob", [1], 129), ParameterError, "from 1 to 128"),
        (lambda s: s.retrieve(s.table("bob", [1], 1), s.random(2)), ScriptError, "index of 1 bits"),
        (freed, ScriptError, "freed by keep_only"),
    ],
)
def test_slips_are_named(slip, error, words):
    with pytest.raises(error, match=words):
        compute(lambda secure: [slip(secure)])


def test_missing_libraries_are_named_with_the_way_to_install_them(monkeypatch):
    monkeypatch.setattr(_real, "find_spec", lambda name: None)
    with pytest.raises(ParameterError, match=r'pynacl and tenseal.*pip install "\.\[crypto\]"'):
        l1_sample(backend="real").run(([1], [1]))
    assert l1_sample().run(([1], [1])).result == [0]


def test_the_example_finds_its_deals(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "deals.py"), run_name="__main__")
    assert capsys.readouterr().out == "[110, None, 300]\n"
