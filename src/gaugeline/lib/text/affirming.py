"""Tells whether an answer says what its reference says, in any ordinary spelling and without negating it."""

from collections.abc import Iterator

from gaugeline.lib.text.inflections import inflected, respelled
from gaugeline.lib.text.negation import Stance, asks_for_a_cause, asks_for_a_negative, overall, stance
from gaugeline.lib.text.normalize import normalize, without_full_stop
from gaugeline.lib.text.phrases import occurrences, phrase_finder, searchable, wants_markdown
from gaugeline.lib.text.values import same_dates


class Affirming:
    """Reads one answer to one question."""

    def __init__(self, answer: str, question: str, *, ignore_case: bool, whole_words: bool) -> None:
        self._answer, self._question = answer, question
        self._ignore_case, self._whole_words = ignore_case, whole_words
        self._said = searchable(answer, fold_case=ignore_case)

    def stance_on(self, reference: str) -> Stance | None:
        """None if the answer does not mention the reference."""
        phrase = without_full_stop(searchable(reference, fold_case=self._ignore_case))
        if not phrase or wants_markdown(reference):
            return Stance.AFFIRMED if phrase_finder(self._answer, self._ignore_case)(reference) else None
        found = overall(self._stances(self._said, phrase, reference))
        if found in (Stance.NEGATED, Stance.LACKING):
            return Stance.AFFIRMED if self._negation_is_no_denial(found, phrase, reference) else Stance.NEGATED
        return found

    def _stances(self, said: str, phrase: str, reference: str) -> Iterator[Stance]:
        """The phrase as it is written comes first, so that most answers need no other spelling."""
        for span in occurrences(said, phrase, self._whole_words):
            yield stance(said, *span)
        yield from (stance(said, *span) for span in same_dates(said, phrase))
        text, wanted = respelled(said, phrase)
        for form in inflected(wanted, reference):
            if (text, form) != (said, phrase):
                yield from (stance(text, *span) for span in occurrences(text, form))

    def _negation_is_no_denial(self, found: Stance, phrase: str, reference: str) -> bool:
        """It may repeat the question's negation, be the cause that was asked for, or be the "No" of the line above."""
        question = normalize(self._question, fold_case=self._ignore_case)
        is_expected = asks_for_a_negative(question) or (found is Stance.LACKING and asks_for_a_cause(question))
        if is_expected and phrase not in question:
            return True
        if "\n" not in self._answer:
            return False
        parted = searchable(self._answer.replace("\n", " ¶ "), fold_case=self._ignore_case)
        return Stance.AFFIRMED in self._stances(parted, phrase, reference)
