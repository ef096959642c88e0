"""What analysis gives: the objects of the Python API, and the JSON of the commands. None means missing."""

from datetime import datetime

from pydantic import Field, computed_field

from gaugeline.core.jsonio import Json
from gaugeline.core.release import Signoff
from gaugeline.core.run import Selection, Status
from gaugeline.core.sentences import Why
from gaugeline.core.suite import Rule, Verdict
from gaugeline.verdicts.explanation_shapes import Contamination, Explanation, Layer
from gaugeline.verdicts.figures import Difference, Figure, Shape


class MetricFigure(Figure):
    scored: int  # cases with a score
    of: int  # cases that it applies to
    details: dict[str, float] = Field(default_factory=dict)
    tables: Json = Field(default_factory=dict)  # in the scorer's own form, such as a confusion matrix
    reasons: dict[str, int] = Field(default_factory=dict)  # failed cases by reason code, most first


class TaskFigure(Figure):
    cases: int
    scored: int  # cases with at least one score
    weight: float  # its share of `overall`, from 0 to 1
    metrics: dict[str, MetricFigure]
    reasons: dict[str, int] = Field(default_factory=dict)  # over all its metrics


class Usage(Shape):
    calls: int = 0
    latency_mean_ms: float | None = None
    latency_p50_ms: float | None = None
    latency_p95_ms: float | None = None
    concurrency: int | None = None  # the median number of calls in flight, at which latency was measured
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    cost_per_request: float | None = None
    currency: str | None = None
    unmetered: int = 0  # answers that lack the tokens or cost that others report, so that the totals are too low
    attempts: int | None = None  # tries in all: one for each answer, plus its retries
    untimed: int = 0  # answers that succeeded, but whose latency is in no figure
    retry_rate: float | None = None  # the percentage of answers that took more than one attempt
    timeout_rate: float | None = None  # the percentage of answers with an attempt that timed out
    truncation_rate: float | None = None  # the percentage of answers that the token limit cut short
    reused: int | None = None  # answers that were taken from another run, with no call


class Calibrated(Shape):
    """Scores with the anchor's movement since its first run taken out. Both are by `overall` and metric."""

    anchor: str  # run ids: this batch's anchor, and the first one
    reference: str
    shift: dict[str, Difference]
    scores: dict[str, Figure]


class Consistency(Shape):
    """Of the cases that have all `k` repeats scored, each weighing the same. An answer passes if all its metrics do."""

    k: int
    cases: int
    pass_at_k: Figure  # passed at least once
    all_k_pass: Figure
    flaky: int  # cases that both passed and failed


class FlakyCase(Shape):
    """A paired case that both passed and failed within one of the runs. Counts are of scored answers."""

    case_id: str
    task: str | None
    base_passes: int
    base_answers: int
    candidate_passes: int
    candidate_answers: int
    base_slot: int
    candidate_slot: int


class Saving(Shape):
    """What `--stop-early` asked and spared, in answers."""

    asked: int
    planned: int
    saved: int
    cases: int  # asked at least once


class TaskDifference(Difference):
    weight: float
    regressed: int
    improved: int
    metrics: dict[str, Difference]
    reasons: dict[str, int] = Field(default_factory=dict)  # of its regressed cases, by reason code, most first


class CaseChange(Shape):
    """A paired case that went from pass to fail, or back."""

    case_id: str
    task: str | None
    reasons: dict[str, str]  # each metric that flipped, with the reason code on its failing side
    base_slot: int
    candidate_slot: int
    layer: Layer | None = None  # of a regression: what changed first
    question: str | None = None  # of a regression: how its input starts


class Sensitivity(Shape):
    """What the runs could and could not have shown. Drops are in the figure's own unit, and chances from 0 to 1."""

    detectable: float | None = None  # the smallest drop that would be significant four times in five
    noise_review: float | None = None  # how often an unchanged system would get `review`
    noise_block: float | None = None
    cases_needed: int | None = None  # in all, to settle it; None if it is settled, or no number would do
    repeats_needed: int | None = None  # instead, of these same cases in both runs


class RuleOutcome(Shape):
    rule: str  # as it would be written in a suite; or a safeguard's name, such as "errors"
    title: str = ""  # the same in plain words
    verdict: Verdict
    why: str
    cases: list[str] = Field(default_factory=list)  # the ids of the first 100 cases that it is about, if it counts any
    sensitivity: Sensitivity | None = None  # of a rule that noise can trip
    source: Rule | None = Field(default=None, exclude=True)  # None for a safeguard
    sentences: list[Why] = Field(default_factory=list, exclude=True)  # what `why` is made of
    title_sentence: Why | None = Field(default=None, exclude=True)  # `title`, ready to be translated


class Comparison(Shape):
    base: str  # run ids
    candidate: str
    base_name: str | None = None
    candidate_name: str | None = None
    verdict: Verdict
    headline: str = ""  # one plain sentence on what got worse, and why
    headline_sentence: Why | None = Field(default=None, exclude=True)  # the same, ready to be translated
    rules: list[RuleOutcome]
    paired: int
    compared: int = 0  # paired cases that have a score in both runs
    regressed: int
    improved: int
    overall: Difference
    metrics: dict[str, Difference]
    details: dict[str, Difference] = Field(default_factory=dict)  # set-level figures, as `intent.macro_f1`
    tasks: dict[str, TaskDifference]
    usage: dict[str, Difference]  # by the names of `USAGE_FIGURES`, each in its own unit
    regressions: list[CaseChange]
    improvements: list[CaseChange]
    worsened: list[CaseChange] = Field(default_factory=list)  # did not pass before, and now lost a metric that did
    intermittent: list[CaseChange] = Field(default_factory=list)  # negative or leak-checked, and now failing at times
    overruled: list[CaseChange] = Field(default_factory=list)  # regressions by the scorers, but not by people's labels
    corrected: dict[str, Difference] = Field(default_factory=dict)  # by metric, where both runs have random labels
    flaky: list[FlakyCase] = Field(default_factory=list)  # never regressions or improvements; largest fall first
    added: list[str]  # case ids; these three are left out of every difference
    removed: list[str]
    changed: list[str]
    signatures: dict[str, str]  # under which both runs' scores were read
    sensitivity: Sensitivity = Field(
        default_factory=Sensitivity
    )  # `detectable` is of `overall`; the rest, of all rules
    explanation: Explanation = Field(default_factory=Explanation)
    stopped_early: Saving | None = None
    judge_drift: dict[str, Difference] = Field(default_factory=dict)  # the baseline's same answers, then and now
    rejudged: bool = False
    calibrated: dict[str, Difference] = Field(default_factory=dict)
    signoff: Signoff | None = None  # one that covers exactly these runs and rules
    record_note: str = ""  # what the verdict on record adds: other rules, a lapse, or another verdict
    record_sentences: list[Why] = Field(default_factory=list, exclude=True)  # the same, ready to be translated

    @computed_field  # type: ignore[prop-decorator]
    @property
    def may_ship(self) -> bool:
        return self.verdict == "pass" or self.signoff is not None


class RunSummary(Shape):
    id: str
    name: str | None
    suite: str
    target: str
    status: Status
    stop_reason: str | None
    created_at: datetime
    datasets: list[str]  # as NAME@NUMBER
    selection: Selection
    models: list[str]  # the versions that the service reported
    cases: int
    scored: int  # cases with at least one score
    repeats: int
    answers: int
    errors: int  # answers that failed
    error_reasons: dict[str, int]
    unscored: int  # scores that could not be given
    unscored_reasons: dict[str, int] = Field(default_factory=dict)  # none for a score that was not yet tried
    overall: Figure
    metrics: dict[str, MetricFigure]
    tasks: dict[str, TaskFigure]
    usage: Usage
    judge_usage: Usage = Field(default_factory=Usage)
    consistency: Consistency | None = None  # where there are repeats
    contamination: Contamination | None = None
    anchor: bool = False
    calibrated: Calibrated | None = None
    comparison: Comparison | None = None
