"""Runs whose answers and scores were made by another tool, such as Inspect or Ragas."""

from typing import Literal

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.core.jsonio import digest
from gaugeline.core.run import Run

IMPORTED = "imported"  # the name of their provider and of their scorer
SCORES_KEY = "imported_scores"  # in an answer's metadata, from where a later `rescore` can read them again
UNRECORDED_KEY = "imported_without"  # likewise: the parts of the answer that the file does not show
IMPORTED_QUESTION_FIELDS = ("input", "history", "followups", "images")


def has_imported_answers(run: Run) -> bool:
    return run.target_identity.get("provider") == IMPORTED


def imported_metrics(run: Run) -> list[str]:
    return [name for name in run.signatures if run.suite.metrics[name].scorer == IMPORTED]


def is_unrecorded(answer: Answer, part: Literal["document_ids", "tool_calls"]) -> bool:
    """Return whether an imported answer lacks a part. To fail it for that would let any later release pass."""
    return isinstance(answer.metadata, dict) and part in answer.metadata.get(UNRECORDED_KEY, ())


def question_digest(case: Case) -> str:
    """Identify a case by what other tools record of its question. Their ids are often only row numbers."""
    return digest([case.get(name) for name in IMPORTED_QUESTION_FIELDS])
