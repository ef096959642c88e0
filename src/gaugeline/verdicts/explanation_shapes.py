"""The shapes that say why a score moved, and how several runs rank."""

from typing import Literal

from pydantic import Field, computed_field

from gaugeline.core.run import Status
from gaugeline.verdicts.figures import Difference, Figure, Shape

Layer = Literal["retrieval", "tools", "refusal", "generation", "format", "scoring"]


class Part(Shape):
    """Points of the overall difference. The name is empty for what has no task, mode or reason."""

    name: str
    points: float
    cases: int  # whose score moved within this part


class Parts(Shape):
    """Each list adds up to the overall difference, and has the largest loss first."""

    tasks: list[Part] = Field(default_factory=list)
    capabilities: list[Part] = Field(default_factory=list)
    reasons: list[Part] = Field(default_factory=list)
    failure_modes: list[Part] = Field(default_factory=list)  # empty unless a case names one


class Setting(Shape):
    kind: str
    name: str  # which one of that kind, such as the task of a prompt
    texts: list[str]  # one for each run; empty where it has no such setting

    @property
    def differs(self) -> bool:
        return len(set(self.texts)) > 1


class Example(Shape):
    """What one regressed case had at its layer, from shortly before the first difference."""

    case_id: str
    before: str
    after: str


class LayerGroup(Shape):
    layer: Layer
    cases: int
    examples: list[Example]
    reasons: dict[str, int] = Field(default_factory=dict)  # its cases by reason code, most first
    documents_changed: int = 0  # cases whose documents changed too, with no evidence against retrieval
    calls_changed: int = 0  # the same for tool calls


class Slices(Shape):
    """By the values of one field, largest drop first. Cases without a value are under the empty text."""

    values: dict[str, Difference]
    left_out: int = 0  # values with too few cases to be among the commonest


class FrozenAndRolling(Shape):
    frozen: Difference
    rolling: Difference
    overfitting: bool


class Contamination(Shape):
    """Of one run. `overall` has all cases."""

    cases: int  # tagged
    others: int  # cases that `without` rests on
    without: Figure
    only: Figure


class ContaminationDifference(Shape):
    cases: int  # tagged and paired
    without: Difference
    only: Difference


class RunStatistics(Shape):
    """How the calls of one whole run went. The names are those of its summary and its `usage`. None is unknown."""

    id: str
    status: Status
    stop_reason: str | None = None
    partial: bool  # only a part of the suite was selected
    planned: int  # answers
    answers: int
    errors: int
    error_reasons: dict[str, int]
    unscored: int
    unscored_reasons: dict[str, int]
    attempts: int | None = None
    retry_rate: float | None = None
    timeout_rate: float | None = None
    truncation_rate: float | None = None
    reused: int | None = None
    untimed: int | None = None
    unmetered: int | None = None
    latency_mean_ms: float | None = None
    latency_p95_ms: float | None = None
    cost: float | None = None
    currency: str | None = None


class Explanation(Shape):
    statistics: dict[str, RunStatistics] = Field(default_factory=dict)  # of the runs `base` and `candidate`
    parts: Parts = Field(default_factory=Parts)
    settings: list[Setting] = Field(default_factory=list)  # those that differ; the baseline's text first
    layers: list[LayerGroup] = Field(default_factory=list)  # of the regressions, most first
    slices: dict[str, Slices] = Field(default_factory=dict)  # by field
    datasets: FrozenAndRolling | None = None
    contamination: ContaminationDifference | None = None
    where: dict[str, list[str]] = Field(default_factory=dict)  # all figures but the verdict are of these cases only

    @computed_field  # type: ignore[prop-decorator]
    @property
    def overfitting(self) -> bool:
        return bool(self.datasets and self.datasets.overfitting)


class Unscored(Shape):
    """A task or a metric that has no scores at all; or, with both, a metric that has none within that task."""

    task: str | None = None
    metric: str | None = None


class RankedRun(Shape):
    """Its figures are of the cases that all ranked runs share."""

    id: str
    name: str | None
    target: str
    label: str  # tells it from the others
    rank: int | None = None  # one more than the runs that are significantly better; None if it has no overall score
    tied_with: list[str] = Field(default_factory=list)  # run ids
    overall: Figure = Field(default_factory=Figure)
    metrics: dict[str, Figure] = Field(default_factory=dict)
    tasks: dict[str, Figure] = Field(default_factory=dict)
    latency_p95_ms: float | None = None
    cost_per_request: float | None = None
    currency: str | None = None
    frontier: bool = False  # its score, cost and P95 are known, and no other run is as good on all and better on one
    beaten_by: list[str] = Field(default_factory=list)  # run ids
    errors: int = 0  # of the whole run
    unscored: list[Unscored] = Field(default_factory=list)  # what it lacks, if that is why it alone has no rank
    judged_apart_from: str | None = None  # the last run, if the judge may have changed between the two


class RankedPair(Shape):
    better: str  # run ids, by score
    worse: str
    difference: Difference  # better minus worse
    corrected_p: float  # for the number of pairs, by Holm's method
    significant: bool


class Ranking(Shape):
    shared: int  # cases with a score in every ranked run
    runs: list[RankedRun]  # highest score first
    pairs: list[RankedPair]
    unscored: list[Unscored] = Field(default_factory=list)  # what has no score that all the measured runs share
    weighed: list[str]  # what `frontier` looks at besides the score: those usage figures that any run has
    settings: list[Setting]  # those that differ, with a text for each of `runs`
    where: dict[str, list[str]] = Field(default_factory=dict)

    def __getitem__(self, label: str) -> RankedRun:
        return {key: run for run in self.runs for key in (run.target, run.label, run.id)}[label]
