"""The engines against what a user would write without us: a coroutine for each user.

Every answer goes through randomized response, and every message is logged. In `broadcast` all
users answer each round; in `one at a time` each round asks one fresh user. Either way the next
threshold depends on the last answers.
"""

import asyncio
import math
import random
import time
from functools import partial

from harness import in_fresh_process, race, report

# isort: split
import numpy as np
import simpy
import trio
from deniable.actors import Analyst, protocol, question, replay
from deniable.mechanisms import (
    AtMost,
    BoundedMean,
    HadamardResponse,
    LocalHashing,
    RandomizedResponse,
    SubsetSelection,
    UnaryEncoding,
)
from deniable.protocols.local import random_sample, secure_sum

TRUTHFUL = 1 / (1 + math.exp(-1))


@question
def at_most(age, *, threshold):
    return age <= threshold


def moved(threshold, yes, asked):
    return threshold + (-1 if 2 * yes > asked else 1)


async def chase(analyst, groups):
    threshold, response = 40, RandomizedResponse(1.0)
    for group in groups:
        answers = await analyst.ask(group, at_most(threshold=threshold), response)
        threshold = moved(threshold, np.count_nonzero(answers.values), len(answers))
    return threshold


@protocol(model="full", budget=lambda rounds: float(rounds))
async def broadcast(analyst: Analyst, *, rounds: int):
    return await chase(analyst, [analyst.users] * rounds)


@protocol(model="sequential", budget=1.0)
async def one_at_a_time(analyst: Analyst):
    return await chase(analyst, analyst.users)


@protocol(model="sequential", budget=1.0, domain=range(128))
async def one_at_a_time_by_table(analyst: Analyst):
    return await chase(analyst, analyst.users)


@question
def shifted(age, *, by, modulus):
    return (age + by) % modulus


@protocol(model="full")
async def broadcast_through(analyst: Analyst, *, rounds: int, mechanism, modulus: int):
    for by in range(rounds):
        await analyst.ask(analyst.users, shifted(by=by, modulus=modulus), mechanism)


@question
def buys(age, *, arm, price):
    return (age + arm) % 7 > price


@protocol(model="sequential", budget=1.0)
async def bandit(analyst: Analyst):
    """Every round has parameters that no earlier round had, and ends in an estimate."""
    rewards, response = [0.0] * 4, RandomizedResponse(1.0)
    for user in analyst.users:
        arm = user % 4 if user % 10 == 0 else rewards.index(max(rewards))
        answers = await analyst.ask(user, buys(arm=arm, price=3 + 1 / (user + 2)), response)
        rewards[arm] += answers.estimate().value - 0.5
    return rewards


def noisy_answer(age, threshold):
    return (age <= threshold) == (random.random() < TRUTHFUL)


def with_simpy(ages, groups):
    world, log = simpy.Environment(), []
    questions, answers = [simpy.Store(world) for _ in ages], simpy.Store(world)

    def person(row):
        while True:
            answers.put((row, noisy_answer(ages[row], (yield questions[row].get()))))

    def lead(threshold=40):
        for round, group in enumerate(groups):
            log.append((round, threshold))
            for row in group:
                questions[row].put(threshold)
            yes = 0
            for _ in group:
                row, answer = yield answers.get()
                log.append((round, row, answer))
                yes += answer
            threshold = moved(threshold, yes, len(group))

    for row in range(len(ages)):
        world.process(person(row))
    world.run(world.process(lead()))


async def person(row, age, next_question, reply):
    while True:
        reply((row, noisy_answer(age, await next_question())))


async def lead(groups, put, next_answer, threshold=40):
    log = []
    for round, group in enumerate(groups):
        log.append((round, threshold))
        for row in group:
            put[row](threshold)
        yes = 0
        for _ in group:
            row, answer = await next_answer()
            log.append((round, row, answer))
            yes += answer
        threshold = moved(threshold, yes, len(group))


async def with_asyncio(ages, groups):
    questions, answers = [asyncio.Queue() for _ in ages], asyncio.Queue()
    people = [
        asyncio.create_task(person(row, age, questions[row].get, answers.put_nowait))
        for row, age in enumerate(ages)
    ]
    await lead(groups, [queue.put_nowait for queue in questions], answers.get)
    for task in people:
        task.cancel()


async def with_trio(ages, groups):
    questions = [trio.open_memory_channel(1) for _ in ages]
    reply, answers = trio.open_memory_channel(math.inf)
    async with trio.open_nursery() as nursery:
        for row, age in enumerate(ages):
            nursery.start_soon(person, row, age, questions[row][1].receive, reply.send_nowait)
        await lead(groups, [ends[0].send_nowait for ends in questions], answers.receive)
        nursery.cancel_scope.cancel()


def peers(ages, groups):
    return {
        "SimPy": partial(with_simpy, ages, groups),
        "asyncio": lambda: asyncio.run(with_asyncio(ages, groups)),
        "trio": partial(trio.run, with_trio, ages, groups),
    }


def sample_ages(users):
    return np.random.default_rng(0).integers(18, 90, users)


def compare_replay(work, bound, ages, **options):
    transcript = bound.run(ages, **options).transcript
    assert replay(transcript, bound).matches
    took = race(
        {"run": lambda: bound.run(ages, **options), "replay": lambda: replay(transcript, bound)}, 5
    )
    ratio = took["replay"] / took["run"]
    report(f"Replay: {work}", f"{ratio:.2f}× the run's time", "at most 1×", ratio <= 1)


def everyone_each_round(users=10_000, rounds=20):
    ages, bound = sample_ages(users).tolist(), broadcast(rounds=rounds)
    rivals = peers(ages, [range(users)] * rounds)
    ours = {engine: partial(bound.run, ages, engine=engine) for engine in ("tasks", "batch")}
    took = race(rivals | ours, 5)
    best = min(rivals, key=took.get)
    for engine, target in (("tasks", 2), ("batch", 100)):
        ratio, each = took[best] / took[engine], took[engine] / users / rounds * 1e6
        measured = f"{each:.3g} µs an answer: {ratio:.3g}× {best}"
        report(f"10,000 users, 20 rounds, `{engine}`", measured, f"{target}×", ratio >= target)
    compare_replay("10,000 users, 20 rounds, `batch`", bound, ages, engine="batch")


def other_randomizers(users=10_000, rounds=20):
    """The peer still does only randomized response."""
    ages, everybody = sample_ages(users).tolist(), [range(users)] * rounds
    for mechanism, modulus in [
        (RandomizedResponse(1.0, range(64)), 64),
        (RandomizedResponse(1.0, range(256)), 256),
        (SubsetSelection(1.0, range(16)), 16),
        (UnaryEncoding(1.0, range(1024)), 1024),
        (LocalHashing(1.0, range(2**20)), 2**20),
        (HadamardResponse(1.0, range(1024)), 1024),
        (BoundedMean(1.0, 0, 100), 100),
        (AtMost(3, RandomizedResponse(1.0)), 2),
    ]:
        bound = broadcast_through(rounds=rounds, mechanism=mechanism, modulus=modulus)
        rivals = {"asyncio": peers(ages, everybody)["asyncio"]}
        took = race(rivals | {"ours": partial(bound.run, ages, engine="tasks")})
        ratio, wanted = (
            took["asyncio"] / took["ours"],
            2 if type(mechanism) is RandomizedResponse else 1.8,
        )
        report(
            f"The same on `tasks`, {mechanism}",
            f"{ratio:.2f}× asyncio",
            f"{wanted}×",
            ratio >= wanted,
        )


def one_user_each_round(users=20_000):
    ages, rivals = (
        sample_ages(users).tolist(),
        {"no domain": one_at_a_time(), "by table": one_at_a_time_by_table()},
    )
    simpy_run = peers(ages, [(row,) for row in range(users)])["SimPy"]
    took = race({"SimPy": simpy_run} | {k: partial(v.run, ages) for k, v in rivals.items()}, 5)
    for name in rivals:
        ratio = took["SimPy"] / took[name]
        measured = f"{took[name] / users * 1e6:.3g} µs an answer: {ratio:.2f}× SimPy"
        report(f"20,000 users, one at a time, {name}", measured, "2.5×", ratio >= 2.5)
    compare_replay("20,000 users, one at a time", rivals["no domain"], ages)


def against_simpy(users=100_000):
    """Where the targets were set, SimPy took 12.7 µs an answer. So a time counts in such answers."""
    ages, sample = sample_ages(users).tolist(), random_sample(publish_raw_rows=True)
    rows, bits = sample.instance(users, seed=0), secure_sum().instance(users // 5, seed=0)
    work = {
        "A bandit with fresh parameters and an estimate": (partial(bandit().run, ages), users, 9.7),
        "`random-sample`": (partial(sample.run, rows), users, 3.0),
        "`secure-sum`": (partial(secure_sum().run, bits), users // 5, 60.0),
    }
    simpy_run = peers(ages[:20_000], [(row,) for row in range(20_000)])["SimPy"]
    took = race({"SimPy": simpy_run} | {name: run for name, (run, _, _) in work.items()})
    for name, (_, size, microseconds) in work.items():
        ratio, most = took[name] / size / (took["SimPy"] / 20_000), microseconds / 12.7
        measured = (
            f"{took[name] / size * 1e6:.3g} µs a user: {ratio:.2f}× SimPy's time for an answer"
        )
        report(f"{name}, {size:,} users", measured, f"at most {most:.2f}×", ratio <= most)


def bare_numpy(ages):
    reports = (ages <= 40) == (np.random.default_rng().random(len(ages)) < TRUTHFUL)
    return np.packbits(reports).tobytes(), np.count_nonzero(reports)


def one_round(users, engine):
    ages, start = sample_ages(users), time.process_time()
    run = broadcast(rounds=1).run(ages, engine=engine)
    return run.transcript.size, time.process_time() - start


def large_rounds(users=10_000_000):
    ages, bound = sample_ages(users), broadcast(rounds=1)
    took = race({"numpy": partial(bare_numpy, ages), "ours": partial(bound.run, ages)}, 5)
    (size, _), peak = in_fresh_process(one_round, users, "batch")
    ratio, bits = took["ours"] / took["numpy"], 8 * size / users
    report(
        "10 million users, one round",
        f"{took['ours']:.3f} s: {ratio:.2f}× numpy's time; {peak:.0f} MB; {bits:.3f} bits a user",
        "3×; 1 GB; about 1 bit",
        ratio <= 3 and peak < 1000 and bits < 1.1,
    )
    compare_replay("10 million users", bound, ages)
    (_, seconds), peak = in_fresh_process(one_round, 1_000_000, "tasks")
    report("1 million trio tasks", f"{seconds:.1f} s; {peak:,.0f} MB", "3 GB", peak < 3000)


if __name__ == "__main__":
    everyone_each_round()
    other_randomizers()
    one_user_each_round()
    against_simpy()
    large_rounds()
