"""Cases that the baseline did not answer enter no difference, so they are held against the other cases."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import hypot

import numpy as np

from gaugeline.core.sentences import Why
from gaugeline.core.suite import Rule
from gaugeline.lib.stats.estimates import Mask
from gaugeline.verdicts import titles, wording
from gaugeline.verdicts.arrays import ever, some
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.implicit_rules import parts_of, subject
from gaugeline.verdicts.reported import reported_level
from gaugeline.verdicts.rules import accepting
from gaugeline.verdicts.safety import NEGATIVE, negative_cases
from gaugeline.verdicts.scores import Scores
from gaugeline.verdicts.wording import rounded, say

FAR_WORSE = 20  # points
FEWEST = 3  # cases


def safeguard(evidence: Evidence, rules: Sequence[Rule]) -> Iterator[Why | Mask | Rule]:
    """Tells of the broadest group of new cases that does far worse than the others, beyond noise.

    Their missing scores count at their worst, since no rule on a drop looks at them.
    """
    layout, new = evidence.layout, ~evidence.paired
    if new.sum() < FEWEST or not evidence.paired.any():
        return
    unruled, others = layout.applies.copy(), evidence.paired
    for rule in (rule for rule in accepting(layout.suite, rules) if not rule.compares):
        if rule.task is not None or rule.where:
            unruled &= ~evidence.cells(rule)
        elif evidence.cells(rule).any():  # it accepts the level of all cases together, so a group is held to that
            others = np.ones_like(new)
    rows, at_worst = np.flatnonzero(new & some(unruled)), evidence.at_worst().candidate
    negative = Scores(layout, rows[negative_cases(layout)[rows]])
    for about, measure in (*parts_of(evidence, rows), (subject(where=NEGATIVE), negative)):
        own = measure.rows[some(unruled[measure.rows, measure.columns])]
        if len(own) < FEWEST or (others.all() and about.task is None and not about.where):
            continue
        alike = evidence.paired & np.isin(layout.task, layout.task[own])
        rest_rows = np.flatnonzero(alike if alike.sum() >= FEWEST and about.task and not others.all() else others)
        now, rest = (reported_level(replace(measure, rows=each), at_worst) for each in (own, rest_rows))
        if not (now and rest):
            continue
        if rest.value - now.value > max(FAR_WORSE - 1e-9, hypot(now.high - now.value, rest.value - rest.low)):
            scores = {"new": rounded(now.value), "rest": rounded(rest.value)}
            yield say(wording.NEW_CASES_WORSE, subject=titles.subject(about), count=len(own), **scores)
            yield np.isin(layout.everything, own) & some(ever(at_worst.failed)[:, measure.columns])
            level = reported_level(replace(measure, rows=np.flatnonzero(_selected(evidence, about))), at_worst)
            yield about.model_copy(update={"max_drop": None, "min": int(level.value) if level else 0})
            return


def _selected(evidence: Evidence, about: Rule) -> Mask:
    return negative_cases(evidence.layout) if about.where else evidence.selected(about)
