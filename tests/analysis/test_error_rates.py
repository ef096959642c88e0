"""The default gate on simulated releases, with no store."""

from collections import Counter

import numpy as np
import pytest

from gaugeline.analysis.arrays import Layout, Observed
from gaugeline.analysis.evidence import Evidence
from gaugeline.analysis.verdicts import judge, worst
from gaugeline.core.run import PlannedCase
from gaugeline.core.suite import Suite

RELEASES = 300


def verdicts(cases, tasks, flaky, drop):
    """The share of each verdict. Flaky cases pass half the time, and `drop` points of stable ones break."""
    suite = Suite(
        name="simulated",
        targets={"none": {"provider": "recorded"}},
        metrics={"m": {"scorer": "exact", "core": True}},
        task_tree={f"t{n}": {"weight": n + 1, "risk": "high"} for n in range(tasks)},
    )
    plan = [PlannedCase(n, 0, n, 0, str(n), f"t{n % tasks}", None, ("m",)) for n in range(cases)]
    layout, rng, seen = Layout(suite, plan, ["m"]), np.random.default_rng(5), Counter()

    def answered(chance):
        observed = Observed.blank(layout, repeats=3)
        observed.values[:, 0] = rng.random((cases, 3)) < chance[:, None]
        return observed

    for _ in range(RELEASES):
        chance = rng.choice([0.5, 1, 0], cases, p=[flaky, 0.85 - flaky, 0.15])
        broken = chance.copy()
        broken[rng.choice(np.flatnonzero(chance == 1), cases * drop // 100, replace=False)] = 0
        evidence = Evidence(layout, answered(chance), answered(broken), paired=np.ones(cases, dtype=bool))
        seen[worst(judge(evidence, rule, suite.rules) for rule in suite.rules)] += 1 / RELEASES
    return seen


@pytest.mark.parametrize(("cases", "tasks", "flaky"), [(50, 1, 0.3), (498, 6, 0.2)])
def test_an_unchanged_system_is_rarely_blocked(cases, tasks, flaky):
    assert verdicts(cases, tasks, flaky, drop=0)["block"] <= 0.05


def test_an_unchanged_system_mostly_passes():
    assert verdicts(500, 1, 0.05, drop=0)["pass"] >= 0.9


def test_a_real_drop_rarely_passes():
    assert verdicts(1000, 1, 0.05, drop=3)["pass"] <= 0.02
