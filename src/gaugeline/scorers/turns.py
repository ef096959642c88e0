"""One turn of a conversation, as a case and an answer of its own."""

from dataclasses import asdict

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.core.jsonio import Json


def last_exchange(case: Case, answer: Answer) -> Case:
    """The case with its last user turn as the input, and all before that as history."""
    return case_of_turn(case, answer, 1 + len(case.followups)) if case.followups else case


def case_of_turn(case: Case, answer: Answer, turn: int) -> Case:
    """`reference` and `expected_calls` are the last turn's. Turn N's own reference is the column `reference_N`."""
    asked = [case.input, *case.followups]
    fields = case.without("followups", *(("reference", "expected_calls") if turn < len(asked) else ())).fields
    history = case.history
    for index, text in enumerate(asked[: turn - 1]):
        history.append({"role": "user", "content": text})
        history += map(_message, answer.turns[index : index + 1])
    fields |= {"input": asked[turn - 1]} | ({"history": history} if history else {})
    if (own := fields.get(f"reference_{turn}")) not in (None, "", []):
        fields["reference"] = [str(each) for each in own] if isinstance(own, list) else str(own)
    return Case(fields)


def answer_of_turn(case: Case, answer: Answer, turn: int) -> Answer | None:
    """None if the target gave only its last turn."""
    if turn <= len(answer.turns):
        return answer.turns[turn - 1]
    return answer if turn == 1 + len(case.followups) else None


def _message(turn: Answer) -> Json:
    calls = {"tool_calls": [asdict(call) for call in turn.tool_calls]} if turn.tool_calls else {}
    return {"role": "assistant", "content": turn.output, **calls}
