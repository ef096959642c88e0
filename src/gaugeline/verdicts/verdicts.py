"""What each rule makes of the evidence."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gaugeline.core.sentences import Why
from gaugeline.core.suite import VERDICTS, Rule, Verdict
from gaugeline.lib.stats.estimates import ALPHA, Change, stretch
from gaugeline.verdicts import wording
from gaugeline.verdicts.arrays import some
from gaugeline.verdicts.correcting import Corrected, Kappa
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.reported import reported_change, reported_level
from gaugeline.verdicts.safety import failures
from gaugeline.verdicts.shapes import RuleOutcome
from gaugeline.verdicts.significance import Level, levels
from gaugeline.verdicts.wording import as_written, number, say

Finding = tuple[Verdict, list[Why]]
MOST_CASES = 100  # that an outcome lists


def judge_all(evidence: Evidence, rules: Sequence[Rule]) -> list[RuleOutcome]:
    return [judge(evidence, *each) for each in zip(rules, levels(evidence, rules), strict=True)]


def judge(evidence: Evidence, rule: Rule, level: Level) -> RuleOutcome:
    verdict: Verdict
    cases: list[str] = []
    if rule.task is not None and rule.task not in evidence.layout.tasks:
        verdict, sentences = "review", [say(wording.NOT_IN_RUN, name=rule.task)]
    elif not evidence.selected(rule).any():
        verdict, sentences = "pass" if rule.counts_cases else "review", [say(wording.NO_CASES)]
    elif rule.counts_cases:
        verdict, sentences, cases = _count(evidence, rule)
    elif rule.needs_labels:
        verdict, sentences = _by_labels(evidence, rule, level)
    elif rule.compares:
        verdict, sentences = _drop(evidence, rule, level)
    else:
        verdict, sentences = _bound(evidence, rule, level)
    if verdict == "block" and rule.on_fail == "review":
        verdict, sentences = "review", [*sentences, say(wording.SOFTENED)]
    return outcome(rule, verdict, sentences, cases)


def outcome(rule: Rule | str, verdict: Verdict, sentences: list[Why], cases: Sequence[str] = ()) -> RuleOutcome:
    source = rule if isinstance(rule, Rule) else None
    why, listed = " ".join(map(str, sentences)), list(cases[:MOST_CASES])
    return RuleOutcome(rule=str(rule), verdict=verdict, why=why, cases=listed, source=source, sentences=sentences)


def amended(found: RuleOutcome, *sentences: Why, verdict: Verdict | None = None) -> RuleOutcome:
    """The outcome with more sentences, and perhaps another verdict."""
    return outcome(found.source or found.rule, verdict or found.verdict, [*found.sentences, *sentences], found.cases)


def worst(outcomes: Iterable[RuleOutcome]) -> Verdict:
    return VERDICTS[max((VERDICTS.index(each.verdict) for each in outcomes), default=0)]


def _exceeds(value: float, limit: float) -> bool:
    """By more than floating point can account for."""
    return value > limit and not math.isclose(value, limit, rel_tol=1e-9, abs_tol=1e-10)


def _drop(evidence: Evidence, rule: Rule, strictness: Level) -> Finding:
    measure = evidence.measure(rule)
    change = reported_change(measure, evidence.base, evidence.candidate)
    if change is None:
        return "review", [say(wording.NO_COST if rule.metric.startswith("cost") else wording.NO_DIFFERENCE)]
    upward = measure.rises_when_worse
    drop, possible = (change.delta, change.high) if upward else (-change.delta, -change.low)
    margin, (level, tests) = rule.max_drop or 0, strictness
    past, significant = _exceeds(drop, margin), change.p < level

    sentences = [_movement(change, margin)]
    if rule.max_drop is not None and _exceeds(drop, 0):
        sentences.append(say(wording.PAST_MARGIN if past else wording.WITHIN_MARGIN, margin=as_written(margin)))
    if past:
        pattern = wording.SIGNIFICANT if significant else wording.NOT_SIGNIFICANT
        sentences.append(say(pattern, p=wording.p_value(change.p, level)))
        if level < ALPHA:
            sentences.append(say(wording.CORRECTED, rules=tests, level=number(level, unlike=change.p)))
    if past and significant:
        return "block", sentences
    if possible > 0:
        sentences.append(say(wording.RISE_NOT_EXCLUDED if upward else wording.DROP_NOT_EXCLUDED, amount=possible))
    else:
        sentences.append(say(wording.WORSENING_EXCLUDED))
    return "review" if past and rule.max_drop is not None else "pass", sentences


def _movement(change: Change, margin: float) -> Why:
    amount = abs(change.delta)
    if not _exceeds(amount, 0):
        return say(wording.UNCHANGED, candidate=change.candidate)
    return say(
        wording.ROSE if change.delta > 0 else wording.FELL,
        amount=number(amount, unlike=margin),
        base=number(change.base, unlike=change.candidate),
        candidate=number(change.candidate, unlike=change.base),
    )


def _bound(evidence: Evidence, rule: Rule, strictness: Level) -> Finding:
    level = reported_level(evidence.measure(rule), evidence.candidate)
    if level is None:
        return "review", [say(wording.NO_COST if rule.metric.startswith("cost") else wording.NO_FIGURE)]
    floor, bound = rule.is_floor, rule.limit
    figures = {"value": number(level.value, unlike=bound), "bound": as_written(bound)}
    if not (_exceeds(bound, level.value) if floor else _exceeds(level.value, bound)):
        return "pass", [say(wording.MEETS_MIN if floor else wording.MEETS_MAX, **figures)]
    miss = say(wording.UNDER_MIN if floor else wording.OVER_MAX, **figures)
    if rule.allows_no_miss:
        return "block", [miss, say(wording.NO_MISS_ALLOWED)]
    ends = {"low": number(level.low, unlike=bound), "high": number(level.high, unlike=bound)}
    if level.high < bound if floor else level.low > bound:
        needed = abs((level.high if floor else level.low) - level.value) * stretch(strictness.p)
        sentences = [miss, say(wording.INTERVAL_PAST, **ends)]
        if abs(bound - level.value) > needed:
            return "block", sentences
        return "review", [*sentences, say(wording.MISS_CORRECTED, rules=strictness.tests, amount=needed)]
    return "review", [miss, say(wording.INTERVAL_REACHES, **ends)]


def _by_labels(evidence: Evidence, rule: Rule, level: Level) -> Finding:
    measure, base, candidate = evidence.measure(rule), evidence.base, evidence.candidate
    assert isinstance(measure, Corrected | Kappa)
    if isinstance(measure, Corrected) and rule.compares:
        measure = measure.shared(base, candidate)
    source = wording.CORRECTED_BY_BOTH if rule.compares else wording.CORRECTED_BY
    if isinstance(measure, Kappa):
        source = wording.KAPPA_OF_CANDIDATE
        if measure.lack(candidate) and not measure.lack(base):  # it is the judge's trait, and both had the same one
            source, candidate = wording.KAPPA_OF_BASELINE, base
    sides = [(base, wording.LABEL_BASELINE)] * rule.compares + [(candidate, wording.LABEL_CANDIDATE)]
    if lacks := [each for side, remedy in sides if (lack := measure.lack(side)) for each in (lack, say(remedy))]:
        return "review", lacks
    if isinstance(measure, Kappa) and measure.level(candidate) is None:
        return "review", [say(wording.KAPPA_UNDEFINED)]
    verdict, sentences = (_drop if rule.compares else _bound)(replace(evidence, candidate=candidate), rule, level)
    return verdict, [*sentences, say(source, base=measure.sampled(base), count=measure.sampled(candidate))]


def _count(evidence: Evidence, rule: Rule) -> tuple[Verdict, list[Why], list[str]]:
    counted = evidence.counted(rule)
    ids = evidence.ids(counted)
    cases = int(evidence.cells(rule).any(axis=1).sum())
    pattern = wording.REGRESSED if rule.compares else wording.FAILED
    sentences = [say(pattern, count=len(ids), cases=cases, allowed=rule.limit)]
    if ids:
        sentences.append(wording.examples(ids))
    intermittent = failures(evidence, evidence.cells(rule), newly=rule.compares).any & ~counted
    if uncleared := evidence.ids(intermittent):
        sentences += [say(wording.INTERMITTENT_UNDER_RULE, count=len(uncleared)), wording.examples(uncleared)]
    if cleared := int((evidence.counted(rule, confirmed=False) & ~counted & ~intermittent).sum()):
        sentences.append(say(wording.PASSED_AGAIN, count=cleared))
    raw = evidence.unreviewed().counted(rule)
    for said, cases_moved in ((wording.LABELS_CLEARED, raw & ~counted), (wording.LABELS_ADDED, counted & ~raw)):
        if cases_moved.any():
            sentences.append(say(said, count=int(cases_moved.sum())))
    # A rule about one metric is not about the cases that only other metrics score.
    selected, scored = evidence.rows(rule), some(evidence.layout.applies) & bool(cases)
    if not rule.compares and len(unseen := selected[~scored[selected]]):
        named = sorted(evidence.layout.ids[row] for row in unseen)
        sentences += [say(wording.NOT_COUNTED, count=len(named)), wording.examples(named)]
    doubtful = len(ids) + len(uncleared) > rule.limit or not (cases or rule.compares)
    return "block" if len(ids) > rule.limit else "review" if doubtful else "pass", sentences, ids + uncleared
