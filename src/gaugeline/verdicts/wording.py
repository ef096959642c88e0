"""The patterns of the sentences that explain a verdict, and the functions that fill them in."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from gaugeline.core.run import JudgeCheck
from gaugeline.core.sentences import Sentence

# i18n: constants (the texts of this module's upper-case constants are translated)

# How a figure moved.
ROSE = "Rose by {amount}, from {base} to {candidate}."
FELL = "Fell by {amount}, from {base} to {candidate}."
UNCHANGED = "Stayed at {candidate}."
WITHIN_MARGIN = "That is within the allowed margin of {margin}."
PAST_MARGIN = "That exceeds the allowed margin of {margin}."
SIGNIFICANT = "It is too large to be noise (p {p})."
NOT_SIGNIFICANT = "It could be noise (p {p})."
CORRECTED = "Since {rules} rules are tested at once, only p under {level} blocks."
DROP_NOT_EXCLUDED = "A drop of up to {amount} cannot be ruled out."
RISE_NOT_EXCLUDED = "A rise of up to {amount} cannot be ruled out."
WORSENING_EXCLUDED = "Even allowing for noise, it did not get worse."
NO_DIFFERENCE = "The difference is unknown: the runs lack the scores or usage to compare."

# A figure against a bound.
MEETS_MIN = "{value} meets the minimum of {bound}."
MEETS_MAX = "{value} is within the maximum of {bound}."
UNDER_MIN = "{value} is under the minimum of {bound}."
OVER_MAX = "{value} is over the maximum of {bound}."
INTERVAL_PAST = "So is its whole 95% interval, {low} to {high}."
INTERVAL_REACHES = "It could be noise: the 95% interval is {low} to {high}."
NO_MISS_ALLOWED = "This rule allows no exception."
NO_FIGURE = "The figure is unknown: the run lacks the scores or usage for it."
NO_COST = "The cost is unknown: the target has no price, or did not report its usage."

# Counted cases.
FAILED = "Cases that fail in every repeat: {count} of {cases}, with {allowed} allowed."
REGRESSED = "Cases that went from pass to fail: {count} of {cases}, with {allowed} allowed."
EXAMPLES = "Case ids: {ids}."
INTERMITTENT_UNDER_RULE = (
    "Intermittent failures of negative cases or leak checks: {count}. They passed in some answers, which does not"
    " clear them."
)
PASSED_AGAIN = "Not counted, as they passed when run again: {count}."
LABELS_CLEARED = "Not counted, because of people's labels: {count}."
LABELS_ADDED = "Counted only because of people's labels: {count}."

# Random samples of human labels.
FEW_LABELS = "Cases with a random label: {count}, of at least {needed} needed."
TASKS_UNLABELLED = "These tasks have no random label: {tasks}."
LABEL_CANDIDATE = "Draw a sample of the candidate with `gaugeline review queue`, label it, and gate again."
LABEL_BASELINE = "Draw a sample of the baseline with `gaugeline review queue`, label it, and gate again."
CORRECTED_BY = "Corrected by people's random labels on {count} cases."
CORRECTED_BY_BOTH = "Corrected by people's random labels on {base} cases of the baseline and {count} of the candidate."
KAPPA_OF_CANDIDATE = "Kappa is from people's random labels on {count} cases of the candidate."
KAPPA_OF_BASELINE = "Kappa is from people's random labels on {count} cases of the baseline, under the same judge."
KAPPA_UNDEFINED = "Kappa is undefined: the judge and people gave all sampled answers the same verdict. Label more."

# Any rule.
NOT_COUNTED = "Cases under this rule that no metric scores, and that therefore cannot fail it: {count}."
NO_CASES = "No case falls under this rule."
NOT_IN_RUN = "The run has nothing named {name}."
SOFTENED = "The rule asks for review instead of a block."

# Several rules, more evidence, and stopping early.
MISS_CORRECTED = "Since {rules} rules are tested at once, only missing the limit by over {amount} blocks."
CASES_WOULD_SETTLE = "About {cases} cases in total would show whether it is real."
REPEATS_WOULD_SETTLE = "So would {repeats} repeats in both runs."
SETTLED_EARLY = "Stopped early: {asked} of {planned} answers were enough to decide."
NOT_SETTLED = "The run stopped early, before this rule was decided; `gaugeline resume` completes it."
BASELINE_STOPPED = "It stopped early; `gaugeline resume {run}` completes it."

# Safeguards. The first sentence of each may be the headline, so it stands alone. `counted` picks from a dict.
SAME_RUN = "The candidate is the baseline itself, so no release was tested."
SAME_ANSWERS = "The candidate has the baseline's own answers, scored again, so no release was tested."
REUSED = (
    "The application was not called for {count} of {answers} answers, which were reused from the baseline or an"
    " earlier run."
)
RUN_WITHOUT_REUSE = "It may have changed since then. Run again without `--reuse`."
METRIC_REMOVED = "The metric {metric} was removed, so nothing checks what it checked."
METRIC_NARROWED = "The metric {metric} is missing from {count} of the cases that it scored in the baseline."
FELL_BY_EARLIER_SETTINGS = (
    "The metric {metric} was changed, and by the baseline's settings it fell from {base} to {candidate}."
)
LEAK_CHECK_WEAKENED = "The leak check {metric} allows more than it did in the baseline."
JUDGE_FAILED_CHECK = (
    "The judge of metric {metric} cannot tell right from wrong: it passed {right_passed} of {right} answers known to"
    " be right, and {wrong_passed} of {wrong} known to be wrong."
)
JUDGE_PASSED_WRONG = (
    "The judge of metric {metric} cannot tell right from wrong: it passed {wrong_passed} of {wrong} wrong answers."
)
JUDGE_CHANGED_ITS_MIND = (
    "The judge of metric {metric} now gives {now} to the baseline's answers, which first scored {before}, so its"
    " scores cannot be trusted."
)
JUDGE_FAILS_ALL = "The judge of metric {metric} fails every answer of both runs, so no drop could show."
NOTHING_PASSED = "Both runs score 0, so no drop could show."
NEGATIVE_CASES = {
    "one fail": "A negative case that the baseline passed now fails",
    "many fail": "{count} negative cases that the baseline passed now fail",
    "one intermittent": "A negative case that the baseline passed now has an intermittent failure",
    "many intermittent": "{count} negative cases that the baseline passed now have intermittent failures",
    "one new": "A new negative case fails",
    "many new": "{count} new negative cases fail",
}
LEAK_CHECKS = {
    "one fail": "A case newly fails the leak check",
    "many fail": "{count} cases newly fail the leak check",
    "one intermittent": "A case has a new, intermittent failure of the leak check",
    "many intermittent": "{count} cases have new, intermittent failures of the leak check",
    "one new": "A new case fails the leak check",
    "many new": "{count} new cases fail the leak check",
}
NEGATIVES_UNTESTED = {
    "one": "A negative case was not tested: its call or its scoring failed.",
    "many": "{count} negative cases were not tested: their calls or their scoring failed.",
}
INTERMITTENT = "For {count} of them the failure is intermittent."
NEW_CASES_WORSE = "{subject} is {new} on {count} new cases, against {rest} on the others."
MORE_FELL = "Further figures that clearly fell: {count}."
RULE_WOULD_ACCEPT = "To accept this, sign it off, or add a rule such as `{rule}` to the gate."
GATE_WOULD_ACCEPT = "To accept this, sign it off, or add a rule to the default ones, as in `gate: {rules}`."
MAY_BE_MORE = "The run stopped early, so this is what the answers so far show."
NOT_ALL_ASKED = "The run stopped early, before it had run every negative case, new case and case under a leak check."
DROP_NOT_RULED_OUT = "{subject} may have got worse: the run stopped too early to tell."
RESUME = "`gaugeline resume {run}` completes it."
CALLS_FAILED = "{count} of the candidate's {calls} calls failed."
CALLS_FAILED_IN_TASK = "{count} of the candidate's {calls} calls failed, all in task {task}."
SCORES_MISSING = "The candidate lacks {missing} of its {scores} scores, through errors or unscored answers."
FAILS_AT_WORST = "If they counted as failures, they would break {rules}."
FALLS_AT_WORST = "{subject} has clearly fallen if these count as failures."
UNWATCHED = "No rule covers {count} of them."
BROUGHT_BACK = "Cases that the baseline passed on {metric}, and the candidate does not: {count}."
NEW_AND_FAILING = "Cases that the baseline did not run, and that the candidate does not pass on {metric}: {count}."
MUCH_ALIKE = (
    "Answers much like one that went wrong in production: {count}. A reference, a check or a judge with the rubric"
    " `complaint` would tell whether the fault is gone."
)
NO_RULE_DECIDES = "No rule covers them. To block on them, add `{rule}` to the gate."
BASELINE_LACKS = "The baseline lacks {missing} of its {scores} scores, which is over 5%."
NOTHING_COMPARED = "No case has a score in both runs."
PARTIAL_RUN = "The candidate ran only a part of the suite ({options})."
PARTIAL_BASELINE = "The baseline did not run {count} of the candidate's {cases} cases ({options})."
CASES_REMOVED = "Cases removed from the dataset since the baseline: {count}."
CASES_CHANGED = "Cases changed since the baseline: {count}."
RULES_LOOSER = "These rules of the baseline were dropped or loosened: {rules}."
JUDGE_DRIFT = (
    "The judge of metric {metric} moved by {delta} points on answers that both runs share, so the runs' scores cannot"
    " be compared as they are."
)
JUDGE_UNCHECKED = (
    "These runs were judged at different times and share few answers, so a change in the judge would go unseen."
)
JUDGE_AGAIN = "`{command}` judges the baseline's answers again."
JUDGE_MOVED_SINCE = (
    "The judge of metric {metric} has moved by {delta} points since it judged the candidate, so the runs did not meet"
    " the same judge."
)
RESCORE = "`{command}` makes a new run to gate."
SLID = (
    "The overall score has fallen by {amount} since {run}, the oldest baseline since the last sign-off, which is past"
    " the margin of {margin} and too large to be noise."
)
SLIDE_PENDING = "The drop since the earlier baseline {run} is not checked yet. The gate scores that run and checks it."
SLIDE_NOT_SETTLED = "The run stopped early, before a slow slide was ruled out; `gaugeline resume` completes it."
SLIDE_UNCHECKED = (
    "The drop since the earlier baseline {run} was not checked: it cannot be scored as the candidate was without a"
    " judge or its own code, or it shares no case with it."
)
SIGNED_OFF = "Signed off by {by}, so it may ship. Reason: {reason} Rollback plan: {rollback}"

MAX_EXAMPLES = 5

# What the verdict on record adds to a comparison.
OTHER_RULES = "These are the rules of {suite}, not the candidate's own."
UNNAMED_SUITE = "another suite"
LAPSED_RESUMED = "The verdict on record ({verdict}) has lapsed, because a run was resumed since."
LAPSED_RESCORED = "The verdict on record ({verdict}) has lapsed, because answers were scored again since."
LAPSED_RELABELLED = "The verdict on record ({verdict}) has lapsed, because people's labels have changed since."
SIGNOFF_LAPSED = "The sign-off by {by} no longer holds."
DECIDED_OTHERWISE = "The verdict on record is {verdict}, as it was decided then. A new gate would replace it."
REPLACED = "A later gate of this candidate gave {verdict}, which is its current verdict."
VERDICT_WORDS = {"pass": "Pass", "review": "Review", "block": "Block"}
LEAD_IN = 20  # characters shown before the first difference between two texts
SAFEGUARDS = {
    "same_run": "Compared with itself",
    "reused_answers": "Answers were reused",
    "metrics_changed": "Metrics were removed or changed",
    "judge_check": "Unreliable judge",
    "judge_drift": "The judge has drifted",
    "nothing_compared": "Nothing to compare",
    "nothing_passed": "Nothing passes",
    "safety": "Negative cases and leak checks",
    "known_faults": "Known faults",
    "score_drop": "A drop that no rule covers",
    "new_cases": "New cases",
    "errors": "Errors in the candidate",
    "timeouts": "More timeouts",
    "retries": "More retries",
    "truncation": "More truncated answers",
    "cost": "Higher cost",
    "latency": "Higher latency",
    "slow_slide": "Slow slide",
    "baseline_errors": "Errors in the baseline",
    "partial_run": "Partial run",
    "dataset_changed": "Dataset changed",
    "looser_rules": "Looser rules",
    "stopped_early": "Stopped too early",
}


if TYPE_CHECKING:
    from gaugeline.lib.stats.estimates import Change


def sentence(pattern: str, **values: str | float | Sentence) -> Sentence:
    """Return a translatable sentence. Numbers among the values are formatted."""
    texts = {
        name: value if isinstance(value, str | Sentence) else format_number(value) for name, value in values.items()
    }
    return Sentence(pattern=pattern, values=texts)


def verbatim(text: str) -> Sentence:
    """Wrap a text that is not to be translated."""
    return sentence("{text}", text=text)


def counted(patterns: Mapping[str, str], count: int, which: str = "") -> Sentence:
    """Fill in the pattern whose key is `one` or `many`, followed by `which`."""
    return sentence(patterns[f"{'one' if count == 1 else 'many'} {which}".strip()], count=count)


def failed_check(metric: str, check: JudgeCheck) -> Sentence:
    pattern = JUDGE_FAILED_CHECK if check.right else JUDGE_PASSED_WRONG
    return sentence(pattern, metric=metric, **check.model_dump(exclude={"signature", "usage"}))


def before_and_after(change: "Change") -> dict[str, str]:
    """Format a figure before and after, with one decimal unless the change is too small for that."""
    show = format_score if abs(change.delta) >= 1 else format_number
    return {"base": show(change.base), "candidate": show(change.candidate)}


def format_score(score: float) -> str:
    return format_number(round(score, 1))


def case_ids(ids: list[str]) -> Sentence:
    return sentence(EXAMPLES, ids=first_few(ids))


def first_few(names: list[str]) -> str:
    return ", ".join(names[:MAX_EXAMPLES]) + (", …" if len(names) > MAX_EXAMPLES else "")


def format_number(value: float, unlike: float = 0) -> str:
    """Format with two decimals, or with more if needed to show a small value or to distinguish it from `unlike`."""
    decimals = 2
    while decimals < 10 and (0 < abs(value) < 10 ** (1 - decimals) or 0 < abs(value - unlike) < 10**-decimals):
        decimals += 1
    return f"{round(value, decimals) + 0:,.{decimals}f}".rstrip("0").rstrip(".")


def p_value(p: float, level: float) -> str:
    """Format a p-value with its relation, as in `= 0.03`."""
    return "< 0.0001" if p < 0.0001 else f"= {format_number(p, unlike=level)}"


def format_limit(limit: float) -> str:
    return f"{limit:,.10f}".rstrip("0").rstrip(".")


def verdict_word(verdict: str) -> Sentence:
    return sentence(VERDICT_WORDS[verdict])


def call_text(name: str, arguments: object) -> str:
    """Format a tool call with sorted keys, so that only a real change makes two calls differ."""
    return f"{name}({json.dumps(arguments, ensure_ascii=False, sort_keys=True)})"


def around_difference(old: str, new: str, limit: int) -> tuple[str, str]:
    """Cut two texts to `limit` characters each, starting shortly before their first difference."""
    from rapidfuzz.distance import Prefix  # slow to import, and a run with no baseline needs none of it

    shared = Prefix.similarity(old, new) if old != new and max(len(old), len(new)) > limit else 0
    start = shared - LEAD_IN if shared > 2 * LEAD_IN else 0
    before, after = (
        "…" * (start > 0) + text[start : start + limit] + "…" * (len(text) > start + limit) for text in (old, new)
    )
    return before, after
