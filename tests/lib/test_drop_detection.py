import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from gaugeline.lib.stats.sequential import detect_drop, level_for

LEVEL = level_for(1, 5)


def draw(chance, rates):
    return (chance.random(len(rates)) < rates).astype(float)


def test_the_p_value_is_fishers():
    fall = detect_drop(np.array([0] * 2 + [1] * 38 + [1] * 5 + [0] * 20, dtype=float), 0.05)
    assert (fall.recent, fall.earlier) == (25, 40)
    assert fall.p == pytest.approx(fisher_exact([[5, 20], [38, 2]], alternative="less").pvalue)


def test_false_alarms_stay_under_the_level():
    chance = np.random.default_rng(1)
    assert sum(bool(detect_drop(draw(chance, np.full(1500, 0.8)), 0.05)) for _ in range(400)) <= 20


def test_a_slow_slide_and_a_lost_rise_are_found():
    chance = np.random.default_rng(2)
    slides = (draw(chance, np.append(np.full(7200, 0.9), np.linspace(0.9, 0.82, 7200))) for _ in range(20))
    assert sum(any(detect_drop(each[:end], LEVEL) for end in range(7440, 14401, 240)) for each in slides) >= 18
    lost = np.repeat([0.7, 0.95, 0.75], [5000, 1000, 200])
    assert sum(bool(detect_drop(draw(chance, lost), LEVEL)) for _ in range(50)) >= 40


def test_missing_scores_and_tiny_drops_raise_nothing():
    before = draw(np.random.default_rng(3), np.full(1000, 0.9))
    assert not detect_drop(np.append(before, np.where(before[:200], np.nan, 0)), LEVEL)  # the judge is down
    assert not detect_drop(np.append(np.ones(50_000), np.arange(50_000) % 200 > 0), LEVEL)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), max_size=200))
def test_scores_that_only_rise_never_fall(values):
    assert detect_drop(np.sort(values), 1) is None
