"""How sure each rule must be before it blocks, so that noise trips the whole gate at most one time in twenty.

Only one side of a two-sided test blocks, so a level of 0.05 is a chance of 2.5%, and a gate has two such to share out.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from gaugeline.core.suite import Rule
from gaugeline.lib.stats.estimates import ALPHA
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.scores import Scores


class Level(NamedTuple):
    p: float = ALPHA  # two-sided
    tests: int = 1  # that share the chance of a false alarm


def levels(evidence: Evidence, rules: Sequence[Rule]) -> list[Level]:
    """`no_significant_drop` rules keep a share of their own: for them a stricter level lets a drop pass.

    For the others it only turns a `block` into a `review`. Bounds err on another question than drops do, namely
    whether they are met, so they are corrected among themselves.
    """
    unmargined = [rule for rule in rules if rule.no_significant_drop]
    blocking = [rule for rule in rules if rule.on_fail == "block"]
    margined = [rule for rule in blocking if rule.max_drop is not None]
    bounds = [rule for rule in blocking if rule.condition in ("min", "max") and not rule.allows_no_miss]
    left = ALPHA if any(rule.on_fail == "block" for rule in unmargined) else 2 * ALPHA
    found: dict[int, Level] = {}
    for group, share in ((unmargined, ALPHA), (margined, left), (bounds, 2 * ALPHA)):
        tests = len({_test(evidence, rule) for rule in group}) if len(group) > 1 else 1
        found |= dict.fromkeys(map(id, group), Level(min(ALPHA, share / tests), tests))
    return [found.get(id(rule), Level()) for rule in rules]


def _test(evidence: Evidence, rule: Rule) -> Hashable:
    """The same for rules on one figure, such as `overall` and a suite's only metric."""
    measure = evidence.measure(rule)
    if isinstance(measure, Scores) and (weights := measure.planned_weights()) is not None:
        return rule.condition, hash(np.round(weights, 13).tobytes())
    return rule.condition, rule.metric, rule.task, hash(evidence.rows(rule).tobytes())
