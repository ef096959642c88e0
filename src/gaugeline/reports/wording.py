"""The patterns of the sentences in reports. A pair holds the singular and the plural.

The sentences that explain a verdict are in `verdicts.wording`.
"""

# i18n: constants (the texts of this module's upper-case constants are translated)

ADVICE = {
    "pass": "The candidate meets every rule and may ship.",
    "review": "Someone should look at the candidate before it ships.",
    "block": "The candidate should not ship.",
}
SIGNED_OFF = "It was signed off, and may ship."
TITLED = "{title}:"

# How many cases changed.
COMPARED = (
    "{n} case compared: {regressed} regressed, {improved} improved",
    "{n} cases compared: {regressed} regressed, {improved} improved",
)
INTERMITTENT = (
    "{n} negative or leak-checked case now fails intermittently",
    "{n} negative or leak-checked cases now fail intermittently",
)
WORSENED = (
    "{n} already failing case now fails an additional metric",
    "{n} already failing cases now fail an additional metric",
)
CHANGE_LABELS = {"intermittent": "Intermittent", "regressed": "Regressed", "worsened": "Worsened"}

# What else changed among the regressions of one layer.
DOCUMENTS_CHANGED = "In {count} of them the documents changed too, but nothing shows that retrieval got worse."
CALLS_CHANGED = "In {count} of them the tool calls changed too, but nothing shows that they got worse."

# Caveats about a run's figures.
CANDIDATE, BASELINE = "Candidate", "Baseline"
INCOMPLETE = "The run is incomplete."
STOP_REASON = "It stopped with this message: {reason}"
STOPPED_EARLY = "The run stopped early, after {asked} of {planned} answers. `gaugeline resume {run}` completes it."
PARTIAL = "Only some of the suite's cases were run."
ERRORS = "{errors} of {answers} calls failed: {reasons}."
UNSCORED = ("{n} score could not be given.", "{n} scores could not be given.")
UNSCORED_BECAUSE = ("{n} score could not be given: {reasons}.", "{n} scores could not be given: {reasons}.")
JUDGE_CUT_OFF = "The judge's replies hit their length limit. Raise `max_tokens` in its `params`, and run again."
UNMETERED = (
    "{n} answer reported no usage, so totals are too low.",
    "{n} answers reported no usage, so totals are too low.",
)
UNTIMED = "The latency figures leave out {untimed} of {answers} answers."

# Caveats about a comparison.
NOT_COMPARED = "Not compared"
UNPAIRED = "The differences leave out these cases: {added} added, {removed} removed and {changed} changed."
OVERFITTING = "Overfitting"
FROZEN_GAIN = "Only the frozen set gained: {frozen} points, against {rolling} on the rolling set."
JUDGE_DRIFT = "Judge drift"
JUDGE_MOVED = "On the same answers, the judge of {metric} moved by {points} points {interval}."
REJUDGED = "The baseline was judged again, so this is not part of the change."
CORRECTED = "Corrected by labels"
CORRECTED_CHANGE = "Metric {metric} went from {base} to {candidate}, a change of {points} points {interval}."
OVERRULED = "Regressions overruled by labels"
OVERRULED_COUNT = ("People's labels overruled {n} regression.", "People's labels overruled {n} regressions.")

# Caveats about a ranking.
NOT_RANKED = "It is not ranked: too few of its cases have a score."
NO_OVERALL = "It is not ranked, because it lacks scores that the others have."
NO_RANKING = "The scores that these runs share give no overall score, so they are not ranked."
TASK_UNSCORED = "Task {task} has no scores."
METRIC_UNSCORED = "Metric {metric} has no scores."
METRIC_UNSCORED_IN_TASK = "Metric {metric} has no scores in task {task}."
LEFT_OUT_FOR_ALL = (
    "{n} call failed. A case that it never answered is left out for all runs.",
    "{n} calls failed. A case that it never answered is left out for all runs.",
)
AND_MORE = "and {n} more"

# What the runs were able to detect.
SENSITIVITY = "Sensitivity"
DETECTABLE = "With this many cases, only overall drops of about {points} points or more are reliably detected."
FALSE_ALARMS = "False alarms"
NOISE = (
    "If answers vary between runs, an unchanged system would get review about {review} of the time, and block {block}."
)
NOISE_UNMEASURED = "That assumes that the cases which changed did so at random. Run with `--repeats 2` to measure it."
MORE_EVIDENCE = "More evidence"
TO_RULE_OUT = "To rule out a drop beyond the allowed margin, you would need {needed}."
TO_SETTLE = "To tell whether the drop is real, you would need {needed}."
CASES_NEEDED = "about {cases} cases in total"
REPEATS_NEEDED = "about {repeats} repeats in both runs"
CASES_OR_REPEATS_NEEDED = "about {cases} cases in total, or {repeats} repeats in both runs"
SAVING = "Stopped early"
SAVED = "It needed {asked} of {planned} answers, which saved {share}."

# The run statistics, by their names in JSON.
STATISTICS = {
    "answers": "Answers in all",
    "attempts": "Call attempts",
    "errors": "Failed calls",
    "retry_rate": "Retried",
    "timeout_rate": "Timed out",
    "truncation_rate": "Truncated",
    "reused": "Reused",
    "untimed": "Left out of latency",
    "latency_mean_ms": "Mean latency",
    "latency_p95_ms": "P95 latency",
    "cost": "Cost",
}
COST_IN_FULL = "Cost, if run in full"
UNKNOWN = "not known"
TITLE_AND_VALUE = "{title}: {value}"

# Notes on the call behind one answer.
ATTEMPTS = "It took {attempts} attempts."
TIMED_OUT_ATTEMPTS = "It took {attempts} attempts, of which {timeouts} timed out."
CUT_OFF = "The answer was cut off at the token limit."
REUSED = "The answer was reused from another run."
OVERLOADED = "Its latency is left out of the figures, because the service was overloaded."

PROBLEM_STATISTICS = ("errors", "retry_rate", "timeout_rate", "truncation_rate", "reused")  # i18n: ignore

# The rows under the overall score, by the name that the terminal shows.
SUBSETS = {
    "calibrated": "Calibrated by the anchor",
    "uncontaminated": "Without contaminated cases",
    "frozen set": "Frozen set",
    "rolling set": "Rolling set",
}

# The breakdowns of the overall change, by the filter that selects a part's cases.
BREAKDOWNS = {
    "task": "By task",
    "metric": "By capability",
    "mode": "By the cases' failure mode",
    "reason": "By failure reason",
}
UNNAMED_PARTS = {"task": "No task", "metric": "(none)", "mode": "(none)", "reason": "Passed, under full marks"}

LEGEND = "What the reason codes mean"

# The chat notice.
NOTICE_TITLE = "{verdict}: {suite}, {candidate} against {base}"
NOTICE_OVERALL = "Overall {base} → {candidate} ({change})"
NOTICE_SIGNOFF = "Signed off by {by}"
