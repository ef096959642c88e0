"""The conversation that a question stands for."""

from gaugeline.core.jsonio import Json, dumps
from gaugeline.core.template import Documents
from gaugeline.targets.base import Question


def conversation(question: Question, system_column: str | None) -> list[Json]:
    """The system message, the history, then the user's turn: as rendered, or else context and input as they are."""
    case, system, user = question.case, question.system, question.user
    if system is None and system_column and (cell := case.fields.get(system_column)) is not None:
        system = cell if isinstance(cell, str) else dumps(cell)
    if user is None:
        user = f"{Documents(case.context)}\n\n{case.input}" if case.fields.get("context") else case.input
    opening = [{"role": "system", "content": system}] if system else []
    return [*opening, *case.history, {"role": "user", "content": user}]
