"""The method of `--stop-early`: from the answers so far, which verdicts the whole run could still come to.

All is worked out from the answers alone, so whoever compares the runs later finds what stopped the candidate.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gaugeline.core.sentences import Why
from gaugeline.core.suite import RATES, VERDICTS, Rule
from gaugeline.lib.stats.estimates import ALPHA, Ints, Mask, stretch
from gaugeline.lib.stats.sequential import LOOK_SHARE, WIDER
from gaugeline.verdicts import new_cases, safety, wording
from gaugeline.verdicts.arrays import CONFIRMED_AFTER, Observed, some
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.implicit_rules import ImplicitRule, implicit_rules
from gaugeline.verdicts.reported import Measure
from gaugeline.verdicts.scores import Scores
from gaugeline.verdicts.shapes import RuleOutcome
from gaugeline.verdicts.significance import Level, levels
from gaugeline.verdicts.verdicts import amended, judge
from gaugeline.verdicts.wording import say

PASS, REVIEW, BLOCK = range(len(VERDICTS))

FEWEST_RESAMPLED = 100  # answers; fewer may well hold none of the slowest twentieth


class Outlook(NamedTuple):
    """The best and the worst verdict that a rule may still come to, as places in `VERDICTS`."""

    best: int
    worst: int


def next_answers(evidence: Evidence, rules: Sequence[Rule], room: float | None = None) -> Mask:
    """By case and repeat, what to ask before the next look. Nothing, once the gate's verdict is settled.

    `room` is how far `overall` may drop before the slide from an earlier baseline is too long.
    """
    candidate = evidence.candidate
    assert candidate.due is not None
    wanted: Mask = (candidate.due == 0) | (not rules)
    for rule in rules:
        if rule.counts_cases:
            wanted |= _uncleared(evidence, rule)
    if not (candidate.unasked & (candidate.due == 0)).any():
        outlooks = [_outlook(evidence, *each) for each in zip(rules, levels(evidence, rules), strict=True)]
        certain = max((each.best for each in outlooks), default=PASS)
        watched = list(zip(rules, outlooks, strict=True))
        if room is not None and may_exceed(evidence, room):
            watched.append((Rule(max_drop=0), Outlook(PASS, REVIEW)))
        unsettled = [(rule, each) for rule, each in watched if each.worst > certain and not rule.counts_cases]
        implicit: list[ImplicitRule] = []
        if certain == PASS:
            going_on = np.zeros_like(evidence.paired)
            for rule, _ in unsettled:
                going_on[evidence.bearing(rule)] = True
            certain, implicit = _implicit_outlook(evidence, rules, going_on)
        for rule in (rule for rule, each in unsettled if each.worst > certain):
            rows = evidence.bearing(rule, paired_only=False)  # added cases too, for the run's own figures
            wanted[rows] |= candidate.due[rows] <= candidate.last_look(evidence.bearing(rule)) + 1
        for rows in (each.measure.bearing for each in implicit if certain == PASS):
            wanted[rows] |= candidate.due[rows] <= candidate.last_look(rows) + 1
        if certain == PASS and not (wanted & candidate.unasked).any():
            wanted |= safety.must_ask(evidence)
    wanted &= candidate.unasked
    wanted[:, 1:] &= ~wanted[:, 0].any()  # every case once before any twice
    return wanted


def may_exceed(evidence: Evidence, room: float) -> bool:
    """Whether unasked answers could leave `overall` down by more than `room`, which may be negative."""
    rule = Rule.model_construct(max_drop=room)
    unasked = evidence.candidate.unasked[evidence.bearing(rule)]
    return bool(unasked.any()) and _foreseen(evidence, rule, Level()).worst > PASS


def judge_sample(evidence: Evidence, rules: Sequence[Rule]) -> list[RuleOutcome]:
    """For a candidate that stopped early. A rule that its answers do not settle asks for review."""
    outcomes = []
    for rule, level in zip(rules, levels(evidence, rules), strict=True):
        found = judge(evidence, rule, level)
        unasked = evidence.candidate.unasked[evidence.bearing(rule)]
        if rule.counts_cases:
            settled = not _uncleared(evidence, rule).any()
        else:
            settled = len(set(_outlook(evidence, rule, level))) == 1
        if not settled:
            found = amended(found, say(wording.NOT_SETTLED), verdict="review")
        elif unasked.any() and not rule.counts_cases:
            settling = say(wording.SETTLED_EARLY, asked=int((~unasked).sum()), planned=unasked.size)
            found = amended(found, settling)
        outcomes.append(found)
    return outcomes


def unfinished(evidence: Evidence, rules: Sequence[Rule]) -> Iterator[Why]:
    """What a candidate that stopped early would still have to ask for a pass, as when it meets another baseline."""
    if (safety.must_ask(evidence) & evidence.candidate.unasked).any():
        yield say(wording.NOT_ALL_ASKED)
    for each in _implicit_outlook(evidence, rules, np.zeros_like(evidence.paired))[1][:1]:
        yield say(wording.DROP_NOT_RULED_OUT, subject=each.title)


def _implicit_outlook(evidence: Evidence, rules: Sequence[Rule], going_on: Mask) -> tuple[int, list[ImplicitRule]]:
    """The verdict that the safeguards are sure to give at least, and the implicit rules that are not sure to hold.

    Those that rest only on cases in `going_on` are skipped, since these are being asked further in any case.
    """
    if any(isinstance(each, Why) for check in (safety, new_cases) for each in check.safeguard(evidence, rules)):
        return REVIEW, []
    # Missing scores count at their worst, as the safeguard on errors will count them.
    at_worst = evidence.at_worst() if evidence.candidate.gaps(evidence.layout).any() else evidence
    unsettled = []
    for each in implicit_rules(evidence, rules):
        side, rows = at_worst if isinstance(each.measure, Scores) else evidence, each.measure.bearing
        if not side.candidate.unasked[rows].any():
            if each.broken(side):
                return REVIEW, []
            continue
        if going_on[rows].all():
            continue
        forecast, may_fire = _forecast(side, each.subject, each.measure, rows), False
        # No broken case can hide once all were asked, although the interval of a small group is still wide.
        if forecast and forecast.asked == 1 and forecast.now.harm < each.limits[0].amount / 2:
            continue
        for amount, level in each.limits:
            rule = each.subject.model_copy(update={"max_drop": max(amount - 1e-9, 0)})
            (best, worst), fires = _verdicts(forecast, rule, Level(level or ALPHA)), BLOCK if level else REVIEW
            if best >= fires:
                return REVIEW, [each]
            may_fire |= worst >= fires
        unsettled += [each] * may_fire
    return PASS, unsettled


def _uncleared(evidence: Evidence, rule: Rule) -> Mask:
    """The next answer of each case that the rule might count. One pass clears a case."""
    cells, unasked = evidence.cells(rule), evidence.candidate.unasked
    at_risk = some(cells) & (evidence.candidate.outcomes(cells)[0] == 0)
    if rule.compares:
        at_risk &= evidence.base.standing(cells)[0]
    upcoming: Mask = at_risk[:, None] & unasked & (unasked.cumsum(axis=1) == 1)
    return upcoming


def _outlook(evidence: Evidence, rule: Rule, level: Level) -> Outlook:
    candidate, rows = evidence.candidate, evidence.bearing(rule)
    if rule.counts_cases:
        if not candidate.asked[evidence.counted(rule), max(candidate.repeats, CONFIRMED_AFTER) - 1].all():
            return Outlook(PASS, BLOCK)
    elif candidate.unasked[rows].any():
        if rule.needs_labels:  # only people can settle it, and they draw their sample from the whole run
            return Outlook(PASS, BLOCK)
        best, worst = _foreseen(evidence, rule, level)
        if best == PASS and candidate.gaps(evidence.layout)[rows].any():  # as the safeguard on errors will see it
            doubted = _foreseen(evidence.at_worst(), rule, level)
            best, worst = min(doubted.best, REVIEW), max(worst, min(doubted.worst, REVIEW))
        return Outlook(best, worst)
    verdict = VERDICTS.index(judge(evidence, rule, level).verdict)
    return Outlook(verdict, verdict)


@dataclass
class _Reading:
    """How bad a figure is, as a drop or as the miss of a bound, and how far its interval reaches either way."""

    harm: float
    better: float
    worse: float
    p: float | None = None


def _read(evidence: Evidence, rule: Rule, measure: Measure) -> _Reading | None:
    if rule.compares:
        if not (change := measure.change(evidence.base, evidence.candidate)):
            return None
        above, below = change.high - change.delta, change.delta - change.low
        if measure.rises_when_worse:
            return _Reading(change.delta, below, above, change.p)
        return _Reading(-change.delta, above, below, change.p)
    if not (found := measure.level(evidence.candidate)):
        return None
    above, below = found.high - found.value, found.value - found.low
    if rule.condition == "max":
        return _Reading(found.value - rule.limit, below, above)
    return _Reading(rule.limit - found.value, above, below)


@dataclass
class _Forecast:
    """A reading, and how far the unasked answers could move it either way."""

    now: _Reading
    better: float
    worse: float
    asked: float  # the share of its cases that were asked at least once


def _foreseen(evidence: Evidence, rule: Rule, level: Level) -> Outlook:
    return _verdicts(_forecast(evidence, rule, evidence.measure(rule), evidence.bearing(rule)), rule, level)


def _forecast(evidence: Evidence, rule: Rule, measure: Measure, rows: Ints) -> _Forecast | None:
    """The figure's interval is narrowed to the part of its uncertainty that the unasked answers could resolve."""
    sample = evidence.candidate.fair(rows)
    asked = ~sample.unasked[rows]
    exact = isinstance(measure, Scores) or rule.metric in RATES
    now = _read(evidence, rule, measure) if exact or asked.sum() >= FEWEST_RESAMPLED else None
    if now is None:
        return None
    open_share = math.sqrt(1 - asked.sum(axis=1).mean() / sample.repeats)
    if asked[:, 0].all():
        open_share = math.sqrt(1 - 1 / (1 / asked.sum(axis=1)).mean() / sample.repeats)
    wobble = _wobble(measure, sample, rows)
    better, worse = (min(reach * open_share, wobble) for reach in (now.better, now.worse))
    return _Forecast(now, better, worse, float(asked[:, 0].mean()))


def _verdicts(forecast: _Forecast | None, rule: Rule, level: Level) -> Outlook:
    harshest = BLOCK if rule.on_fail == "block" else REVIEW
    if forecast is None:
        return Outlook(PASS, harshest)
    now, better, worse = forecast.now, forecast.better, forecast.worse
    # What the whole run will need for significance: at least, if repeats calm it; at most, if they do not.
    needed = 0 if rule.allows_no_miss else stretch(level.p)
    least = needed * math.sqrt(max(min(now.better**2 - better**2, now.worse**2 - worse**2), 0))
    most = needed * now.better * math.sqrt(forecast.asked)

    def verdict(harm: float, *, significant: bool) -> int:
        if harm <= (rule.max_drop or 0):
            return PASS
        return harshest if significant else PASS if rule.no_significant_drop else REVIEW

    def significant(*, early: bool) -> bool:
        """With `early`, as the verdict on a stopped run will have it."""
        if now.p is None:
            return now.harm > now.better * stretch(level.p) * (WIDER if early else 1)
        return now.p < level.p * (LOOK_SHARE if early else 1)

    if rule.allows_no_miss:
        return Outlook(verdict(now.harm, significant=True), harshest)
    low = now.harm - better * stretch(ALPHA if rule.max_drop is not None else level.p)
    high = now.harm + worse
    return Outlook(
        verdict(low, significant=low > most and significant(early=True)),
        verdict(high, significant=high > least or (now.harm > 0 and significant(early=False))),
    )


def _wobble(measure: Measure, sample: Observed, rows: Ints) -> float:
    """How far further repeats may move the figure, judged by the cases that were asked twice. Unknown before that."""
    asked = ~sample.unasked[rows]
    if not asked[:, 1:].any():
        return math.inf
    twice = sample.asked[:, 1:2]
    first, second = (sample.only(twice & (np.arange(sample.repeats) == repeat)) for repeat in (0, 1))
    if not (between := measure.change(first, second)):
        return math.inf
    left = (1 / asked.sum(axis=1)).mean() - 1 / sample.repeats
    return (between.high - between.low) / 2 * math.sqrt(asked[:, 1].mean() * left / 2)
