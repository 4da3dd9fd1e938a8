"""Transcripts that a release stored. Never rewrite one of these files."""

import json
from pathlib import Path

import pytest
from deniable.actors import replay
from deniable.audits import audit
from deniable.transcripts import Transcript
from specimens import PROTOCOLS, specimen

FORMAT_1 = Path(__file__).parent / "golden" / "format-1"
AUDITS = json.loads((FORMAT_1 / "audits.json").read_text("utf-8"))
"""Realised, joint and compositional loss, and the bound, as the first release's audit gave them."""


def stored(name):
    return Transcript.open(FORMAT_1 / "built-in" / f"{name}.dnt")


@pytest.mark.parametrize("name", AUDITS)
def test_a_built_ins_transcript_of_format_1_replays_and_audits_as_it_did(name):
    transcript, protocol = stored(name), PROTOCOLS[name]
    again = replay(transcript, protocol)
    assert again.matches, again
    found = audit(transcript, protocol)
    *losses, bound = AUDITS[name]
    assert [found.realised, found.joint, found.compositional] == pytest.approx(losses)
    assert found.bound == (bound and pytest.approx(bound))
    assert found.verdict == "nothing found"


# secure-sum draws its noise and shares from other coins than the first release did.
@pytest.mark.parametrize("name", [name for name in AUDITS if name != "secure-sum"])
def test_a_seeded_built_in_still_says_what_it_said(name):
    bound, instance = specimen(name)
    before, now = stored(name), bound.run(instance, seed=1).transcript
    assert [*map(str, now.events())] == [*map(str, before.events())]
    said = repr(before.result)
    if name == "heavy-hitters":  # the first release's floor left out the prefixes that were dropped
        said = said.replace("floor=0.9114916474218986", "floor=1.0")
    assert (repr(now.result), now.epsilon) == (said, before.epsilon)
