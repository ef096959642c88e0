"""Which traces become cases, and what such a case remembers of production."""

import json
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator

from gaugeline.core.case import Case
from gaugeline.core.jsonio import Json, storable
from gaugeline.core.options import Options, Text, Texts, explain

TRACE, MODEL = "trace_id", "trace_model"
FAULT = "trace_fault"  # one of `Fault`; absent if nothing is known to have gone wrong
SAID, CALLS, COMPLAINT = "trace_said", "trace_calls", "trace_complaint"
HINDSIGHT = (FAULT, SAID, CALLS, COMPLAINT)  # known only after production answered, so withheld from targets
FAILED = "failed:"  # a tag, with the name of a metric that failed in production
UNCHECKED = "unchecked"  # the tag of a case that came with nothing to fail an answer by

Fault = Literal["refusal", "empty", "error", "answer"]


def guards(case: Case) -> list[str]:
    """What the case itself brings to fail an answer by."""
    own = [name for name in ("reference", "checks", "expected_calls") if case.get(name)]
    return [*own, *filter(None, ["negative" if case.kind == "negative" else str(case.get(FAULT) or "")])]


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
