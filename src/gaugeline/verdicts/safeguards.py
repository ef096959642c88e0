"""The checks that hold under any rules.

Each gives nothing, or its findings: sentences, masks of the cases that it is about, and rules that would accept it.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gaugeline.core.run import MAX_BASELINE_GAPS, Run, Selection
from gaugeline.core.sentences import Why
from gaugeline.core.suite import Rule
from gaugeline.lib.stats.estimates import Change, Mask
from gaugeline.runs.rules import scorer_of
from gaugeline.verdicts import new_cases, safety, titles, wording
from gaugeline.verdicts.arrays import some
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.headline import CHANGES, PLAIN, with_cause
from gaugeline.verdicts.implicit_rules import ImplicitRule, implicit_rules
from gaugeline.verdicts.pairing import Pairing
from gaugeline.verdicts.rules import loosened
from gaugeline.verdicts.scores import Scores
from gaugeline.verdicts.shapes import RuleOutcome
from gaugeline.verdicts.verdicts import judge_all
from gaugeline.verdicts.wording import say

Findings = Iterable[Why | Mask | Rule]

RECURRENCE = "recurrence"
MAX_UNWATCHED_GAPS = 0.01  # of all scores: the default margin of one point
MOST_DROPS = 3  # that are described


def on_answers(evidence: Evidence, outcomes: Sequence[RuleOutcome]) -> dict[str, Findings]:
    """By name, the safeguards that need only the two runs' answers and scores. `outcomes` are those of the rules."""
    rules = [each.source for each in outcomes if each.source]
    passing = [each.source for each in outcomes if each.source and each.verdict == "pass"]
    blocking = [each.source for each in outcomes if each.source and each.verdict == "block"]
    broken: dict[str, list[tuple[ImplicitRule, Change]]] = {}
    holding = []
    for each in implicit_rules(evidence, rules, blocking):
        if change := each.broken(evidence):
            broken.setdefault(each.safeguard, []).append((each, change))
        elif isinstance(each.measure, Scores):
            holding.append(each)
    return {
        "errors": _errors(evidence, rules, passing, holding),
        "known_faults": _known_faults(evidence, rules),
        "safety": safety.safeguard(evidence, rules),
        "new_cases": new_cases.safeguard(evidence, rules),
        **{name: _drops(evidence, own) if name == "score_drop" else _rises(own) for name, own in broken.items()},
    }


def on_runs(
    evidence: Evidence, rules: Sequence[Rule], base: Run, candidate: Run, pairing: Pairing
) -> dict[str, Findings]:
    """By name, the safeguards on how the two runs were made."""
    return {
        "baseline_errors": _baseline_errors(evidence, base),
        "partial_run": _partial(base, candidate, pairing),
        "dataset_changed": _dataset_changed(pairing),
        "looser_rules": _looser(base, candidate, rules),
    }


def _drops(evidence: Evidence, broken: list[tuple[ImplicitRule, Change]]) -> Findings:
    # Roughly by how many standard errors it fell, so that the broadest figure with the whole drop comes first.
    broken = sorted(broken, key=lambda each: round(each[1].delta * math.sqrt(len(each[0].measure.bearing)), 6))
    for place, (each, change) in enumerate(broken[:MOST_DROPS]):
        assert isinstance(each.measure, Scores)
        cells, own = np.zeros_like(evidence.layout.applies), (each.measure.rows, each.measure.columns)
        cells[own] = evidence.layout.applies[own]
        fell = say(CHANGES[wording.FELL], subject=each.title, **wording.from_and_to(change))
        if place:
            yield say(PLAIN, change=fell)
        else:
            yield with_cause(evidence, fell, cells, newly=True, name_task=each.subject.task is None)
            lost = some(cells & (evidence.candidate.means < evidence.base.means))
    if len(broken) > MOST_DROPS:
        yield say(wording.MORE_FELL, count=len(broken) - MOST_DROPS)
    yield lost
    yield from _would_accept(*broken[0])


def _rises(broken: list[tuple[ImplicitRule, Change]]) -> Findings:
    for each, change in [each for each in broken if each[0].subject.task is None] or broken[:MOST_DROPS]:
        name = each.subject.metric
        amounts = {key: titles.with_unit(name, value) for key, value in wording.from_and_to(change).items()}
        rose = say(CHANGES[wording.ROSE], subject=each.title, **amounts)
        yield say(PLAIN, change=rose)
    yield from _would_accept(*broken[0])


def _would_accept(broken: ImplicitRule, change: Change) -> Iterator[Rule]:
    """Suggests a margin of the change, rounded up to two digits."""
    step = 10 ** (math.floor(math.log10(abs(change.delta))) - 1)
    margin = float(f"{math.ceil(abs(change.delta) / step - 1e-9) * step:.2g}")
    if broken.dataset is None:  # no rule selects a dataset
        yield broken.subject.model_copy(update={"max_drop": margin})


def _errors(evidence: Evidence, rules: list[Rule], passing: list[Rule], holding: list[ImplicitRule]) -> Findings:
    layout, candidate = evidence.layout, evidence.candidate
    gaps = candidate.gaps(layout).sum(axis=2)
    scores = int(layout.applies.sum(axis=1) @ (~candidate.unasked).sum(axis=1))
    if not gaps.any():
        return
    if (untested := safety.untested(evidence, rules)).any():
        yield wording.counted(wording.NEGATIVES_UNTESTED, int(untested.sum()))
        yield untested
    at_worst = evidence.at_worst()
    judged = zip(rules, judge_all(at_worst, rules), strict=True)
    broken = [rule for rule, found in judged if rule in passing and found.verdict != "pass"]
    falling = None if broken else next((each for each in holding if each.broken(at_worst)), None)
    watched = np.logical_or.reduce([np.zeros_like(layout.applies), *map(evidence.cells, rules)])
    unwatched = int(gaps[~watched].sum())
    too_many = unwatched > (MAX_UNWATCHED_GAPS * scores if rules else 0)
    if broken or falling or too_many:
        yield from _failed_calls(evidence)
        yield say(wording.SCORES_MISSING, missing=int(gaps.sum()), scores=scores)
    if broken:
        yield say(wording.FAILS_AT_WORST, rules=", ".join(map(str, broken)))
        yield from _much_alike(evidence)
    if falling:
        yield say(wording.FALLS_AT_WORST, subject=falling.title)
    if too_many:
        yield say(wording.UNWATCHED, count=unwatched)


def _failed_calls(evidence: Evidence) -> Iterator[Why]:
    layout, candidate = evidence.layout, evidence.candidate
    asked, failed = (each[:, : candidate.repeats] for each in (candidate.asked, candidate.asked & ~candidate.answered))
    if tasks := {layout.tasks[number] for number in np.unique(layout.task[some(failed)])}:
        task = tasks.pop() if len(tasks) == 1 < len(layout.tasks) else None
        pattern = wording.CALLS_FAILED_IN_TASK if task else wording.CALLS_FAILED
        yield say(pattern, count=int(failed.sum()), calls=int(asked.sum()), task=task or "")


def _known_faults(evidence: Evidence, rules: list[Rule]) -> Findings:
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
            if cases.any():
                yield say(pattern, metric=name, count=int(cases.sum()))
                yield cases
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


def _looser(base: Run, candidate: Run, applied: Sequence[Rule]) -> Iterator[Why]:
    """Rules given to the gate on purpose may be looser. A change must not loosen the rules that judge it."""
    name_now = {signature: name for name, signature in candidate.signatures.items()}
    renamed = {old: name_now.get(each, old) for old, each in base.signatures.items() if old not in candidate.signatures}
    before = [rule.model_copy(update={"metric": renamed.get(rule.metric, rule.metric)}) for rule in base.suite.rules]
    lost = loosened(before, applied)
    if lost and loosened(before, candidate.suite.rules):
        yield say(wording.RULES_LOOSER, rules=", ".join(map(str, lost)))
