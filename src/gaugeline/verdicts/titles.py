"""Readable titles for rules and safeguards. Each upper-case text is a pattern to translate."""

from gaugeline.core.case import Where
from gaugeline.core.sentences import Why
from gaugeline.core.suite import OVERALL, Rule, Suite
from gaugeline.runs.rules import metric_of, scorer_of, subject_of
from gaugeline.verdicts.wording import as_written, say

# i18n: constants (the texts of this module's upper-case constants are translated)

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
USAGE = {
    "latency_mean_ms": "Mean latency",
    "latency_p50_ms": "Median latency",
    "latency_p95_ms": "P95 latency",
    "input_tokens": "The number of input tokens",
    "output_tokens": "The number of output tokens",
    "cost": "Total cost",
    "cost_per_request": "Cost per request",
    "retry_rate": "The share of retried calls",
    "timeout_rate": "The share of calls that timed out",
    "truncation_rate": "The share of truncated answers",
}
# Set-level figures whose own names say little.
DETAILS = {
    "over_refusal": "The rate of wrongly declined questions",
    "missed_refusal": "The rate of wrongly answered requests",
}

# What a rule is about.
OVERALL_SCORE = "Overall score"
THE_SCORE = "The score"
METRIC = "Metric {name}"
TASK = "Task {task}"
ALL_CASES = "The whole suite"
CASES_WHERE = "Cases with {where}"
IN_TASK = "{subject} in task {task}"
IN_DATASET = "The score on the dataset {name}"
ON_CASES = "{subject} on cases with {where}"
CORRECTED = "{subject}, as corrected by people's labels,"

# Amounts.
ONE_POINT = "{amount} point"
POINTS = "{amount} points"
MILLISECONDS = "{amount} ms"
PERCENT = "{amount}%"

# What a rule demands.
MAY_DROP = "{subject} may drop at most {limit}"
MAY_RISE = "{subject} may rise at most {limit}"
NO_DROP = "{subject} may not drop significantly"
NO_RISE = "{subject} may not rise significantly"
AT_LEAST = "{subject} must be at least {limit}"
AT_MOST = "{subject} must be at most {limit}"
NONE_MAY_FAIL = "{subject}: no case may fail"
MAY_FAIL = "{subject}: at most {limit} may fail"
NONE_MAY_REGRESS = "{subject}: no case may regress"
MAY_REGRESS = "{subject}: at most {limit} may regress"
MUST_AGREE = "{subject} must agree with people's labels, with a kappa of at least {limit}"


def title_of(suite: Suite, rule: Rule) -> Why:
    """The rule, which has one condition, as a plain sentence without a full stop."""
    limit: str | Why = as_written(rule.limit)
    match rule.condition:
        case "max_drop":
            pattern, limit = MAY_RISE if _rises_when_worse(suite, rule) else MAY_DROP, _difference(rule)
        case "no_significant_drop":
            pattern = NO_RISE if _rises_when_worse(suite, rule) else NO_DROP
        case "min" | "max":
            pattern, limit = AT_LEAST if rule.is_floor else AT_MOST, with_unit(rule.metric, str(limit))
        case "max_failed":
            pattern = MAY_FAIL if rule.limit else NONE_MAY_FAIL
        case "max_regressed":
            pattern = MAY_REGRESS if rule.limit else NONE_MAY_REGRESS
        case _:
            pattern = MUST_AGREE
    return say(pattern, subject=subject(rule), limit=limit)


def subject(rule: Rule) -> Why:
    """The figure or the cases that a rule is about, as the start of a sentence."""
    task, where = rule.task, rule.where
    if rule.metric != OVERALL:
        known = USAGE.get(rule.metric) or DETAILS.get(rule.metric.partition(".")[2])
        phrase = say(known) if known else say(METRIC, name=rule.metric)
    elif task is not None:
        phrase, task = say(TASK, task=task), None
    elif rule.counts_cases:
        phrase, where = say(CASES_WHERE, where=_conditions(where)) if where else say(ALL_CASES), {}
    else:
        phrase = say(THE_SCORE if where else OVERALL_SCORE)
    if task is not None:
        phrase = say(IN_TASK, subject=phrase, task=task)
    if where:
        phrase = say(ON_CASES, subject=phrase, where=_conditions(where))
    return say(CORRECTED, subject=phrase) if rule.corrected else phrase


def with_unit(figure: str, amount: str | Why) -> str | Why:
    """A value of the figure, with the unit that a reader needs."""
    if figure in USAGE and figure.endswith(("_ms", "_rate")):
        return say(MILLISECONDS if figure.endswith("_ms") else PERCENT, amount=amount)
    return amount


def _difference(rule: Rule) -> str | Why:
    if rule.metric in USAGE and not rule.metric.endswith("_rate"):
        return with_unit(rule.metric, as_written(rule.limit))
    return say(ONE_POINT if rule.limit == 1 else POINTS, amount=as_written(rule.limit))


def _conditions(where: Where) -> str:
    return ", ".join(f"{field}={'|'.join(values)}" for field, values in where.items())


def _rises_when_worse(suite: Suite, rule: Rule) -> bool:
    if subject_of(suite, rule.metric) == "detail":
        return rule.metric.rpartition(".")[2] in scorer_of(suite, metric_of(suite, rule.metric)).error_rates
    return rule.metric in USAGE
