"""Which traces become cases, and what such a case remembers of production."""

from typing import Literal

from gaugeline.core.case import Case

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
