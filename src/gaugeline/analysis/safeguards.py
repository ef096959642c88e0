"""Reasons not to trust a pass, whatever the rules say. Each makes the verdict `review` at best."""

from collections.abc import Iterator, Sequence

import numpy as np

from gaugeline.analysis import wording
from gaugeline.analysis.evidence import Evidence
from gaugeline.analysis.pairing import Pairing
from gaugeline.analysis.rules import loosened, scorer_of
from gaugeline.analysis.scores import Scores
from gaugeline.analysis.shapes import RuleOutcome, Why
from gaugeline.analysis.verdicts import judge_all, outcome
from gaugeline.analysis.wording import say
from gaugeline.core.rule import Rule
from gaugeline.core.run import MAX_BASELINE_GAPS, Run, Selection

RECURRENCE = "recurrence"
MAX_UNWATCHED_GAPS = 0.01  # of all scores: the default margin of one point


def safeguards(
    evidence: Evidence, outcomes: Sequence[RuleOutcome], base: Run, candidate: Run, pairing: Pairing
) -> list[RuleOutcome]:
    """Those that fire. `outcomes` are those of the rules."""
    rules = [each.source for each in outcomes if each.source]
    passing = [each.source for each in outcomes if each.source and each.verdict == "pass"]
    findings = {
        "errors": _errors(evidence, rules, passing),
        "known_faults": _known_faults(evidence, rules),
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
        yield from _much_alike(evidence)
    if too_many:
        yield say(wording.UNWATCHED, count=unwatched)


def _known_faults(evidence: Evidence, rules: list[Rule]) -> Iterator[Why]:
    """What a complaint or a generated case tests weighs nothing in any mean, so only a rule of its own sees it."""
    layout = evidence.layout
    for name in (name for name in layout.metrics if scorer_of(layout.suite, name).in_every_task):
        own = Rule(metric=name, max_failed=0)
        cells = evidence.cells(own)
        for rule in rules:
            if rule.counts_cases or rule.metric == name:
                cells &= ~evidence.cells(rule)
        failing = evidence.candidate.reviewed.at_worst(layout).standing(cells)[1]
        found = {wording.BROUGHT_BACK: failing & evidence.base.reviewed.standing(cells)[0]}
        if layout.suite.gate is None:
            found[wording.NEW_AND_FAILING] = failing & ~evidence.paired
        for pattern, cases in found.items():
            if ids := sorted(layout.ids[row] for row in np.flatnonzero(cases)):
                yield from (say(pattern, metric=name, count=len(ids)), wording.examples(ids))
        if any(cases.any() for cases in found.values()):
            yield say(wording.NO_RULE_DECIDES, rule=str(own))
            yield from _much_alike(evidence) if layout.suite.metrics[name].scorer == RECURRENCE else ()


def _much_alike(evidence: Evidence) -> Iterator[Why]:
    """That is why `recurrence` leaves an answer unscored."""
    layout, candidate = evidence.layout, evidence.candidate
    own = [layout.suite.metrics[name].scorer == RECURRENCE for name in layout.metrics]
    unscored = candidate.reviewed.gaps(layout)[:, own] & candidate.answered[:, None, : candidate.repeats]
    if ids := sorted(layout.ids[row] for row in np.flatnonzero(unscored.any(axis=(1, 2)))):
        yield from (say(wording.MUCH_ALIKE, count=len(ids)), wording.examples(ids))


def _baseline_errors(evidence: Evidence, base: Run) -> Iterator[Why]:
    layout = evidence.layout
    # That the baseline still has a fault of production's, or may have, says nothing against the candidate.
    needed = np.array([not scorer_of(layout.suite, name).in_every_task for name in layout.metrics], dtype=bool)
    missing = int(evidence.base.gaps(layout)[evidence.paired][:, needed].sum())
    scores = int(layout.applies[evidence.paired][:, needed].sum()) * evidence.base.repeats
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
