"""What an audit of a judge gives. Shares and kappa are from 0 to 1, as in `review agreement`; figures from 0 to 100."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from gaugeline.core.sentences import Sentence
from gaugeline.verdicts.models import Figure, ResultModel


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
