"""What a scorer made of one answer."""

from collections.abc import Iterable
from dataclasses import dataclass

from gaugeline.core.jsonio import Json

EXAMPLE = "example"  # among the counts of an answer that the judge's rubric holds as an example


@dataclass(frozen=True, slots=True)
class Override:
    """Marks a score whose `passed` and `reason` are people's."""

    by: list[str]
    comment: str
    carried_from: str | None  # the id of the run in which an identical answer was labelled
    scorer_passed: bool | None
    scorer_reason: str


@dataclass(slots=True)
class Score:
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
        """Neither a pass nor a fail."""
        return cls(None, None, reason, comment)


def total_usage(usages: Iterable[Json | None]) -> Json | None:
    """A total is unknown if any part is, and so is a cost in several currencies."""
    parts = [usage for usage in usages if usage]
    if len(parts) < 2:
        return parts[0] if parts else None
    total: Json = {}
    for name in ("calls", "input_tokens", "output_tokens", "cost", "latency_ms"):
        amounts = [part.get(name) for part in parts]
        total[name] = None if None in amounts else sum(filter(None, amounts))
    currencies = {part.get("currency") for part in parts} - {None}
    return total | (
        {"cost": None, "currency": None} if len(currencies) > 1 else {"currency": next(iter(currencies), None)}
    )
