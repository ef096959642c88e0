"""A demand of the gate."""

from typing import Literal, Self

from pydantic import Field, model_validator

from gaugeline.core.options import Options, Text, Texts

Verdict = Literal["pass", "review", "block"]
VERDICTS: tuple[Verdict, ...] = ("pass", "review", "block")  # best first

OVERALL = "overall"
USAGE_FIGURES = (
    *("latency_mean_ms", "latency_p50_ms", "latency_p95_ms"),
    *("input_tokens", "output_tokens", "cost", "cost_per_request"),
)
CONDITIONS = ("max_drop", "no_significant_drop", "min", "max", "max_failed", "max_regressed")


class Rule(Options):
    metric: Text = OVERALL
    """`overall`, a metric, a set-level figure such as `intent.macro_f1`, or usage such as `latency_p95_ms`."""
    task: Text | None = None
    """Look at this task's cases only."""
    where: dict[str, Texts] = Field(default_factory=dict)
    """Look only at cases whose fields have these values."""
    max_drop: float | None = Field(default=None, ge=0)
    """How far the figure may worsen against the baseline, in points or in the figure's own unit."""
    no_significant_drop: Literal[True] | None = None
    """Block on any drop that is too large to be noise."""
    min: float | None = None
    max: float | None = None
    max_failed: int | None = Field(default=None, ge=0)
    """How many cases may fail in every repeat."""
    max_regressed: int | None = Field(default=None, ge=0)
    """How many cases may go from passing every repeat to failing every repeat."""
    on_fail: Literal["block", "review"] = "block"

    @model_validator(mode="after")
    def _demands_something(self) -> Self:
        if not self.conditions:
            raise ValueError(f"a rule needs one of {', '.join(CONDITIONS)}")
        return self

    @property
    def conditions(self) -> list[str]:
        return [name for name in CONDITIONS if getattr(self, name) is not None]

    def split(self) -> list["Rule"]:
        """One rule for each condition."""
        return [self.model_copy(update=dict.fromkeys(CONDITIONS) | {c: getattr(self, c)}) for c in self.conditions]
