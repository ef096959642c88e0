"""A production request as the application reported it, in one shape whatever convention it came in."""

import json
from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from gaugeline.core.answer import ToolCall
from gaugeline.core.case import Document
from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, storable
from gaugeline.core.options import Options, Text, Texts, explain
from gaugeline.core.run import UtcTime

SpanKind = Literal["model", "retriever", "tool", "agent", "chain", "embedding", "other"]
Rating = Literal["good", "bad"]
PREVIEW = 200  # characters of the question and of the answer, in a list
MAX_ID = 128  # characters, of a trace's or a span's


class Span(BaseModel, defer_build=True):
    id: str
    parent: str | None = None
    name: str = ""
    kind: SpanKind = "other"
    service: str = ""
    session: str | None = None  # the conversation that it belongs to
    started_at: UtcTime
    duration_ms: float = 0
    error: str | None = None  # None unless it failed
    input: str = ""  # as reported, so often JSON text
    output: str = ""
    messages: list[Json] = Field(default_factory=list)  # sent to a model, in the shape of a case's `history`
    documents: list[Document] = Field(default_factory=list)
    tool_calls: list[ToolCall] = Field(default_factory=list)  # that a model asked for, or that a tool span made
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    attributes: dict[str, Any] = Field(default_factory=dict)


class Feedback(BaseModel, defer_build=True, extra="forbid"):
    """What a user or an operator said of a trace."""

    thumb: Literal["up", "down"] | None = None
    score: float | None = Field(None, ge=0, le=1)
    label: str = ""  # in an evaluator's own terms, such as "relevance: 4"
    comment: str = ""  # such as a complaint
    reference: str | None = None  # the right answer, if whoever complained knows it
    by: str = ""
    at: UtcTime | None = None


def rating_of(feedback: Iterable[Feedback]) -> Rating | None:
    """Oldest first. Each person's last thumb or score counts; without one, their words are a complaint."""
    pleased: dict[str, bool] = {}
    for each in feedback:
        if each.thumb or each.score is not None:
            pleased[each.by] = each.thumb == "up" if each.thumb else (each.score or 0) >= 0.5
        elif (each.comment or each.reference) and not each.label:
            pleased.setdefault(each.by, False)
    return None if not pleased else "good" if all(pleased.values()) else "bad"


class TraceScore(BaseModel, defer_build=True):
    """A metric's verdict on a trace's answer."""

    metric: str
    value: float | None  # None when unscored
    passed: bool | None
    reason: str = ""
    comment: str = ""


class TraceSummary(BaseModel, defer_build=True):
    """A line of the list."""

    id: str
    name: str = ""
    service: str = ""
    session: str | None = None
    started_at: UtcTime
    duration_ms: float = 0
    failed: bool = False  # any of its spans
    input: str = ""  # the start of the user's question
    output: str = ""
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    currency: str | None = None  # known only where the cost comes from a registered price
    rating: Rating | None = None  # what its feedback comes to


class Trace(TraceSummary):
    spans: list[Span] = Field(default_factory=list)  # by their start
    feedback: list[Feedback] = Field(default_factory=list)
    scores: list[TraceScore] = Field(default_factory=list)


class TraceFilter(BaseModel, defer_build=True, extra="forbid"):
    """A trace must meet every condition that is set."""

    since: UtcTime | None = None
    until: UtcTime | None = None  # not included
    service: str | None = None
    name: str | None = None
    model: str | None = None
    session: str | None = None
    failed: bool | None = None
    rating: Rating | None = None
    failed_metric: str | None = None  # or "any"
    text: str | None = None  # words that all occur in what was said in it, or of it; or its id


class Backflow(Options):
    """A trace is taken for any of the reasons that are set. With none: a bad rating, a failed metric or an error."""

    dataset: Text
    traces: Texts = Field(default_factory=list)
    rating: Literal["bad", "good"] | None = None
    failed_metric: Text | None = None
    """A metric's name, or `any`."""
    failed: bool = False
    novel: bool = False
    """Questions of kinds that the dataset, and those in `known`, do not cover."""
    known: Texts = Field(default_factory=list)

    since: Text | None = None
    """A time, or an age such as `7d`, which is counted back from each run."""
    until: Text | None = None
    service: Text | None = None
    limit: int = Field(default=200, ge=1, le=10_000)
    """The most cases to add at once."""

    task: Text | None = None
    reference: Text | None = None
    """The right answer, for a single trace."""
    checks: list[str | Json] = Field(default_factory=list)
    mask: bool = True
    keep: Texts = Field(default_factory=list)
    """What is not to be masked, such as your own address."""

    @classmethod
    def of(cls, options: Json) -> Self:
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            raise explain(error.errors()[0], cls, "to-cases") from None

    @model_validator(mode="after")
    def _is_text(self) -> Self:
        if (written := json.dumps(self.model_dump(), ensure_ascii=False)) != storable(written):
            raise ValueError("a value is not valid text")
        return self


class Example(BaseModel, defer_build=True):
    trace: str
    question: str  # masked


class Gap(BaseModel, defer_build=True):
    words: list[str]  # none for the questions that are in no group
    traces: int
    share: float  # of all the traces, 0 to 100
    bad: int  # of its traces, those that are rated bad
    examples: list[Example]  # the most typical


class Coverage(BaseModel, defer_build=True):
    datasets: list[str] = []
    traces: int  # that were looked at, and say what was asked
    uncovered: float  # their share that is in a gap, 0 to 100
    gaps: list[Gap]  # the largest first


class AddedCase(BaseModel, defer_build=True):
    id: str
    trace: str
    guards: list[str]  # what can fail an answer to it: `reference`, `checks`, and the fault


class BackflowResult(BaseModel, defer_build=True):
    dataset: str | None = None  # its current version, if it has one
    added: list[AddedCase] = []
    duplicates: int = 0  # traces whose question it has, or once had
    unusable: int = 0  # traces that do not say what was asked
    unchecked: list[str] = []  # the added cases that came with nothing to fail an answer by
    left: bool = False  # the limit was reached, and more are waiting
    warnings: list[str] = []


class ImportedTraces(BaseModel, defer_build=True):
    rows: int = 0  # that told of a request, a span, or in OTLP a batch of spans
    rated: int = 0  # of those, how many came with feedback
    added: int = 0  # traces that were not there before
    columns: dict[str, str] = {}  # from which each field was read
    days_kept: int = 0  # from now, however old the traces are; 0 for ever
    warnings: list[str] = []


MAX_SAMPLE = 100_000
DEFAULT_SINCE = "7d"


class Sampling(BaseModel, defer_build=True, extra="forbid"):
    """No condition is about quality, such as a rating: that would bend the trend."""

    sample: int = 100
    since: str | None = None  # such as 24h, counted back from each scoring
    service: str | None = None
    trace_name: str | None = None
    task: str | None = None  # of traces that name none
    mask: bool = True

    def check(self) -> None:
        from gaugeline.core.times import typed_time

        if not 1 <= self.sample <= MAX_SAMPLE:
            raise InputError(f"--sample must be from 1 to {MAX_SAMPLE:,}")
        typed_time(self.since or DEFAULT_SINCE)

    def series(self, suite: str) -> str:
        """Scores of different parts of the traffic make different trends."""
        return "/".join(filter(None, (suite, self.service, self.trace_name, self.task)))


class Alert(BaseModel, defer_build=True):
    """A metric was lower on the traces from `since` to `until` than on earlier ones. Scores are from 0 to 100."""

    id: str
    series: str
    metric: str
    signature: str
    at: UtcTime
    since: UtcTime
    until: UtcTime
    before: float
    score: float
    earlier: int  # traces
    traces: int
    p: float  # one-sided, before any correction
    settled_ms: int  # the next fall is looked for only among traces after this Unix time


class TracePage(BaseModel, defer_build=True):
    traces: list[TraceSummary]  # newest first
    next: str | None = None  # give it as `before` for the next page; None on the last


class TraceChoices(BaseModel, defer_build=True):
    """What there is to filter by, up to 50 of each."""

    services: list[str]
    names: list[str]
    models: list[str]


class TraceId(BaseModel, defer_build=True):
    id: str


class TraceExpiry(BaseModel, defer_build=True):
    days: int  # after the last span or feedback arrived; 0 keeps traces for ever


PeriodLength = Literal["hour", "day", "week"]
