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
        session = tab.context.new_cdp_session(tab)

        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy():
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

        def milliseconds(act, *arguments):
            """The CPU time of the page's thread, up to the frame that shows the change."""
            before = busy()
            act(*arguments)
            tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
            return 1e3 * (busy() - before)

        for name, path in pages.items():
            tab.goto(path.as_uri())
            loading = 1e3 * busy()  # the count starts afresh with each page
            keys = [
                milliseconds(tab.keyboard.press, key) for key in ["ArrowRight", "ArrowDown"] * 5
            ]
            view = milliseconds(partial(tab.select_option, ".dnv-as", index=2))
            measured = (
                f"load {loading:.0f} ms, slowest key {max(keys):.0f} ms, a view {view:.0f} ms"
            )
            report(
                f"{name}: in Chromium", measured, "keys and views in 100 ms", max(*keys, view) < 100
            )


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
            size = pages[name].stat().st_size
            report(f"{name}: size", f"{size / 1e3:.0f} kB", "under 2 MB", size < 2e6)
            for rival, work in {"page": "the page", "audited": "audit and page"}.items():
                ratio = seconds[rival] / seconds["replay"]
                measured = f"{seconds[rival] * 1e3:,.1f} ms, {ratio:.2f}× a replay"
                report(f"{name}: {work}", measured, "under 2×", ratio < 2)
        time_in_browser(pages)


if __name__ == "__main__":
    main()
