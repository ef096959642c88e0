"""Which traces become cases, and what such a case remembers of production."""

from typing import Literal

from gaugeline.core.case import Case

TRACE_ID, TRACE_MODEL = "trace_id", "trace_model"
TRACE_FAILURE = "trace_fault"  # one of `Fault`; absent if nothing is known to have gone wrong
TRACE_OUTPUT, TRACE_CALLS, TRACE_COMPLAINT = "trace_said", "trace_calls", "trace_complaint"
TRACE_OUTCOME_COLUMNS = (
    TRACE_FAILURE,
    TRACE_OUTPUT,
    TRACE_CALLS,
    TRACE_COMPLAINT,
)  # known only after production answered, so withheld from targets
FAILED_TAG_PREFIX = "failed:"  # a tag, with the name of a metric that failed in production
UNCHECKED_TAG = "unchecked"  # the tag of a case that came with nothing to fail an answer by

TraceFailure = Literal["refusal", "empty", "error", "answer"]


def expectations_of(case: Case) -> list[str]:
    """What the case itself brings to fail an answer by."""
    own = [name for name in ("reference", "checks", "expected_calls") if case.get(name)]
    return [*own, *filter(None, ["negative" if case.kind == "negative" else str(case.get(TRACE_FAILURE) or "")])]
