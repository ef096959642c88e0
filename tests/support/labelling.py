"""Simulated judges, and labels that know the truth."""

import json
import re
from typing import NamedTuple

import numpy as np

from gaugeline.core.run import PlannedCase
from gaugeline.core.suite import Suite
from gaugeline.lib.stats import means
from gaugeline.verdicts.arrays import LabelArrays, Layout, Observations
from gaugeline.verdicts.labels import CorrectedScore
from support.reviewing import label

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
    return Layout(
        suite, [PlannedCase(n, 0, n, 0, str(n), task, None, ("good",)) for n, task in enumerate(tasks)], ["good"]
    )


def observe(layout, good, verdicts, probability):
    """All three are by case and repeat. `probability` is NaN outside the sample."""
    repeats = good.shape[1]
    observed = Observations.blank(layout, repeats)
    own = np.s_[:, 0, :repeats]
    observed.values[own], observed.failed[own] = verdicts, ~verdicts
    observed.requested[:, :repeats] = observed.answered[:, :repeats] = True
    labels = LabelArrays(*np.full((2, *observed.values.shape), np.nan))
    labels.passed[own], labels.probability[own] = np.where(np.isnan(probability), np.nan, good), probability
    observed.labels = lambda: labels
    return observed


def sample(chance, labels, cases=CASES):
    return np.where(chance.permutation(cases) < labels, labels / cases, np.nan)[:, None]


def simulate(judge, labels, trials, seed=0):
    chance, layout, found = np.random.default_rng(seed), layout_of([None] * CASES), []
    for _ in range(trials):
        good, drawn = chance.random((CASES, 1)) < judge.truth, sample(chance, labels)
        level = CorrectedScore(layout, layout.all_rows, 0).estimate(
            observe(layout, good, judge.verdicts(good, chance), drawn)
        )
        alone = means.mean(good[~np.isnan(drawn)].astype(float), np.full(labels, 1 / labels))
        truth = 100 * judge.truth
        found.append(
            (level.low <= truth <= level.high, level.value - truth, level.high - level.low, alone.high - alone.low)
        )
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
        change = CorrectedScore(layout, layout.all_rows, 0).change(base, candidate)
        assert (change.p < 0.05) == (change.low > 0 or change.high < 0)
        held += change.low <= -100 * drop <= change.high
    return held / trials


RUBRIC = """\
# Ours, since January.
metric: good
scope: Whether the answer is good.
label_values: [pass, fail]
pass_rule: [It is right.]  # keep this short
fail_rule: [It is wrong.]
reasons: {made_up: It invents a fact}
"""


def kind_judge(call):
    """It is fooled by `flawed` answers, unless its rubric warns of them; and it is then unsure."""
    answer = re.search(r"<answer-\w+>\n(.*)\n</answer-", call.input, re.S)[1]
    fooled = "flawed" in answer and call.input.count("flawed") == 1
    label = "pass" if "fine" in answer or fooled else "fail"
    return json.dumps({"label": label, "reason": f"it seems a {label}", "confidence": 0.6 if fooled else 0.95})


def answer_of(n):
    """Of ten, seven are good. The judge passes the long bad one too."""
    return {0: f"flawed {n}, and long " + "and long " * 20, 1: f"bad {n}", 2: f"bad {n}"}.get(n % 10, f"fine {n}")


def judged_run(project, judge, name, answers, **suite):
    project.cases({"id": f"c{n}", "input": f"question {n}", "answer": answer} for n, answer in enumerate(answers))
    if not (project.folder / "good.yaml").exists():
        project.write("good.yaml", RUBRIC)
    metrics = {"good": {"scorer": "judge", "rubric": "good.yaml"}}
    project.suite(**{"judges": {"main": judge.target(stream=False)}, "metrics": metrics} | suite)
    return project.cli("run", "suite.yaml", "--name", name, "--json").run


def label_truly(project, run, answers, numbers, *options):
    rows = [(f"c{n}", "good", "ann", "pass" if "fine" in answers[n] else "fail") for n in numbers]
    outcome = label(project, run, rows, *options)
    assert outcome.code == 0, outcome.err
