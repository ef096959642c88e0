from typing import ClassVar

from gaugeline.core.answer import Answer
from gaugeline.core.backflow import CALLS, FAULT, HINDSIGHT, SAID
from gaugeline.core.case import Case
from gaugeline.core.jsonio import dumps
from gaugeline.core.score import Score
from gaugeline.scorers.base import Scorer, scorer
from gaugeline.scorers.builtin.instructions import Instructions
from gaugeline.scorers.builtin.refusal import Refusal
from gaugeline.scorers.columns import list_in
from gaugeline.text.leaks import blanked
from gaugeline.text.phrases import phrase_finder
from gaugeline.text.tokens import words_and_numbers

_CHECKS, _REFUSAL = Instructions(), Refusal()


@scorer("recurrence")
class Recurrence(Scorer):
    """Fails if a case that came from a trace is answered as badly as it was then, or breaks its own checks."""

    needs: ClassVar[str] = "a fault from a trace"
    optional_columns: ClassVar[tuple[str, ...]] = HINDSIGHT
    reads_filter: ClassVar[bool] = True
    in_every_task: ClassVar[bool] = True

    def applies(self, case: Case) -> bool:
        return bool(case.fields.get(FAULT) or (case.source == "backflow" and case.checks))

    def check(self, case: Case) -> None:
        _CHECKS.check(case)

    def score(self, case: Case, answer: Answer) -> Score:
        fault = case.fields.get(FAULT)
        if fault == "refusal":  # a person who finds that it was right to decline makes the case negative
            if not (declining := _REFUSAL.score(case, answer)).passed:
                return Score.fails(declining.reason, declining.comment)
        elif fault == "answer" and _repeats(case, answer):
            return Score.fails("same_answer", "the answer that went wrong in production")
        if case.checks and not (checked := _CHECKS.score(case, answer)).passed:
            return Score(checked.value, checked.passed, checked.reason, checked.comment)
        return Score.passes("not_repeated")


def _repeats(case: Case, answer: Answer) -> bool:
    """Word for word: one changed word may be the fix. Masked values count as equal, unless a reference tells."""
    before = str(case.fields.get(SAID, ""))
    if _words(before) != _words(answer.output):
        return False
    called = [[call.get("name"), call.get("arguments")] for call in list_in(case, CALLS)]
    calling = [[call.name, call.arguments] for call in answer.tool_calls]
    if calling and sorted(_words(dumps(calling))) != sorted(_words(dumps(called))):  # a target need not report them
        return False
    held_now, held_before = phrase_finder(answer.output, True), phrase_finder(before, True)
    return not any(held_now(reference) and not held_before(reference) for reference in case.references)


def _words(text: str) -> list[str]:
    return words_and_numbers(blanked(text))
