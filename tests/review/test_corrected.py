import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta
from sklearn.metrics import cohen_kappa_score

from gaugeline.verdicts.labels import CorrectedScore, Kappa
from support.labelling import Judge, layout_of, observe, sample, simulate, simulate_change

TOO_KIND = Judge(truth=0.7, kind=1 / 3, harsh=0)


def estimate(good, verdicts, probability, tasks=None, measure=CorrectedScore):
    layout = layout_of(tasks or [None] * len(good))
    return measure(layout, layout.all_rows, 0).estimate(observe(layout, good, verdicts, probability))


@pytest.mark.parametrize("judge", [TOO_KIND, Judge(truth=0.7, kind=0.45, harsh=0.05)])
def test_a_judge_ten_points_too_kind_is_corrected(judge):
    found = simulate(judge, labels=100, trials=400)
    assert found.coverage >= 0.93
    assert found.width < 1
    assert abs(found.bias) < 0.5


@pytest.mark.parametrize("same_sample", [False, True])
def test_the_interval_of_a_difference_holds_the_truth(same_sample):
    assert simulate_change(TOO_KIND, drop=0.03, labels=100, trials=300, same_sample=same_sample) >= 0.93


def test_a_sample_with_no_disagreement_leaves_room_for_some():
    good = np.arange(20_000)[:, None] % 2 == 0
    found = estimate(good, good, np.where(np.arange(20_000) < 100, 0.005, np.nan)[:, None])
    unseen = 100 * beta.ppf(0.975, 1, 100)  # Clopper-Pearson, for none of 100
    assert found.value == pytest.approx(50)
    assert (found.value - found.low, found.high - found.value) == pytest.approx((unseen, unseen), abs=0.2)


def test_a_judge_that_passes_everything_adds_nothing_to_the_labels():
    everything = np.ones((1000, 1), dtype=bool)
    found = estimate(everything, everything, sample(np.random.default_rng(0), 100))
    assert (found.value, found.high) == (100, 100)
    assert found.low == pytest.approx(100 * beta.ppf(0.025, 100, 1), abs=0.1)


def test_tasks_sampled_at_different_rates_are_weighted():
    n = np.arange(1000)
    good = np.where(n < 100, False, n % 10 > 0)[:, None]  # none of the small task, and 90% of the large one
    drawn = np.where(n < 50, 0.5, np.where(n >= 950, 50 / 900, np.nan))[:, None]
    tasks = ["small"] * 100 + ["large"] * 900
    assert estimate(good, np.ones_like(good), drawn, tasks).value == pytest.approx(81)
    assert estimate(good, np.ones_like(good), np.where(n < 50, 0.5, np.nan)[:, None], tasks) is None


def test_repeats_of_a_case_are_no_further_evidence():
    chance = np.random.default_rng(1)
    good = chance.random((1000, 1)) < 0.7
    said, drawn = TOO_KIND.verdicts(good, chance), sample(chance, 100)
    once, thrice = estimate(good, said, drawn), estimate(*(each.repeat(3, axis=1) for each in (good, said, drawn)))
    assert (thrice.value, thrice.low, thrice.high) == pytest.approx((once.value, once.low, once.high))


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=20, max_size=60))
def test_with_every_answer_labelled_the_score_is_peoples(pairs):
    good, said = np.array(pairs).T[:, :, None]
    found, kappa = (estimate(good, said, np.ones(good.shape), measure=each) for each in (CorrectedScore, Kappa))
    assert found.value == pytest.approx(100 * good.mean(), abs=1e-9)
    assert 0 <= found.low <= found.value <= found.high <= 100
    assert found.high - found.low > 1
    if len({*good.ravel(), *said.ravel()}) == 1:
        assert kappa is None
    else:
        assert kappa.value == pytest.approx(cohen_kappa_score(good.ravel(), said.ravel()), abs=1e-9)
        assert kappa.low < kappa.high


def test_with_every_answer_labelled_the_interval_is_that_of_the_labels():
    n = np.arange(200)[:, None]
    found = estimate(n % 10 > 2, n % 10 > 1, np.ones(n.shape))
    exact = 100 * beta.ppf([0.025, 0.975], [140, 141], [61, 60])
    assert [found.low, found.high] == pytest.approx(exact, abs=0.25)
