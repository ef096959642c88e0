import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint

from gaugeline.lib.stats import means

scores = st.sampled_from([0, 1, 1 / 3]) | st.floats(0, 1)
units = st.lists(st.tuples(scores, scores, st.floats(0.01, 1)), min_size=1, max_size=40)


def equal(n):
    return np.full(n, 1 / n)


def flips(improved, regressed, same):
    counts = [improved, regressed, same]
    return means.paired(np.repeat([0.0, 1, 1], counts), np.repeat([1.0, 0, 1], counts), equal(sum(counts)))


@pytest.mark.parametrize(("passed", "n"), [(0, 1), (1, 1), (0, 20), (20, 20), (1, 3), (84, 100), (2757, 3080)])
def test_pass_fail_is_clopper_pearson(passed, n):
    found = means.mean(np.repeat([1.0, 0], [passed, n - passed]), equal(n))
    assert (found.low, found.high) == pytest.approx(proportion_confint(passed, n, method="beta"), abs=1e-9)


@pytest.mark.parametrize(("improved", "regressed"), [(0, 0), (0, 1), (0, 5), (0, 6), (3, 3), (2, 10), (394, 66)])
def test_pass_fail_is_mcnemars_exact_test(improved, regressed):
    expected = mcnemar([[500, regressed], [improved, 0]], exact=True).pvalue
    assert flips(improved, regressed, 500).p == pytest.approx(expected, rel=1e-9)


def test_no_flip_leaves_room_for_what_was_not_seen():
    found = flips(0, 0, 200)
    unseen = proportion_confint(0, 200, method="beta")[1]
    assert (found.low, found.high) == pytest.approx((-unseen, unseen), rel=0.02)


def test_many_graded_scores_give_nearly_students_interval():
    rng = np.random.default_rng(1)
    base = rng.beta(2, 2, 3000)
    candidate = np.clip(base + rng.normal(-0.006, 0.2, 3000), 0, 1)
    found, expected = means.paired(base, candidate, equal(3000)), stats.ttest_rel(candidate, base)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()), abs=0.0005)
    assert found.p == pytest.approx(expected.pvalue, abs=0.02)


@given(units)
def test_intervals_have_width_hold_the_figure_and_agree_with_p(rows):
    base, candidate, weights = np.array(rows, dtype=float).T
    weights = weights / weights.sum()
    level, change = means.mean(candidate, weights), means.paired(base, candidate, weights)
    assert 0 <= level.low <= level.value <= level.high <= 1
    assert level.low < level.high
    assert -1 - 1e-9 <= change.low <= change.delta + 1e-9 <= change.high + 2e-9 <= 1 + 1e-8
    assert change.low < change.high
    assert (change.p < 0.05) == (change.low > 0 or change.high < 0)
    mirrored = means.paired(candidate, base, weights)
    assert (mirrored.low, mirrored.high, mirrored.p) == pytest.approx((-change.high, -change.low, change.p))


@given(st.lists(st.sampled_from([1 / 3, 2 / 3, 1]) | st.floats(0.5, 1), min_size=5, max_size=9))
def test_few_unequal_changes_are_significant_by_chance_at_most_one_time_in_twenty(sizes):
    ways = np.array(list(itertools.product([-1, 1], repeat=len(sizes))))
    assert np.mean([means.sign_test(way * sizes) < 0.05 for way in ways]) <= 0.05


def flaky(rng, n):
    chance = rng.choice([0.5, 1, 0], n, p=[0.2, 0.7, 0.1])
    broken = rng.random(n) < 0.05
    return rng.binomial(3, chance) / 3, rng.binomial(3, chance * ~broken) / 3, 0.8, 0.76


def collapsing(rng, n):
    base = rng.uniform(0.6, 0.9, n)
    return base, (base + rng.uniform(-0.05, 0.05, n)) * (rng.random(n) > 0.03), 0.75, 0.7275


@pytest.mark.parametrize("draw", [flaky, collapsing])
@pytest.mark.parametrize("n", [50, 500])
@pytest.mark.parametrize("heavy", [1, 9])
def test_intervals_cover_the_truth(draw, n, heavy):
    rng = np.random.default_rng(2)
    weights = np.where(np.arange(n) < n / 10, heavy, 1.0)
    weights /= weights.sum()
    covered = []
    for _ in range(500):
        base, candidate, was, now = draw(rng, n)
        level, change = means.mean(candidate, weights), means.paired(base, candidate, weights)
        covered.append([level.low <= now <= level.high, change.low <= now - was <= change.high])
    assert np.mean(covered, axis=0).min() >= 0.93
