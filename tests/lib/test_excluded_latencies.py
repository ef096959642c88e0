"""Which marked answers stay out of the latency figures, on simulated services whose true latency is known."""

import numpy as np
import pytest

from gaugeline.lib.stats.sequential import excluded_latencies
from support.simulation import p95, simulate, steady, tenfold


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        (".xxxx", ".xxxx"),
        ("xxx", "..."),
        ("." * 5 + "x" * 20 + "." * 15, "." * 5 + "x" * 20 + "." * 15),
        ("." * 5 + "x" * 21 + "." * 14, "." * 40),
        ("." * 8 + "xx" + "." * 9 + "xx" + "." * 3, "." * 8 + "xx" + "." * 14),
        ("", ""),
    ],
)
def test_marks_hold_only_if_they_are_a_minority_and_other_answers_follow(marks, expected):
    found = excluded_latencies(np.array([mark == "x" for mark in marks], dtype=bool))
    assert "".join("x" if each else "." for each in found) == expected


@pytest.mark.parametrize("work", [steady, tenfold])
@pytest.mark.parametrize("cases", [100, 300])
@pytest.mark.parametrize("capacity", [8, 10_000])
def test_a_service_that_turns_slow_at_the_start_shows_as_slow(capacity, cases, work):
    for seed in range(700, 705):
        answers = simulate(cases, capacity, lambda rng, now: work(1 if now < 3 else 3)(rng, now), seed=seed).answers
        latency, true, marked = map(np.array, zip(*answers, strict=True))
        assert p95(latency[~excluded_latencies(marked)]) > 0.8 * p95(true), seed
