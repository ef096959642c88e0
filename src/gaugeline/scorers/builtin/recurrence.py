from typing import Any, ClassVar

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import (
    FAILED_TAG_PREFIX,
    GENERATION_METHOD,
    TRACE_CALLS,
    TRACE_FAILURE,
    TRACE_OUTCOME_COLUMNS,
    TRACE_OUTPUT,
    Case,
)
from gaugeline.core.jsonio import dumps
from gaugeline.core.messages import msg
from gaugeline.core.suite import Suite
from gaugeline.lib.text.claims import is_negated, values_in
from gaugeline.lib.text.leaks import blanked
from gaugeline.lib.text.phrases import phrase_finder
from gaugeline.lib.text.tokens import in_common, words_and_numbers
from gaugeline.scorers.base import Scorer, list_column, scorer
from gaugeline.scorers.builtin.instructions import Instructions
from gaugeline.scorers.builtin.refusal import Refusal

_CHECKS, _REFUSAL = Instructions(), Refusal()
ALIKE_FROM = 0.6  # the share of words in common, besides those of the question


@scorer("recurrence")
class Recurrence(Scorer):
    """Fails if a case that came from a trace is answered as badly as it was then, or breaks its own checks."""

    version: ClassVar[int] = 2
    needs: ClassVar[str] = msg("a fault from a trace")

    _is_judged: bool = False

    def prepare(self, suite: Suite) -> None:
        self._is_judged = any(metric.options.get("rubric") == "complaint" for metric in suite.metrics.values())

    def signature(self) -> Any:
        return self._is_judged

    def columns(self) -> set[str]:
        return set(TRACE_OUTCOME_COLUMNS)

    def handles(self, answer: Answer) -> bool:
        return answer.filtered  # A filtered answer may repeat a refusal.

    def applies(self, case: Case) -> bool:
        return bool(case.fields.get(TRACE_FAILURE) or (case.source == "backflow" and case.checks))

    def check(self, case: Case) -> None:
        _CHECKS.check(case)

    def score(self, case: Case, answer: Answer) -> Score:
        fault, before = case.fields.get(TRACE_FAILURE), str(case.fields.get(TRACE_OUTPUT, ""))
        is_suspect = fault == "answer" and not _shows_a_fix(case, before, answer)
        # A person who finds that it was right to decline makes the case negative.
        if fault == "refusal" and not (declining := _REFUSAL.score(case, answer)).passed:
            return Score.fails(declining.reason, declining.comment)
        if is_suspect and _words(before) == _words(answer.output):
            return Score.fails("same_answer", "the answer that went wrong in production")
        has_own_checks = case.checks and GENERATION_METHOD not in case  # a variant's are for `generated_checks`
        if has_own_checks and not (checked := _CHECKS.score(case, answer)).passed:
            return Score(checked.value, checked.passed, checked.reason, checked.comment)
        if is_suspect and not self._others_tell(case, before) and _alike(case, before, answer.output):
            hint = "much like the answer that went wrong: a reference, a check or the rubric `complaint` would tell"
            return Score.unscored("similar_answer", hint)
        return Score.passes("not_repeated")

    def _others_tell(self, case: Case, before: str) -> bool:
        """Whether a judge, a metric or a check knows what was wrong."""
        if self._is_judged or any(tag.startswith(FAILED_TAG_PREFIX) for tag in case.tags):
            return True
        return bool(case.checks) and not _CHECKS.score(case, Answer(before)).passed


def _shows_a_fix(case: Case, before: str, answer: Answer) -> bool:
    """By other tool calls, which a target need not report, or by a reference that was missing."""
    called = [[call.get("name"), call.get("arguments")] for call in list_column(case, TRACE_CALLS)]
    calling = [[call.name, call.arguments] for call in answer.tool_calls]
    if calling and sorted(_words(dumps(calling))) != sorted(_words(dumps(called))):
        return True
    held_now, held_before = phrase_finder(answer.output, True), phrase_finder(before, True)
    return any(held_now(reference) and not held_before(reference) for reference in case.references)


def _alike(case: Case, before: str, now: str) -> bool:
    """Mostly the same words, with the same numbers and negation. That may be the fault reworded, or its fix."""
    before, now, asked = blanked(before), blanked(now), set(_words(case.input))
    if values_in(before) != values_in(now) or is_negated(before) != is_negated(now):
        return False
    old, new = ([word for word in words_and_numbers(text) if word not in asked] for text in (before, now))
    gained = set(new).difference(old).intersection(_words(" ".join(case.references)))
    return not gained and 2 * in_common(old, new) >= ALIKE_FROM * (len(old) + len(new)) > 0


def _words(text: str) -> list[str]:
    """Masked values count as equal."""
    return words_and_numbers(blanked(text))
