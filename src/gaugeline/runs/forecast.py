"""What a run would do and cost."""

from dataclasses import dataclass

from pydantic import BaseModel

from gaugeline.targets.models import Estimate


class TargetForecast(BaseModel, defer_build=True):
    """Tokens and cost are rough: no tokenizer is asked, and the length of answers is a guess."""

    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    currency: str | None
    price_source: str | None = None  # set for a list price


class Forecast(BaseModel, defer_build=True):
    suite: str
    cases: int
    repeats: int
    metrics: dict[str, int]  # how many of the cases each applies to
    targets: dict[str, TargetForecast]
    judges: dict[str, TargetForecast]  # at most, for all targets together
    warnings: list[str]


@dataclass(slots=True)
class Estimates:
    """One target's or judge's, added up over the cases."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    price_source: str | None = None

    def add(self, estimate: Estimate) -> None:
        self.calls += estimate.calls
        self.input_tokens += estimate.input_tokens
        self.output_tokens += estimate.output_tokens
        self.cost = None if self.cost is None or estimate.cost is None else self.cost + estimate.cost
        self.price_source = estimate.price_source or self.price_source

    def times(self, times: float, currency: str | None) -> TargetForecast:
        return TargetForecast(
            calls=round(self.calls * times),
            input_tokens=round(self.input_tokens * times),
            output_tokens=round(self.output_tokens * times),
            cost=None if self.cost is None else self.cost * times,
            currency=currency,
            price_source=self.price_source,
        )
