"""What a scorer made of one answer."""

from dataclasses import dataclass

from gaugeline.core.jsonio import Json


@dataclass(slots=True)
class Score:
    value: float | None  # from 0 to 1; None when unscored
    passed: bool | None
    reason: str  # a code that reports count
    comment: str = ""
    counts: dict[str, float] | None = None  # tallies that add up over answers into set-level figures
    evidence: Json | None = None  # for an audit: a judge's prompt and reply
    usage: Json | None = None  # what it took: calls, input_tokens, output_tokens, cost, currency, latency_ms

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
