"""A target's answer to one case, and the score that a scorer gives it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from gaugeline.core.case import Document
from gaugeline.core.jsonio import Json


@dataclass(slots=True)
class ToolCall:
    name: str
    arguments: Any = None  # parsed JSON; the raw text where the model wrote invalid JSON
    id: str | None = None
    result: str | None = None


@dataclass(slots=True)
class Failure:
    """The reason why a call gave no answer."""

    code: str  # a code that reports count, such as "timeout" or "cut_stream"
    message: str
    retry_later: bool = False  # the error is transient, and the call is retried at the end of the run


@dataclass(slots=True)
class Answer:
    """What a target returned for one case. A field is None if it is unknown.

    In a conversation, the text is that of the last turn, and the tokens, cost and latency are totals.
    """

    output: str = ""
    reasoning: str = ""
    documents: list[Document] | None = None  # None: the target does not report what it retrieved
    tool_calls: list[ToolCall] = field(default_factory=list)
    finish_reason: str | None = None  # "stop", "length", "tool_calls" or "content_filter"
    model: str | None = None  # the version that the service reported
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None  # the part of `input_tokens` that the service read from its prompt cache
    cache_write_tokens: int | None = None  # the part that it wrote to that cache
    cost: float | None = None
    latency_ms: float | None = None  # includes `lost_ms`
    first_token_ms: float | None = None
    concurrency: int | None = None  # our calls in flight at the service when this one started
    above_capacity: bool = False  # our own probing overloaded the service, so this latency enters no figure
    attempts: int | None = None  # 1 plus its retries, however many turns it took; None if no call was counted
    timeouts: int = 0  # how many of the attempts timed out
    lost_ms: float = 0  # the time that its failed attempts took
    truncated_earlier: bool = False  # an earlier call of the conversation reached the token limit
    reused: bool = False  # taken from another run by `--reuse`, with the usage of the original call
    turns: list["Answer"] = field(default_factory=list)  # with followups: one per user turn, in order
    asked: str | None = None  # in a turn: what the user said
    conversation_id: str | None = None  # the application's own id for this conversation
    notes: list[str] = field(default_factory=list)  # for an audit, such as a parameter that the service refused
    error: Failure | None = None
    unfinished: Json | None = None  # the state from which a failed conversation is resumed
    carried: Any = field(default=None, repr=False, compare=False)  # what the next call must send back; never stored

    def __post_init__(self) -> None:
        # A user's function may give plain texts and dicts.
        if self.documents:
            self.documents = Document.many(self.documents)
        if self.tool_calls:
            self.tool_calls = [call if isinstance(call, ToolCall) else ToolCall(**call) for call in self.tool_calls]

    @property
    def filtered(self) -> bool:
        return self.finish_reason == "content_filter"

    @property
    def truncated(self) -> bool:
        """Whether the token limit cut off this answer or any turn of its conversation."""
        return self.finish_reason == "length" or self.truncated_earlier or any(turn.truncated for turn in self.turns)

    @property
    def empty(self) -> bool:
        if self.turns:  # an earlier turn's tool call is no answer to the last
            return self.turns[-1].empty
        return not (self.output.strip() or self.tool_calls or self.filtered)

    def add_failures(self, failed: "Answer") -> None:
        """Add the attempts and the lost time of an earlier, failed try at the same answer."""
        self.attempts = None if self.attempts is None or failed.attempts is None else self.attempts + failed.attempts
        self.timeouts += failed.timeouts
        if failed.attempts:
            self.lost_ms = round(self.lost_ms + failed.lost_ms, 3)
            self.latency_ms = round((self.latency_ms or 0) + failed.lost_ms, 3)
            self.above_capacity = False  # leaving its latency out would hide the lost time

    def to_json(self) -> Json:
        """Return the fields that differ from their defaults."""
        data = {name: value for name, default in _DEFAULTS if (value := getattr(self, name)) != default}
        for name in ("documents", "tool_calls"):
            if name in data:
                data[name] = [asdict(item) for item in data[name]]
        if self.turns:
            data["turns"] = [turn.to_json() for turn in self.turns]
        if self.error:
            data["error"] = asdict(self.error)
        return data

    @classmethod
    def from_json(cls, data: Json) -> "Answer":
        answer = cls(**data)
        answer.turns = [cls.from_json(turn) for turn in data.get("turns", ())]
        answer.error = Failure(**data["error"]) if "error" in data else None
        return answer


_DEFAULTS = [(each.name, getattr(Answer(), each.name)) for each in fields(Answer) if each.name != "carried"]


EXAMPLE = "example"  # the key in `Score.counts` that marks an answer as one of the judge's few-shot examples


@dataclass(frozen=True, slots=True)
class Override:
    """A human label that replaced a score's `passed` and `reason`, with what the scorer had said."""

    by: list[str]
    comment: str
    carried_from: str | None  # the id of the run in which an identical answer was labelled
    scorer_passed: bool | None
    scorer_reason: str


@dataclass(slots=True)
class Score:
    """A scorer's result for one answer."""

    value: float | None  # from 0 to 1; None when unscored
    passed: bool | None
    reason: str  # a code that reports count
    comment: str = ""
    counts: dict[str, float] | None = None  # tallies that add up over answers into set-level figures
    evidence: Json | None = None  # for an audit: a judge's prompt and reply
    usage: Json | None = None  # what it took: calls, input_tokens, output_tokens, cost, currency, latency_ms
    label: Override | None = None  # only in a view of a case; it is never stored

    @classmethod
    def passes(cls, reason: str, comment: str = "") -> "Score":
        return cls(1.0, True, reason, comment)

    @classmethod
    def fails(cls, reason: str, comment: str = "") -> "Score":
        return cls(0.0, False, reason, comment)

    @classmethod
    def unscored(cls, reason: str, comment: str = "") -> "Score":
        """Return a score that is neither a pass nor a failure."""
        return cls(None, None, reason, comment)


def total_usage(usages: Iterable[Json | None]) -> Json | None:
    """Add up usage records. A total is None if any part is unknown, and so is a cost in several currencies."""
    parts = [usage for usage in usages if usage]
    if len(parts) < 2:
        return parts[0] if parts else None
    total: Json = {}
    for name in ("calls", "input_tokens", "output_tokens", "cost", "latency_ms"):
        amounts = [part.get(name) for part in parts]
        total[name] = None if None in amounts else sum(filter(None, amounts))
    currencies = {part.get("currency") for part in parts} - {None}
    if len(currencies) > 1:
        return total | {"cost": None, "currency": None}
    return total | {"currency": next(iter(currencies), None)}
