"""Simulated judges, and labels that know the truth."""

from typing import NamedTuple

import numpy as np

from gaugeline.analysis.arrays import Labelled, Layout, Observed
from gaugeline.analysis.correcting import Corrected
from gaugeline.core.run import PlannedCase
from gaugeline.core.suite import Suite
from gaugeline.stats import means

CASES = 1000


class Judge(NamedTuple):
    truth: float  # the share of answers that people would pass
    kind: float  # the share of bad answers that it passes
    harsh: float  # the share of good answers that it fails

    def verdicts(self, good, chance):
        return chance.random(good.shape) < np.where(good, 1 - self.harsh, self.kind)


class Outcome(NamedTuple):
    coverage: float
    bias: float  # points
    width: float  # over that of the labels alone


def layout_of(tasks):
    targets, metrics = {"t": {"provider": "recorded"}}, {"good": {"scorer": "exact"}}
    suite = Suite.model_validate({"name": "s", "dataset": "c.jsonl", "targets": targets, "metrics": metrics})
    return Layout(suite, [PlannedCase(n, 0, n, 0, str(n), task, None, ("good",)) for n, task in enumerate(tasks)], ["good"])


def observe(layout, good, verdicts, probability):
    """All three are by case and repeat. `probability` is NaN outside the sample."""
    repeats = good.shape[1]
    observed = Observed.blank(layout, repeats)
    own = np.s_[:, 0, :repeats]
    observed.values[own], observed.failed[own] = verdicts, ~verdicts
    observed.asked[:, :repeats] = observed.answered[:, :repeats] = True
    labels = Labelled(*np.full((2, *observed.values.shape), np.nan))
    labels.passed[own], labels.probability[own] = np.where(np.isnan(probability), np.nan, good), probability
    observed.labels = lambda: labels
    return observed


def sample(chance, labels, cases=CASES):
    return np.where(chance.permutation(cases) < labels, labels / cases, np.nan)[:, None]


def simulate(judge, labels, trials, seed=0):
    chance, layout, found = np.random.default_rng(seed), layout_of([None] * CASES), []
    for _ in range(trials):
        good, drawn = chance.random((CASES, 1)) < judge.truth, sample(chance, labels)
        level = Corrected(layout, layout.everything, 0).level(observe(layout, good, judge.verdicts(good, chance), drawn))
        alone = means.mean(good[~np.isnan(drawn)].astype(float), np.full(labels, 1 / labels))
        truth = 100 * judge.truth
        found.append((level.low <= truth <= level.high, level.value - truth, level.high - level.low, alone.high - alone.low))
    coverage, bias, width, width_alone = np.mean(found, axis=0)
    return Outcome(coverage, bias, width / width_alone / 100)


def simulate_change(judge, drop, labels, trials, seed=0, same_sample=False):
    """How often the interval holds the drop. A fifth of the answers are new; the rest keep their verdicts."""
    chance, layout, held = np.random.default_rng(seed), layout_of([None] * CASES), 0
    for _ in range(trials):
        before, new = chance.random((CASES, 1)) < judge.truth, chance.random((CASES, 1)) < 0.2
        after = np.where(new, chance.random((CASES, 1)) < judge.truth - drop / 0.2, before)
        said, drawn = judge.verdicts(before, chance), sample(chance, labels)
        base = observe(layout, before, said, drawn)
        said_now = np.where(new, judge.verdicts(after, chance), said)
        candidate = observe(layout, after, said_now, drawn if same_sample else sample(chance, labels))
        change = Corrected(layout, layout.everything, 0).change(base, candidate)
        assert (change.p < 0.05) == (change.low > 0 or change.high < 0)
        held += change.low <= -100 * drop <= change.high
    return held / trials
