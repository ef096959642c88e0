"""What analysis gives: the objects of the Python API, and the JSON of the commands. None means missing."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from gaugeline.core.rule import Rule, Verdict
from gaugeline.core.run import Selection, Status


class Shape(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Figure(Shape):
    """A score from 0 to 100 and its 95% interval."""

    score: float | None = None
    low: float | None = None
    high: float | None = None


class MetricFigure(Figure):
    scored: int  # cases with a score
    of: int  # cases that it applies to
    details: dict[str, float] = Field(default_factory=dict)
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


class Difference(Shape):
    """Candidate minus baseline, on paired cases. `low` and `high` bound `delta`; `p` is two-sided."""

    base: float | None = None
    candidate: float | None = None
    delta: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    cases: int = 0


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


class Why(Shape):
    """A sentence as a pattern and its values, so that a page can show it in the reader's language."""

    pattern: str
    values: dict[str, str] = Field(default_factory=dict)

    def __str__(self) -> str:
        return self.pattern.format_map(self.values)


class RuleOutcome(Shape):
    rule: str  # as it would be written in a suite; or a safeguard's name, such as "errors"
    verdict: Verdict
    why: str
    source: Rule | None = Field(default=None, exclude=True)  # None for a safeguard
    sentences: list[Why] = Field(default_factory=list, exclude=True)  # what `why` is made of


class Comparison(Shape):
    base: str  # run ids
    candidate: str
    verdict: Verdict
    rules: list[RuleOutcome]
    paired: int
    regressed: int
    improved: int
    overall: Difference
    metrics: dict[str, Difference]
    tasks: dict[str, TaskDifference]
    usage: dict[str, Difference]  # by the names of `USAGE_FIGURES`, each in its own unit
    regressions: list[CaseChange]
    improvements: list[CaseChange]
    worsened: list[CaseChange] = Field(default_factory=list)  # did not pass before, and now lost a metric that did
    added: list[str]  # case ids; these three are left out of every difference
    removed: list[str]
    changed: list[str]
    signatures: dict[str, str]  # under which both runs' scores were read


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
    overall: Figure
    metrics: dict[str, MetricFigure]
    tasks: dict[str, TaskFigure]
    usage: Usage
    judge_usage: Usage = Field(default_factory=Usage)
    comparison: Comparison | None = None
