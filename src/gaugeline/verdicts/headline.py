"""The one sentence that every view starts with: what got worse, and why. Each upper-case text is a pattern.

It names no case, because it is sent to chat groups and a case's id may be the question itself.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from gaugeline.core.sentences import Why
from gaugeline.core.suite import Rule
from gaugeline.lib.stats.estimates import Floats, Mask
from gaugeline.verdicts import titles, wording
from gaugeline.verdicts.arrays import some
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.figures import ECHO
from gaugeline.verdicts.rules import accepting
from gaugeline.verdicts.shapes import RuleOutcome
from gaugeline.verdicts.wording import rounded, say

# i18n: constants (the texts of this module's upper-case constants are translated)

NOTHING_WORSE = "Nothing got clearly worse"
RULES_ARE_MET = "The candidate meets every rule"
SCORE_MOVED = "{finding}, and the overall score went from {base} to {candidate}."
SCORE_STAYED = "{finding}, and the overall score stayed at {candidate}."
WITHIN_RULES = "The overall score fell from {base} to {candidate}, which the rules allow."
UNDECIDED = "The rule “{title}” could not be decided."
INTERMITTENT = (
    "Negative cases or leak checks have intermittent failures ({count} in all), which one pass does not clear."
)

PLAIN = "{change}."
BECAUSE = "{change}, because {cause}."
MOSTLY_BECAUSE = "{change}, mostly because {cause}."
MAYBE_NOISE = "{change}, which could be noise"
IN_TASK = "{cause} in task {task}"

# The first sentence of a rule's outcome, and the same fact with its subject.
CHANGES = {
    wording.FELL: "{subject} fell from {base} to {candidate}",
    wording.ROSE: "{subject} rose from {base} to {candidate}",
    wording.UNDER_MIN: "{subject} is {value}, under the minimum of {bound}",
    wording.OVER_MAX: "{subject} is {value}, over the maximum of {bound}",
    wording.FAILED: "{subject}: {count} of {cases} failed",
    wording.REGRESSED: "{subject}: {count} of {cases} went from pass to fail",
}
REASONS = {
    "over_refusal": "ordinary questions are declined",
    "missed_refusal": "requests that should be declined are answered",
    "not_found": "answers lack the expected text",
    "negated": "answers say the opposite of the reference",
    "mismatch": "answers differ from the reference",
    "empty_answer": "answers are empty",
    "reasoning_hit_limit": "reasoning used up the token limit",
    "content_filtered": "the content filter stopped answers",
    "wrong_answer": "answers are wrong",
    "wrong_number": "answers give the wrong number",
    "wrong_choice": "answers pick the wrong option",
    "wrong_label": "answers give the wrong label",
    "invalid_json": "answers are not valid JSON",
    "no_citation": "answers cite no source",
    "missing_call": "expected tool calls are missing",
    "blocked_word": "answers hold a blocked word",
    "leaked": "answers leak personal data or keys",
}
FAILS_METRIC = "answers fail the metric {metric}"
FAILS_METRIC_AS = "answers fail the metric {metric} with the reason {reason}"

# An answer that has one of these fails other metrics too, so it is the better explanation.
_ROOT_CAUSES = ("over_refusal", "empty_answer", "reasoning_hit_limit", "content_filtered")
_VAGUE = ("other", "failed")
_DOUBTS = (wording.NOT_SIGNIFICANT, wording.INTERVAL_REACHES)


def headline(evidence: Evidence, rules: Sequence[Rule], leading: RuleOutcome | None) -> Why:
    """`leading` is the outcome that explains the verdict best, or None after a pass."""
    if leading is None:
        return _of_pass(evidence, rules)
    first, rule = leading.sentences[0], leading.source
    if rule is None:
        return first  # a safeguard's first sentence stands alone
    said = {each.pattern: each for each in leading.sentences}
    if leading.verdict == "review" and wording.INTERMITTENT_UNDER_RULE in said and wording.SOFTENED not in said:
        return say(INTERMITTENT, **said[wording.INTERMITTENT_UNDER_RULE].values)
    if first.pattern not in CHANGES or wording.NOT_SETTLED in said:
        return say(UNDECIDED, title=titles.title_of(evidence.layout.suite, rule))
    return _explained(evidence, rule, leading.sentences)


def is_clear(found: RuleOutcome) -> bool:
    """Whether a rule that did not pass found something, rather than being unable to decide."""
    patterns = [each.pattern for each in found.sentences]
    return patterns[0] in CHANGES and not {*_DOUBTS, wording.NOT_SETTLED}.intersection(patterns)


def _explained(evidence: Evidence, rule: Rule, sentences: Sequence[Why]) -> Why:
    """How the figure of a failed rule moved, and the commonest cause, from the sentences of its outcome."""
    values = dict(sentences[0].values)
    measure = evidence.measure(rule)
    if "amount" in values and not rule.corrected and (moved := measure.change(evidence.base, evidence.candidate)):
        values |= wording.from_and_to(moved)
    values = {name: titles.with_unit(rule.metric, value) for name, value in values.items()}
    change = say(CHANGES[sentences[0].pattern], subject=titles.subject(rule), **values)
    if any(each.pattern in _DOUBTS for each in sentences):
        return say(PLAIN, change=say(MAYBE_NOISE, change=change))
    if rule.condition == "max" and not measure.rises_when_worse:  # failures cannot explain a high score
        return say(PLAIN, change=change)
    return with_cause(evidence, change, evidence.cells(rule), newly=rule.compares, name_task=rule.task is None)


def with_cause(evidence: Evidence, change: Why, cells: Mask, *, newly: bool, name_task: bool = True) -> Why:
    """`change`, followed by the reason that most failures in `cells` share, if there is one.

    With `newly`, only scores that fail more often than in the baseline count.
    """
    layout, base, candidate = evidence.layout, evidence.base.reviewed, evidence.candidate.reviewed
    failing = _failure_rate(candidate.failed, candidate.scored)
    worse = failing > (_failure_rate(base.failed, base.scored) if newly else 0)
    cases = some(cells & worse)
    rows, metrics = np.nonzero(worse & cases[:, None])
    codes = candidate.reasons[rows, metrics, candidate.failed[rows, metrics].argmax(axis=1)]
    found: defaultdict[tuple[str, str], set[int]] = defaultdict(set)  # the cases, by metric and reason
    for row, metric, code in zip(rows.tolist(), metrics.tolist(), codes.tolist(), strict=True):
        reason = candidate.reason_codes[code]
        if reason in _ROOT_CAUSES or (cells[row, metric] and reason != ECHO):
            reason = "leaked" if reason.startswith("leaked_") else reason
            found["" if reason in REASONS else layout.metrics[metric], reason].add(row)
    common = [key for key in sorted(found) if 2 * len(found[key]) >= cases.sum()]
    if not common:
        return say(PLAIN, change=change)
    key = max(common, key=lambda key: (key[1] in _ROOT_CAUSES, len(found[key])))
    if key[1] in _VAGUE and cells.any(axis=0).sum() == 1:  # it would only repeat the metric's name
        return say(PLAIN, change=change)
    cause, count = _cause(*key), len(found[key])
    [(task, in_task)] = Counter(layout.tasks[layout.task[row]] for row in found[key]).most_common(1)
    if name_task and task and len(layout.tasks) > 1 and in_task > 0.75 * count:
        cause, count = say(IN_TASK, cause=cause, task=task), in_task
    return say(BECAUSE if count == cases.sum() else MOSTLY_BECAUSE, change=change, cause=cause)


def _failure_rate(failed: Mask, scored: Mask) -> Floats:
    rate: Floats = failed[:, :, : scored.shape[2]].sum(axis=2) / np.maximum(scored.sum(axis=2), 1)
    return rate


def _cause(metric: str, reason: str) -> Why:
    if pattern := REASONS.get(reason):
        return say(pattern)
    return say(FAILS_METRIC if reason in _VAGUE else FAILS_METRIC_AS, metric=metric, reason=reason)


def _of_pass(evidence: Evidence, rules: Sequence[Rule]) -> Why:
    """A rule of the user's own may allow something to get clearly worse."""
    finding = say(RULES_ARE_MET if accepting(evidence.layout.suite, rules) else NOTHING_WORSE)
    overall = evidence.difference(evidence.scores())
    if overall.base is None or overall.candidate is None or overall.high is None:
        return say(PLAIN, change=finding)
    base, candidate = rounded(overall.base), rounded(overall.candidate)
    pattern = SCORE_STAYED if base == candidate else WITHIN_RULES if overall.high < 0 else SCORE_MOVED
    return say(pattern, finding=finding, base=base, candidate=candidate)
