"""TODO: say what this module is for."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from gaugeline.core.label import QueueReason
from gaugeline.core.run import UtcTime
from gaugeline.core.sentences import Sentence
from gaugeline.runs.preflight import TargetForecast
from gaugeline.verdicts.models import Figure, ResultModel, Usage


class QueuedItem(ResultModel):
    case_id: str
    repeat: int
    metric: str
    task: str | None
    why: list[QueueReason]
    probability: float | None
    reviewers: int
    source: str | None


class Progress(ResultModel):
    run: str
    answers: int
    random: int  # items, as are the next three
    disputed: int  # and not in the random sample
    rechecks: int
    shared: int
    wanted: int  # labels
    given: int
    to_adjudicate: int


class Queue(Progress):
    added: int = 0
    items: list[QueuedItem]


class ReviewExported(ResultModel):
    file: str
    rows: int


class RunInReview(ResultModel):
    """It has no name and no target, since reviewers see it."""

    id: str
    suite: str
    created_at: UtcTime
    metrics: dict[str, bool]  # whether a queue is drawn on it by default
    progress: Progress


class LabelsImported(ResultModel):
    run: str
    added: int
    changed: int  # of those added: they take the place of the same person's earlier label
    unchanged: int
    blank: int  # rows that name an answer and give no verdict
    random: int  # labels of this file on answers of the random sample
    reviewers: list[str]


class Measures(ResultModel):
    """On their own scales, not from 0 to 100. A figure is None where it is undefined."""

    cases: int = 0  # with an answer that two people labelled
    agreement: float | None = None
    kappa: float | None = None
    alpha: float | None = None
    intervals: dict[str, tuple[float, float]] = {}  # noqa: RUF012


class PairAgreement(Measures):
    reviewers: tuple[str, str]


class Disagreement(ResultModel):
    case_id: str
    repeat: int
    source: str | None  # the earlier run, if the answer is one of its
    labels: dict[str, bool]
    adjudicated: bool | None  # the verdict, once there is one


class Drift(ResultModel):
    """Old answers that were labelled again. Shares that pass, and their change, are from 0 to 100."""

    answers: int
    stricter: int  # passed then and fail now
    kinder: int
    before: float
    now: float
    delta: float
    low: float
    high: float
    p: float
    significant: bool


class MetricAgreement(Measures):
    labelled: int  # answers
    too_low: bool
    advice: str | None
    pairs: list[PairAgreement]
    disagreements: list[Disagreement]
    drift: Drift | None


class ReviewAgreement(ResultModel):
    run: str
    metrics: dict[str, MetricAgreement]


class Confusion(ResultModel):
    """In answers."""

    both_pass: int = 0
    both_fail: int = 0
    too_kind: int = 0  # the judge passed it and people failed it
    too_harsh: int = 0


class Match(ResultModel):
    """A judge's verdicts against settled labels. None means undefined."""

    labelled: int = 0
    accuracy: float | None = None
    accuracy_low: float | None = None
    accuracy_high: float | None = None
    kappa: float | None = None
    kappa_low: float | None = None
    kappa_high: float | None = None
    confusion: Confusion = Field(default_factory=Confusion)


class LengthBand(ResultModel):
    shortest: int  # characters; for `pairwise`, the answer's less the other's
    longest: int
    labelled: int
    judge_passes: float
    people_pass: float


class LengthBias(ResultModel):
    """Whether the judge is kinder to long answers than people are."""

    bands: list[LengthBand]  # shortest first
    correlation: float | None  # of the rank of length with the judge's verdict, among answers of the same label
    p: float | None
    favours: Literal["long", "short"] | None  # only where that is too clear to be noise


class PositionBias(ResultModel):
    """Of `pairwise`. Each of a panel's judges counts for itself."""

    pairs: int  # asked in both orders
    same_winner: int
    choices: int  # verdicts that named a winner
    picked_first: int
    p: float  # of so many more pairs where the first shown won both times than where the second did, or the reverse
    favours: Literal["first", "second"] | None
    as_given: Match  # with the run's answer shown first
    swapped: Match
    correct_both: int


class ConfidenceBand(ResultModel):
    lowest: float
    highest: float
    labelled: int
    stated: float  # the mean
    accuracy: float


class Confidence(ResultModel):
    bands: list[ConfidenceBand]
    stated: float
    accuracy: float
    auroc: float | None  # the chance that a right verdict has more confidence than a wrong one
    informative: bool | None  # None if too few verdicts are wrong, or right, to tell


class Miss(ResultModel):
    """An answer on which the judge and people differ."""

    case_id: str
    dataset: int
    repeat: int
    judge_passed: bool
    judge_reason: str
    reason: str
    comment: str
    random: bool


class Version(Match):
    """One judge and rubric, on all the suite's labelled answers that it has judged."""

    signature: str
    judges: list[str]
    rubric: str | None
    rubric_version: str | None
    run: str  # the id of the newest run that used it
    used_at: datetime
    current: bool = False


class MetricAudit(Match):
    """Its own figures count each labelled answer once, however it was chosen."""

    basis: Literal["none", "random", "picked", "mixed"]
    random: Match  # weighted, so that it stands for the whole run
    picked: Match  # disputed or chosen answers, on which a judge does worse than on the rest
    examples: int  # labelled answers left out, as the rubric shows them to the judge
    unjudged: int  # labelled answers on which the judge gave no verdict
    unsettled: int  # answers of the random sample that wait for adjudication
    raw: Figure  # the share of answers that the judge passes
    corrected: Figure  # the share that people would pass
    labels_alone: Figure
    sampled: int  # cases with a random label
    lack: Sentence | None  # why there is no corrected score
    length: LengthBias | None
    position: PositionBias | None
    confidence: Confidence | None
    misses: list[Miss]
    history: list[Version]  # oldest first


class Audit(ResultModel):
    run: str
    name: str | None
    suite: str
    metrics: dict[str, MetricAudit]  # those that are judged, or labelled


class Beside(ResultModel):
    """On the gold answers that both have judged, and that neither rubric holds as an example."""

    in_use: Version
    tried: Match
    fixed: list[str]  # case ids: wrong with the judge in use, and right with the tried one
    broken: list[str]
    p: float


class MetricTrial(Match):
    """The tried judge, on the whole gold set."""

    gold: int
    examples: int  # left out
    unjudged: int
    unchanged: bool  # it is the judge and rubric in use
    beside: Beside | None


class Trial(ResultModel):
    suite: str  # whose labels were used
    forecast: dict[str, TargetForecast]  # by judge
    metrics: dict[str, MetricTrial]  # empty if only the forecast was asked for
    judge_usage: Usage


class Taught(ResultModel):
    rubric: str  # the file
    added: list[str]  # case ids
    left: int  # answers that the judge got wrong, and that could be added too
    unfit: list[str]  # case ids: too long, or resting on turns, images or tool calls, which an example cannot hold
