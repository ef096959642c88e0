"""What a comparison could have shown, how often noise trips its rules, and what would settle it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # it loads `special` on first use

from gaugeline.core.suite import Rule
from gaugeline.lib.stats.estimates import ALPHA, Change, Floats, Mask, Noise, sigmas
from gaugeline.verdicts import wording
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.reported import Measure
from gaugeline.verdicts.scores import Scores
from gaugeline.verdicts.shapes import RuleOutcome, Sensitivity
from gaugeline.verdicts.significance import levels
from gaugeline.verdicts.verdicts import amended
from gaugeline.verdicts.wording import say

DRAWS = 4000
MOST_CASES_TRACED = 2000  # enough to tell how far two figures' noise goes together
MOST_CASES = 1_000_000
MOST_REPEATS = 20


@dataclass
class _Figure:
    change: Change
    drop: float
    possible: float  # the largest drop within its interval
    noise: Noise
    pattern: Floats  # each answer's part in the noise


def assess(evidence: Evidence, outcomes: Sequence[RuleOutcome]) -> tuple[list[RuleOutcome], Sensitivity]:
    """The rules' outcomes, each with its sensitivity, and that of the whole gate."""
    rules = [each.source for each in outcomes if each.source]
    strays = _strays(evidence)
    figures = {
        number: figure
        for number, rule in enumerate(rules)
        if rule.compares and not rule.counts_cases and (figure := _figure(evidence, evidence.measure(rule), strays))
    }
    chance = np.random.default_rng(0)
    draws = dict(zip(figures, _together([each.pattern for each in figures.values()], chance), strict=True))
    stopped, blocked = np.zeros((2, len(rules), DRAWS), dtype=bool)
    assessed = list(outcomes)
    for number, (rule, level) in enumerate(zip(rules, levels(evidence, rules), strict=True)):
        if figure := figures.get(number):
            drops = draws[number] * figure.noise.spread
            stopped[number] = drops > (rule.max_drop or 0)
            blocked[number] = stopped[number] & (drops > figure.noise.threshold(level.p))
            if rule.no_significant_drop:
                stopped[number] = blocked[number]
            found = _to_settle(evidence, rule, figure, level.p)
            found.detectable = figure.noise.detectable(level.p)
        elif rule.condition == "max_regressed" and (expected := _chance_regressions(evidence, rule)) is not None:
            stopped[number] = blocked[number] = chance.random(DRAWS) < scipy.special.pdtrc(rule.limit, expected)
            found = Sensitivity()
        else:
            continue
        blocked[number] &= rule.on_fail == "block"
        found.noise_review, found.noise_block = _rates(stopped[number], blocked[number])
        assessed[number] = _told(outcomes[number], found)

    overall = _figure(evidence, Scores(evidence.layout, np.flatnonzero(evidence.paired), every_task=True), strays)
    whole = Sensitivity(detectable=overall.noise.detectable(ALPHA) if overall else None)
    if any(each.sensitivity for each in assessed):
        whole.noise_review, whole.noise_block = _rates(stopped.max(axis=0), blocked.max(axis=0))
    if not any(each.verdict == "block" for each in assessed):
        doubts = [each for each in assessed if each.verdict == "review"] or assessed
        needs = [each.sensitivity for each in doubts if each.sensitivity and each.sensitivity.cases_needed]
        whole.cases_needed = max((each.cases_needed or 0 for each in needs), default=None)
        if all(each.repeats_needed for each in needs):
            whole.repeats_needed = max((each.repeats_needed or 0 for each in needs), default=None)
    return assessed, whole


def _rates(stopped: Mask, blocked: Mask) -> tuple[float, float]:
    return round(float((stopped & ~blocked).mean()), 3), round(float(blocked.mean()), 3)


def _told(found: RuleOutcome, sensitivity: Sensitivity) -> RuleOutcome:
    sentences = []
    if found.verdict == "review" and sensitivity.cases_needed:
        sentences.append(say(wording.CASES_WOULD_SETTLE, cases=sensitivity.cases_needed))
        if sensitivity.repeats_needed:
            sentences.append(say(wording.REPEATS_WOULD_SETTLE, repeats=sensitivity.repeats_needed))
    told = amended(found, *sentences)
    told.sensitivity = sensitivity
    return told


def _strays(evidence: Evidence) -> Floats | None:
    """By case, metric and answer of either run: how far it lies from its case's mean in that run.

    Scaled so that the squares of a case add up to the variance of one answer. None if few cases were repeated.
    """
    sides = (evidence.base, evidence.candidate)
    freedom = sum(np.maximum(side.scored.sum(axis=2) - 1, 0) for side in sides)
    if 2 * np.count_nonzero(freedom) <= evidence.layout.applies[evidence.paired].sum():
        return None
    apart = np.concatenate([side.values[:, :, : side.repeats] - side.means[:, :, None] for side in sides], axis=2)
    strays: Floats = np.nan_to_num(apart) / np.sqrt(np.maximum(freedom, 1))[:, :, None]
    return strays


def _figure(evidence: Evidence, measure: Measure, strays: Floats | None) -> _Figure | None:
    base, candidate = evidence.base, evidence.candidate
    if not (change := measure.change(base, candidate)):
        return None
    drop, possible = (change.delta, change.high) if measure.rises_when_worse else (-change.delta, -change.low)
    if not isinstance(measure, Scores):
        spread = (change.high - change.low) / 2 / sigmas(ALPHA)
        return _Figure(change, drop, possible, Noise(spread, spread), np.zeros(0))

    rows, columns, weights = measure.rows, measure.columns, measure.weights(base, candidate)
    assert weights is not None
    # A run that stopped early stands for the whole run, whose verdict it foresaw.
    share = float((~candidate.fair(measure.bearing).unasked[measure.bearing, 0]).mean())
    moved = 100 * (weights * np.nan_to_num(candidate.means - base.means)[rows, columns]).sum(axis=1)
    unit = evidence.layout.unit[rows]
    seen, step = np.bincount(unit, moved), 100 * share * float((np.bincount(unit, weights.sum(axis=1)) ** 2).sum())
    if strays is None:  # then flakiness cannot be told from change; but what went only one way is no noise
        gains, losses = seen[seen > 0].sum(), -seen[seen < 0].sum()
        parts = moved[:, None] * math.sqrt(2 * min(gains, losses) / (gains + losses) if change.p < ALPHA else 1)
        per_answer = None
    else:
        parts = 100 * (weights[:, :, None] * strays[rows, columns]).sum(axis=1)
        per_answer = share * float((parts**2).sum())
        parts *= math.sqrt(1 / base.repeats + 1 / candidate.repeats)
    sizes = np.sqrt((parts**2).sum(axis=1))
    noise = Noise(
        spread=math.sqrt(share * float((sizes**2).sum())),
        seen=math.sqrt(share * float((seen**2).sum())),
        step=step,
        grain=share * float((sizes**2).sum() / (sizes.sum() or 1)),
        per_answer=per_answer,
    )
    pattern = np.zeros((min(MOST_CASES_TRACED, len(evidence.paired)), parts.shape[1]))
    pattern[rows[rows < len(pattern)]] = parts[rows < len(pattern)]
    return _Figure(change, drop, possible, noise, pattern.ravel())


def _together(patterns: list[Floats], chance: "np.random.Generator") -> Floats:
    """Standard normal draws for each figure, correlated as far as the figures rest on the same answers."""
    if not patterns:
        return np.zeros((0, DRAWS))
    table = np.zeros((len(patterns), max(map(len, patterns))))
    for row, pattern in zip(table, patterns, strict=True):
        row[: len(pattern)] = pattern / (np.linalg.norm(pattern) or 1)
    correlation = table @ table.T
    np.fill_diagonal(correlation, 1 + 1e-9)
    draws: Floats = np.linalg.cholesky(correlation) @ chance.standard_normal((len(patterns), DRAWS))
    return draws


def _to_settle(evidence: Evidence, rule: Rule, figure: _Figure, level: float) -> Sensitivity:
    """A drop past the margin is settled once it is significant; one within it, once the interval is within it too."""
    rows, drop, change = evidence.bearing(rule), figure.drop, figure.change
    if (margin := rule.max_drop) is None or evidence.candidate.due is not None or rule.corrected:
        return Sensitivity()
    past = drop > margin + 1e-9
    if change.p < level if past else figure.possible <= margin:
        return Sensitivity()
    need = figure.noise.to_show(drop, level) if past else figure.noise.to_exclude(margin - drop)
    cases = len(rows) * max(need.times_the_cases(), 1.1)
    if cases > MOST_CASES:
        return Sensitivity()
    rounding = 10 ** max(int(math.log10(cases)) - 1, 0)
    more = range(max(evidence.base.repeats, evidence.candidate.repeats) + 1, MOST_REPEATS + 1)
    return Sensitivity(
        cases_needed=math.ceil(cases / rounding) * rounding, repeats_needed=next(filter(need.met_by, more), None)
    )


def _chance_regressions(evidence: Evidence, rule: Rule) -> float | None:
    """How many flaky cases may be expected to pass every time in one run, and fail every time in the next."""
    base, candidate, cells = evidence.base, evidence.candidate, evidence.cells(rule)
    orders = math.comb(base.repeats + candidate.repeats, base.repeats)
    if min(base.repeats, candidate.repeats) < 2 or candidate.due is not None:
        return None
    (passed, failed), (passes, fails) = base.outcomes(cells), candidate.outcomes(cells)
    # Their answers, in another order, would have been a regression.
    near = (passed + passes == base.repeats) & (failed + fails == candidate.repeats) & (passed * failed > 0)
    return float(near.sum()) / (orders - 2)
