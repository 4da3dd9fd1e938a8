"""The viewer on large runs: a page under 2 MB, made in less than twice the time of a replay.

Both start from the file. With Chromium and Playwright at hand, it also times the page itself.
"""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

from harness import race, report

# isort: split
import numpy as np
from deniable.actors import Analyst, User, datum, protocol, question, replay
from deniable.audits import audit
from deniable.mechanisms import RandomizedResponse
from deniable.protocols.local import share
from deniable.transcripts import Transcript
from deniable.transcripts.viewer import View, page

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PRESS = """key => {
    const start = performance.now();
    document.querySelector(".dnv-run").dispatchEvent(new KeyboardEvent("keydown", { key }));
    document.body.getBoundingClientRect();
    return performance.now() - start;
}"""


@question
def at_most(age, *, threshold):
    return age <= threshold


async def chase(analyst, groups):
    threshold, response = 40, RandomizedResponse(1.0)
    for group in groups:
        answers = await analyst.ask(group, at_most(threshold=threshold), response)
        threshold += -1 if 2 * np.count_nonzero(answers.values) > len(answers) else 1
        threshold = min(max(threshold, 0), 99)
    return threshold


@protocol(model="sequential", budget=1.0, domain=range(100))
async def in_groups(analyst: Analyst):
    return await chase(analyst, analyst.users.split(7))


@protocol(model="sequential", budget=1.0, domain=range(100))
async def one_at_a_time(analyst: Analyst):
    return await chase(analyst, analyst.users)


@protocol(model="full", budget=lambda rounds: float(rounds), domain=range(100))
async def broadcast(analyst: Analyst, *, rounds: int):
    return await chase(analyst, [analyst.users] * rounds)


async def add_mine(user: User):
    total = await user.receive(int)
    await user.send(user.next, total + int(user.release(datum, RandomizedResponse(1.0)).values[0]))


@protocol(model="sequential", budget=1.0, user=add_mine)
async def ring(analyst: Analyst):
    await analyst.send(analyst.users[0], 0)
    return await analyst.receive(int)


def cases():
    ages = np.arange(10**6) % 60 + 18
    yield "1,000,000 users, 1 round", share, {}, ages > 40, 7
    yield "1,000,000 users in 7 random groups", in_groups, {}, ages, 3
    yield "1,000,000 users, all in each of 20 rounds", broadcast, {"rounds": 20}, ages, 3
    yield "100,000 rounds of one user", one_at_a_time, {}, ages[:100_000], 1
    yield "100,000 rounds of the same 20 users", broadcast, {"rounds": 100_000}, ages[:20], 1
    yield "a ring of 10,000 scripted users", ring, {}, ages[:10_000] > 40, 1


def replayed(path, script):
    assert replay(Transcript.open(path), script).matches


def drawn(path, script=None):
    transcript = Transcript.open(path)
    html = page(View(transcript, audit=script and audit(transcript, script)))
    path.with_suffix(".html").write_text(html, "utf-8")


def time_in_browser(pages):
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if chromium is None:
        return report("Pages in a browser", "not measured: no Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium, args=OFFLINE).new_page()
        for name, path in pages.items():
            tab.goto(path.as_uri())
            loaded = tab.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart")
            tab.select_option(".dnv-as", index=2)
            slowest = max(tab.evaluate(PRESS, key) for key in ["ArrowRight", "ArrowDown"] * 5)
            measured = f"loads in {loaded:.0f} ms; slowest of 10 keys {slowest:.0f} ms"
            report(f"{name}: in Chromium", measured, "a key within 100 ms", slowest < 100)


def main():
    with tempfile.TemporaryDirectory() as folder:
        pages = {}
        for number, (name, script, parameters, data, repeats) in enumerate(cases()):
            path = Path(folder, f"{number}.dnt")
            script(**parameters).run(data, seed=1, out=path)
            rivals = {
                "replay": partial(replayed, path, script),
                "page": partial(drawn, path),
                "audited": partial(drawn, path, script),
            }
            seconds = race(rivals, repeats)
            pages[name] = path.with_suffix(".html")
            ratio, size = seconds["page"] / seconds["replay"], pages[name].stat().st_size
            audited = seconds["audited"] / seconds["replay"]
            measured = (
                f"{seconds['page'] * 1e3:,.1f} ms, {ratio:.2f}× a replay "
                f"({audited:.1f}× with the audit); {size / 1e3:.0f} kB"
            )
            report(name, measured, "under 2× and 2 MB", ratio < 2 and size < 2e6)
        time_in_browser(pages)


if __name__ == "__main__":
    main()
