"""Reasons not to trust a pass, whatever the rules say. Each makes the verdict `review` at best."""

from collections.abc import Iterator, Sequence

import numpy as np

from gaugeline.analysis import wording
from gaugeline.analysis.evidence import Evidence
from gaugeline.analysis.pairing import Pairing
from gaugeline.analysis.rules import loosened
from gaugeline.analysis.scores import Scores
from gaugeline.analysis.shapes import RuleOutcome, Why
from gaugeline.analysis.verdicts import judge_all, outcome
from gaugeline.analysis.wording import say
from gaugeline.core.rule import Rule
from gaugeline.core.run import Run, Selection

MAX_BASELINE_GAPS = 0.05
MAX_UNWATCHED_GAPS = 0.01  # of all scores: the default margin of one point


def safeguards(
    evidence: Evidence, outcomes: Sequence[RuleOutcome], base: Run, candidate: Run, pairing: Pairing
) -> list[RuleOutcome]:
    """Those that fire. `outcomes` are those of the rules."""
    rules = [each.source for each in outcomes if each.source]
    passing = [each.source for each in outcomes if each.source and each.verdict == "pass"]
    findings = {
        "errors": _errors(evidence, rules, passing),
        "baseline_errors": _baseline_errors(evidence, base),
        "nothing_compared": _nothing_compared(evidence),
        "partial_run": _partial(base, candidate, pairing),
        "dataset_changed": _dataset_changed(pairing),
        "looser_rules": _looser(base, candidate, rules),
    }
    return [outcome(name, "review", sentences) for name, found in findings.items() if (sentences := list(found))]


def _errors(evidence: Evidence, rules: list[Rule], passing: list[Rule]) -> Iterator[Why]:
    layout, candidate = evidence.layout, evidence.candidate
    gaps = candidate.gaps(layout).sum(axis=2)
    scores = int(layout.applies.sum(axis=1) @ (~candidate.unasked).sum(axis=1))
    if not gaps.any():
        return
    at_worst = zip(rules, judge_all(evidence.at_worst(), rules), strict=True)
    broken = [rule for rule, found in at_worst if rule in passing and found.verdict != "pass"]
    watched = np.logical_or.reduce([np.zeros_like(layout.applies), *map(evidence.cells, rules)])
    unwatched = int(gaps[~watched].sum())
    too_many = unwatched > (MAX_UNWATCHED_GAPS * scores if rules else 0)
    if broken or too_many:
        yield say(wording.SCORES_MISSING, missing=int(gaps.sum()), scores=scores)
    if broken:
        yield say(wording.FAILS_AT_WORST, rules=", ".join(map(str, broken)))
    if too_many:
        yield say(wording.UNWATCHED, count=unwatched)


def _baseline_errors(evidence: Evidence, base: Run) -> Iterator[Why]:
    missing = int(evidence.base.gaps(evidence.layout)[evidence.paired].sum())
    scores = int(evidence.layout.applies[evidence.paired].sum()) * evidence.base.repeats
    if missing > MAX_BASELINE_GAPS * scores:
        yield say(wording.BASELINE_LACKS, missing=missing, scores=scores)
        if base.status == "stopped_early":
            yield say(wording.BASELINE_STOPPED, run=base.id)


def _nothing_compared(evidence: Evidence) -> Iterator[Why]:
    if not Scores(evidence.layout, evidence.layout.everything).cases(evidence.base, evidence.candidate):
        yield say(wording.NOTHING_COMPARED)


def _partial(base: Run, candidate: Run, pairing: Pairing) -> Iterator[Why]:
    if candidate.selection.partial:
        yield say(wording.PARTIAL_RUN, options=_options(candidate.selection))
    unasked = candidate.cases - len(pairing.slots) - len(pairing.added) - len(pairing.changed)
    if base.selection.partial and unasked > MAX_BASELINE_GAPS * candidate.cases:
        yield say(wording.PARTIAL_BASELINE, count=unasked, cases=candidate.cases, options=_options(base.selection))


def _options(selection: Selection) -> str:
    used = {"--limit": selection.limit, "--where": selection.where, "--failed-in": selection.failed_in}
    return ", ".join(option for option, value in used.items() if value)


def _dataset_changed(pairing: Pairing) -> Iterator[Why]:
    for pattern, ids in ((wording.CASES_REMOVED, pairing.removed), (wording.CASES_CHANGED, pairing.changed)):
        if ids:
            yield say(pattern, count=len(ids))
            yield wording.examples(ids)


def _looser(base: Run, candidate: Run, applied: list[Rule]) -> Iterator[Why]:
    """Rules given to the gate on purpose may be looser. A change must not loosen the rules that judge it."""
    lost = loosened(base.suite.rules, applied)
    if lost and loosened(base.suite.rules, candidate.suite.rules):
        yield say(wording.RULES_LOOSER, rules=", ".join(map(str, lost)))
