"""What every view says about a run or a verdict. A renderer only lays these facts out, so no two can disagree.

Each upper-case text is a pattern to translate.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, groupby, product
from string import ascii_uppercase

from gaugeline.core.answer import Answer
from gaugeline.core.sentences import Sentence
from gaugeline.core.suite import VERDICTS
from gaugeline.reports.excerpts import case_causes, pick_changes
from gaugeline.ui import numbers
from gaugeline.ui.numbers import MISSING
from gaugeline.verdicts import wording
from gaugeline.verdicts.models import (
    CaseChange,
    Comparison,
    Difference,
    LayerGroup,
    RankedRun,
    Ranking,
    RuleOutcome,
    RunStatistics,
    RunSummary,
    Unscored,
    run_statistics_of,
)
from gaugeline.verdicts.wording import sentence

# i18n: constants (the texts of this module's upper-case constants are translated)

ADVICE = {
    "pass": "The candidate meets every rule and may ship.",
    "review": "Someone should look at the candidate before it ships.",
    "block": "The candidate should not ship.",
}
SIGNED_OFF = "It was signed off, and may ship."
TITLED = "{title}:"

# How many cases moved. Each pair is the singular and the plural.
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
DOCUMENTS_CHANGED = "In {count} of them the documents changed too, which alone does not put retrieval at fault."
CALLS_CHANGED = "In {count} of them the tool calls changed too, which alone does not put the tools at fault."

# What makes a run's figures less than the whole story.
CANDIDATE, BASELINE = "Candidate", "Baseline"
INCOMPLETE = "The run is incomplete."
STOP_REASON = "It stopped with this message: {reason}"
STOPPED_EARLY = "The run stopped early, after {asked} of {planned} answers. `gaugeline resume {run}` completes it."
PARTIAL = "Only a part of the suite's cases was asked."
ERRORS = "{errors} of {answers} calls failed: {reasons}."
UNSCORED = ("{n} score could not be given.", "{n} scores could not be given.")
UNSCORED_BECAUSE = ("{n} score could not be given: {reasons}.", "{n} scores could not be given: {reasons}.")
JUDGE_CUT_OFF = "The judge's replies hit their length limit. Raise `max_tokens` in its `params`, and run again."
UNMETERED = (
    "{n} answer reported no usage, so totals are too low.",
    "{n} answers reported no usage, so totals are too low.",
)
UNTIMED = "The latency figures leave out {untimed} of {answers} answers."

# The same for a comparison.
NOT_COMPARED = "Not compared"
UNPAIRED = "The differences leave out these cases: {added} added, {removed} removed and {changed} changed."
OVERFITTING = "Overfitting"
FROZEN_GAIN = "The gain is on the frozen set alone: {frozen} points there, {rolling} on the rolling set."
JUDGE_DRIFT = "Judge drift"
JUDGE_MOVED = "On the same answers, the judge of {metric} moved by {points} points {interval}."
REJUDGED = "The baseline was judged again, so this is not part of the change."
CORRECTED = "Corrected by labels"
CORRECTED_CHANGE = "Metric {metric} went from {base} to {candidate}, a change of {points} points {interval}."
OVERRULED = "Regressions overruled by labels"
OVERRULED_COUNT = ("People's labels overruled {n} regression.", "People's labels overruled {n} regressions.")

# The same for a ranking.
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

# What the runs could and could not have shown.
SENSITIVITY = "Sensitivity"
DETECTABLE = "With this many cases, only overall drops of about {points} points or more are reliably detected."
FALSE_ALARMS = "False alarms"
NOISE = "If nothing had changed, chance alone would give review {review} of the time, and block {block}."
MORE_EVIDENCE = "More evidence"
TO_RULE_OUT = "To rule out a drop past the margin, you would need {needed}."
TO_SETTLE = "To tell whether the drop is real, you would need {needed}."
CASES_NEEDED = "about {cases} cases in all"
REPEATS_NEEDED = "about {repeats} repeats in both runs"
CASES_OR_REPEATS_NEEDED = "about {cases} cases in all, or {repeats} repeats in both runs"
SAVING = "Stopped early"
SAVED = "It asked for {asked} of {planned} answers, which saved {share}."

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

# The same for one answer.
ATTEMPTS = "It took {attempts} attempts."
TIMED_OUT_ATTEMPTS = "It took {attempts} attempts, of which {timeouts} timed out."
CUT_OFF = "The answer was cut off at the token limit."
TAKEN_OVER = "The answer was reused from another run."
OVERLOADED = "Its latency is in no figure, because the service was overloaded."

PROBLEM_STATISTICS = ("errors", "retry_rate", "timeout_rate", "truncation_rate", "reused")  # i18n: ignore
_FEW_UNTIMED = 0.05  # up to this share of the answers, the count among the run statistics is warning enough
_MOST_REASONS = 3
_MOST_UNSCORED = 10
_LONGEST_STOP_REASON = 300


@dataclass
class Note:
    """A few sentences under a short title."""

    title: Sentence
    sentences: list[Sentence]

    @property
    def line(self) -> list[Sentence]:
        return [sentence(TITLED, title=self.title), *self.sentences]


@dataclass
class Statistic:
    """One count or usage figure of a run, or of a baseline and a candidate."""

    name: str
    title: Sentence
    values: list[float | None]  # the baseline's first; None is unknown
    text: Sentence  # the values with their unit, written once if they are the same

    @property
    def line(self) -> Sentence:
        return sentence(TITLE_AND_VALUE, title=self.title, value=self.text)

    @property
    def troubling(self) -> bool:
        """Whether it counts something that went wrong in the run, or in the candidate."""
        return self.name in PROBLEM_STATISTICS and bool(self.values[-1])


@dataclass
class WorseCase:
    kind: str  # a key of `CHANGES`
    change: CaseChange

    @property
    def label(self) -> Sentence:
        return sentence(CHANGE_LABELS[self.kind])

    @property
    def reasons(self) -> str:
        codes = case_causes(self.change.reasons)
        return ", ".join(f"{metric}: {code}" for metric, code in self.change.reasons.items() if code in codes)


@dataclass
class Findings:
    """All that rests on a comparison's lists of cases. A page caches this, and leaves those long lists out."""

    counts: list[
        Sentence
    ]  # lines without a full stop: the cases compared, then each further way in which some got worse
    cases: list[WorseCase]  # the first few
    more: int  # worse cases besides those
    caveats: list[Note]  # what a reader must know before trusting the figures


def findings(comparison: Comparison, most_cases: int = 5) -> Findings:
    worse = worse_cases(comparison)
    kinds = Counter(each.kind for each in worse)
    others = ((INTERMITTENT, kinds["intermittent"]), (WORSENED, kinds["worsened"]))
    return Findings(
        counts=[
            _counted(COMPARED, comparison.compared, regressed=comparison.regressed, improved=comparison.improved),
            *(_counted(patterns, count) for patterns, count in others if count),
        ],
        cases=_first_cases(comparison, worse, most_cases),
        more=max(0, len(worse) - most_cases),
        caveats=[Note(sentence(heading), sentences) for heading, sentences in _caveats(comparison) if sentences],
    )


def headline(comparison: Comparison) -> Sentence:
    """A comparison that was read from JSON has only the English text. The same goes for the next three."""
    return comparison.headline_sentence or _verbatim(comparison.headline)


def title(outcome: RuleOutcome) -> Sentence:
    return outcome.title_sentence or _verbatim(outcome.title or outcome.rule)


def reasoning(outcome: RuleOutcome) -> list[Sentence]:
    return outcome.sentences or [_verbatim(outcome.why)]


def record_note(comparison: Comparison) -> list[Sentence]:
    """What the stored verdict adds, such as that it has lapsed. Mostly nothing."""
    return comparison.record_sentences or [_verbatim(comparison.record_note)] * bool(comparison.record_note)


def advice(comparison: Comparison) -> Sentence:
    return sentence(SIGNED_OFF if comparison.signoff else ADVICE[comparison.verdict])


def outcomes(comparison: Comparison) -> list[RuleOutcome]:
    """The outcomes of the rules and safeguards, worst first."""
    return sorted(comparison.rules, key=lambda outcome: -VERDICTS.index(outcome.verdict))


def worse_cases(comparison: Comparison) -> list[WorseCase]:
    """Every case that got worse, once: the intermittent ones, then the regressed, then the already failing."""
    found: dict[int, WorseCase] = {}
    for kind, changes in zip(
        CHANGE_LABELS, (comparison.intermittent, comparison.regressions, comparison.worsened), strict=True
    ):
        for change in changes:
            found.setdefault(change.candidate_slot, WorseCase(kind, change))
    return list(found.values())


def also_changed(group: LayerGroup) -> list[Sentence]:
    counts = {DOCUMENTS_CHANGED: group.documents_changed, CALLS_CHANGED: group.calls_changed}
    return [sentence(pattern, count=count) for pattern, count in counts.items() if count]


def run_statistics(summary: RunSummary) -> list[Statistic]:
    run = run_statistics_of(summary)
    return [_statistic(name, [getattr(run, name)], [run.currency]) for name in STATISTICS]


def statistics(comparison: Comparison) -> list[Statistic]:
    """Counts and rates are of each whole run. Latency and cost are of the shared cases, as a rule sees them."""
    runs = list(comparison.explanation.statistics.values())
    found = []
    for name in STATISTICS if runs else ():
        paired = comparison.usage.get(name) if name == "cost" or name.endswith("_ms") else None
        on_shared = paired is not None and paired.delta is not None
        values = [paired.base, paired.candidate] if paired and on_shared else [getattr(run, name) for run in runs]
        found.append(_statistic(name, values, [run.currency for run in runs]))
        if name == "cost" and on_shared and comparison.stopped_early:
            found[-1].title = sentence(COST_IN_FULL)
    return found


def run_caveats(summary: RunSummary) -> list[Sentence]:
    """What makes a run's figures less than the whole story."""
    return _run_caveats(run_statistics_of(summary))


def sensitivity(comparison: Comparison) -> list[Note]:
    """The statistical detail: what these runs could have shown, and what would show more."""
    return [Note(sentence(heading), [text]) for heading, text in _sensitivity(comparison)]


def answer_notes(answer: Answer) -> list[Sentence]:
    """What was unusual about the call behind one answer."""
    retried = (answer.attempts or 0) > 1
    sentences = {
        TIMED_OUT_ATTEMPTS: retried and answer.timeouts,
        ATTEMPTS: retried and not answer.timeouts,
        CUT_OFF: answer.truncated,
        TAKEN_OVER: answer.reused,
        OVERLOADED: answer.above_capacity,
    }
    counts = {"attempts": answer.attempts or 0, "timeouts": answer.timeouts}
    return [sentence(pattern, **counts) for pattern, holds in sentences.items() if holds]


def ranking_caveats(ranking: Ranking) -> list[Sentence]:
    """What holds for all the runs of a ranking."""
    return [sentence(NO_RANKING)] * all(run.rank is None for run in ranking.runs) + unscored_sentences(ranking.unscored)


def ranked_run_caveats(ranking: Ranking) -> list[Note]:
    """What holds for single runs. Runs of which the same is said share a note, whose title names them."""
    groups: dict[str, tuple[list[str], list[Sentence]]] = {}
    for run in ranking.runs:
        if sentences := _ranked_run_caveats(run):
            groups.setdefault(" ".join(map(str, sentences)), ([], sentences))[0].append(run.label)
    return [Note(_verbatim(wording.first_few(labels)), sentences) for labels, sentences in groups.values()]


def unscored_sentences(unscored: Sequence[Unscored]) -> list[Sentence]:
    found = []
    for each in unscored[:_MOST_UNSCORED]:
        pattern = METRIC_UNSCORED if each.task is None else METRIC_UNSCORED_IN_TASK if each.metric else TASK_UNSCORED
        found.append(sentence(pattern, task=each.task or "", metric=each.metric or ""))
    return found + [sentence(AND_MORE, n=len(unscored) - len(found))] * (len(unscored) > len(found))


def without_quotations(sentences: Sequence[Sentence]) -> list[Sentence]:
    """Leaves out case ids and services' messages, either of which may hold a question."""
    return [each for each in sentences if each.pattern not in (wording.EXAMPLES, STOP_REASON)]


def top_reasons(reasons: Mapping[str, int], most: int = _MOST_REASONS) -> str:
    codes = list(reasons)
    return ", ".join([f"{code} ×{reasons[code]:,}" for code in codes[:most]] + ["…"] * (len(codes) > most))


def _first_cases(comparison: Comparison, worse: list[WorseCase], most: int) -> list[WorseCase]:
    """Intermittent cases come first, then one case of each failed rule. After that, tasks and reasons take turns."""
    named = {outcome.cases[0] for outcome in comparison.rules if outcome.verdict != "pass" and outcome.cases}
    groups: dict[tuple[bool, bool, str], list[CaseChange]] = {}
    for each in worse:
        key = (each.kind != "intermittent", each.change.case_id not in named, each.kind)
        groups.setdefault(key, []).append(each.change)
    return [WorseCase(key[2], change) for key in sorted(groups) for change in pick_changes(groups[key], most)][:most]


def _run_caveats(run: RunStatistics) -> list[Sentence]:
    found = []
    if run.status == "stopped_early":
        found.append(sentence(STOPPED_EARLY, asked=run.answers, planned=run.planned, run=run.id))
    elif run.status != "complete":
        found.append(sentence(INCOMPLETE))
    if run.partial:
        found.append(sentence(PARTIAL))
    if run.errors:
        found.append(sentence(ERRORS, errors=run.errors, answers=run.answers, reasons=top_reasons(run.error_reasons)))
    if run.unscored:
        patterns = UNSCORED_BECAUSE if run.unscored_reasons else UNSCORED
        found.append(_counted(patterns, run.unscored, reasons=top_reasons(run.unscored_reasons)))
    if "judge_cut_off" in run.unscored_reasons:
        found.append(sentence(JUDGE_CUT_OFF))
    if run.unmetered:
        found.append(_counted(UNMETERED, run.unmetered))
    if (run.untimed or 0) > _FEW_UNTIMED * run.answers and run.latency_mean_ms is not None:
        found.append(sentence(UNTIMED, untimed=run.untimed or 0, answers=run.answers))
    if run.stop_reason and run.status == "incomplete":
        found.append(sentence(STOP_REASON, reason=run.stop_reason.partition("\n")[0][:_LONGEST_STOP_REASON]))
    return found


def _caveats(comparison: Comparison) -> Iterator[tuple[str, list[Sentence]]]:
    explanation = comparison.explanation
    for role, side in ((CANDIDATE, "candidate"), (BASELINE, "base")):
        if run := explanation.statistics.get(side):
            yield role, _run_caveats(run)
    if (sets := explanation.datasets) and sets.overfitting:
        gains = {"frozen": numbers.points(sets.frozen.delta), "rolling": numbers.points(sets.rolling.delta)}
        yield OVERFITTING, [sentence(FROZEN_GAIN, **gains)]
    drifts = [sentence(JUDGE_MOVED, metric=metric, **_change(each)) for metric, each in comparison.judge_drift.items()]
    yield JUDGE_DRIFT, drifts + [sentence(REJUDGED)] * comparison.rejudged
    corrected = comparison.corrected.items()
    yield CORRECTED, [sentence(CORRECTED_CHANGE, metric=metric, **_change(each)) for metric, each in corrected]
    if overruled := [change.case_id for change in comparison.overruled]:
        yield OVERRULED, [_counted(OVERRULED_COUNT, len(overruled)), wording.case_ids(overruled)]
    unpaired = {name: len(getattr(comparison, name)) for name in ("added", "removed", "changed")}
    if any(unpaired.values()):
        yield NOT_COMPARED, [sentence(UNPAIRED, **unpaired)]


def _ranked_run_caveats(run: RankedRun) -> list[Sentence]:
    if run.unscored or not run.metrics:  # it was not measured with the others
        return [sentence(NO_OVERALL), *unscored_sentences(run.unscored)] if run.unscored else [sentence(NOT_RANKED)]
    return [_counted(LEFT_OUT_FOR_ALL, run.errors)] if run.errors else []


def _sensitivity(comparison: Comparison) -> Iterator[tuple[str, Sentence]]:
    found = comparison.sensitivity
    if found.detectable is not None:
        yield SENSITIVITY, sentence(DETECTABLE, points=numbers.score(found.detectable))
    if found.noise_review is not None and found.noise_block is not None:
        review, block = numbers.chance(found.noise_review), numbers.chance(found.noise_block)
        yield FALSE_ALARMS, sentence(NOISE, review=review, block=block)
    cases, repeats = found.cases_needed or 0, found.repeats_needed or 0
    if cases or repeats:
        pattern = CASES_OR_REPEATS_NEEDED if cases and repeats else CASES_NEEDED if cases else REPEATS_NEEDED
        needed = sentence(pattern, cases=cases, repeats=repeats)
        in_doubt = any(each.verdict == "review" and each.sensitivity for each in comparison.rules)
        yield MORE_EVIDENCE, sentence(TO_SETTLE if in_doubt else TO_RULE_OUT, needed=needed)
    if saving := comparison.stopped_early:
        share = numbers.chance(saving.saved / saving.planned)
        yield SAVING, sentence(SAVED, asked=saving.asked, planned=saving.planned, share=share)


def _statistic(name: str, values: list[float | None], currencies: Sequence[str | None]) -> Statistic:
    texts = [
        sentence(UNKNOWN) if value is None else _verbatim(numbers.usage(name, value, currency))
        for value, currency in zip(values, currencies, strict=True)
    ]
    text = texts[0] if texts[0] == texts[-1] else sentence("{base} → {candidate}", base=texts[0], candidate=texts[-1])
    return Statistic(name, sentence(STATISTICS[name]), values, text)


def _counted(patterns: tuple[str, str], number: int, **values: str | float) -> Sentence:
    return sentence(patterns[number != 1], n=number, **values)


def _change(difference: Difference) -> dict[str, str]:
    return {
        "base": numbers.score(difference.base),
        "candidate": numbers.score(difference.candidate),
        "points": numbers.points(difference.delta),
        "interval": numbers.points_interval(difference.low, difference.high),
    }


def _verbatim(text: str) -> Sentence:
    return sentence("{text}", text=text)


MAX_RUN_COLUMNS = 8  # with more runs, a table of their scores gives each a row
_MAX_SEPARATE_TIES = 5


def run_letters(ranking: Ranking) -> dict[str, str]:
    """By run id. They go on like a spreadsheet's columns: A to Z, then AA."""
    names = ("".join(each) for length in count(1) for each in product(ascii_uppercase, repeat=length))
    return dict(zip((run.id for run in ranking.runs), names, strict=False))


def letter_ranges(key: Mapping[str, str], ids: Iterable[str]) -> list[str]:
    """The letters of these runs, with three or more neighbours written as in `B–K`. `key` is from `letters`."""
    wanted, found = set(ids), []
    for chosen, group in groupby(key, wanted.__contains__):
        names = [key[run_id] for run_id in group] if chosen else []
        found += [f"{names[0]}–{names[-1]}"] if len(names) > 2 else names
    return found


def tied_letters(key: Mapping[str, str], run: RankedRun) -> list[str]:
    """With many ties, the run's own letter is left in, so that it does not cut their span in two."""
    return letter_ranges(key, [*run.tied_with, run.id] if len(run.tied_with) > _MAX_SEPARATE_TIES else run.tied_with)


def rank_text(ranking: Ranking, run: RankedRun) -> str:
    """With `=` where it is shared."""
    if run.rank is None:
        return MISSING
    return "=" * (sum(other.rank == run.rank for other in ranking.runs) > 1) + str(run.rank)
