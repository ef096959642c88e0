import numpy as np
import pytest
from scipy import stats

from gaugeline.lib.stats import resampling


def ratio(totals):
    return totals[:, 0] / totals[:, 1]


def table(values):
    return np.column_stack([values, np.ones(len(values))])


@pytest.mark.parametrize(("up", "down"), [(0, 0), (5, 0), (6, 0), (8, 2)])
def test_few_flips_give_the_exact_binomial_p(up, down):
    base, candidate = (table(np.repeat(values, [up, down, 30])) for values in ([0, 1, 0], [1, 0, 0]))
    expected = stats.binomtest(up, up + down).pvalue if up else 1
    assert resampling.paired(ratio, base, candidate, len(base), 1).p == pytest.approx(expected)


def test_a_mean_gets_nearly_students_interval_and_p():
    rng = np.random.default_rng(3)
    base = rng.normal(100, 20, 300)
    candidate = base + rng.normal(1, 10, 300)
    found = resampling.paired(ratio, table(base), table(candidate), 300, 10)
    expected = stats.ttest_rel(candidate, base)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()), abs=0.12)
    assert found.p == pytest.approx(expected.pvalue, abs=0.04)


def test_blocks_keep_a_unit_together():
    units = np.arange(3000) // 3
    block = resampling.blocks(units).reshape(-1, 3)
    assert (block == block[:, :1]).all()
    assert len(np.unique(block)) == resampling.MAX_BLOCKS


@pytest.mark.parametrize("n", [100, 1000])
def test_the_interval_of_p95_covers_the_truth(n):
    rng, truth = np.random.default_rng(4), stats.lognorm.ppf(0.95, 1)
    found = [resampling.quantile(rng.lognormal(size=n), 0.95, n) for _ in range(400)]
    assert np.mean([each.low <= truth <= each.high for each in found]) >= 0.93


def test_an_interval_reaches_away_from_the_side_to_which_a_figure_leans():
    def kinds_seen(totals):  # a sample can only miss kinds
        return (totals > 0).sum(axis=1).astype(float)

    chance = np.random.default_rng(0)
    found = [resampling.estimate(kinds_seen, np.eye(40)[chance.integers(40, size=100)], 100, (0, 0)) for _ in range(40)]
    assert sum(each.low <= 40 <= each.high for each in found) >= 38
