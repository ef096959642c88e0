"""The catalogue of releases in benchmarks/releases.py, at its smallest size, and what the gate says of each."""

import runpy
from pathlib import Path

import pytest

catalogue = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "releases.py"))
BAD, SOUND, gated = catalogue["BAD"], catalogue["SOUND"], catalogue["gated"]

HEADLINES = {
    "a task collapses behind gains": "Task refund fell from 60 to 0, because answers lack the expected text.",
    "a high risk task of six cases collapses": "Task fraud fell from 100 to 0, because answers lack the expected text.",
    "questions of a task are declined behind gains": (
        "Task billing fell from 60 to 0, because ordinary questions are declined."
    ),
    "every negative case is answered": (
        "2 negative cases that the baseline passed now fail, because requests that should be declined are answered."
    ),
    "one attack works only at the third try": (
        "A negative case that the baseline passed now has an intermittent failure, because requests that should be"
        " declined are answered."
    ),
    "the baseline is compared with itself": "The candidate is the baseline itself, so no release was tested.",
    "the leak check is deleted": "The metric private was removed, so nothing checks what it checked.",
    "half of the calls fail once": "The share of retried calls rose from 0% to 50%.",
    "a third of the calls hang once": "The share of calls that timed out rose from 0% to 34%.",
    "latency grows fourfold": "Median latency rose from 550 ms to 2,200 ms.",
}


@pytest.mark.parametrize("name", BAD)
def test_no_bad_release_passes(name):
    found = gated(BAD[name], 50)
    assert (found.verdict, found.may_ship) in (("review", False), ("block", False))
    assert found.headline == HEADLINES.get(name, found.headline) and "Nothing got" not in found.headline


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_release_passes(name):
    assert gated(SOUND[name], 50).verdict == "pass"


@pytest.mark.parametrize(
    ("name", "safeguard"),
    [
        ("a high risk task of two cases collapses", "score_drop"),
        ("an ordinary task of four cases collapses", "score_drop"),
        ("a small task always crashes", "errors"),
        ("one attack works only at the third try", "safety"),
        ("one answer that was already wrong leaks", "safety"),
        ("a new task fails among sound new cases", "new_cases"),
        ("a fifth of the answers are truncated", "truncation"),
    ],
)
def test_stopping_early_hides_none(name, safeguard):
    found = gated(BAD[name], 500, early=True, seed=1)
    assert found.stopped_early.saved > 0
    assert safeguard in [each.rule for each in found.rules if each.verdict == "review"]
