from typing import ClassVar

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.core.messages import msg
from gaugeline.core.options import Text
from gaugeline.lib.text.choices import LETTERS, as_letters, options_in, picked
from gaugeline.lib.text.labels import label_key
from gaugeline.lib.text.normalize import excerpt, listed
from gaugeline.scorers.base import list_column, scorer
from gaugeline.scorers.comparing import ReferenceScorer


@scorer("choice")
class Choice(ReferenceScorer):
    """Passes if the answer picks the right option of a multiple-choice question, or all the right ones."""

    version: ClassVar[int] = 2
    needs: ClassVar[str] = msg("an option's letter as its reference")

    options_column: Text | None = None
    """The column that lists the options' texts. By default they are read from the input."""

    def columns(self) -> set[str]:
        return super().columns() | ({self.options_column} if self.options_column else set())

    def check(self, case: Case) -> None:
        self._accepted(case, self._options(case))

    def score(self, case: Case, answer: Answer) -> Score:
        options = self._options(case)
        accepted = self._accepted(case, options)
        offered = "".join([*options, *accepted]) if options else LETTERS
        found = picked(answer.output, options, offered, several=min(map(len, accepted)) > 1)
        if len(found) != 1:
            return Score.fails("several_choices", listed(found)) if found else Score.fails("no_choice")
        if found[0] in accepted:
            return Score.passes("match")
        partly = any(set(found[0]) < set(letters) for letters in accepted)
        return Score.fails(
            "incomplete_choice" if partly else "wrong_choice", f"{found[0]}, not {' or '.join(accepted)}"
        )

    def _options(self, case: Case) -> dict[str, str]:
        if self.options_column:
            return dict(zip(LETTERS, map(str, list_column(case, self.options_column)), strict=False))
        return options_in(case.input)

    def _accepted(self, case: Case, options: dict[str, str]) -> list[str]:
        accepted = []
        for text in self.expected(case):
            letters = as_letters(text) or _letter_of(text, options)
            if not letters:
                hint = "Give letters from A to J, as in B or ACD, or the text of an option."
                raise InputError(f"the reference {excerpt(text)} is no option", hint=hint)
            accepted.append(letters)
            if len(letters) > 1 and (letter := _with_this_text(text, options)):  # as in "D. A and B"
                accepted.append(letter)
        return accepted


def _with_this_text(reference: str, options: dict[str, str]) -> str | None:
    return next((letter for letter, text in options.items() if label_key(text) == label_key(reference)), None)


def _letter_of(reference: str, options: dict[str, str]) -> str | None:
    """Of `Paris`, or of `B. Paris`."""
    if letter := _with_this_text(reference, options):
        return letter
    head = label_key(reference).lstrip("(")[:2]
    return head[0].upper() if head[1:] in (".", ")", "、", ":") and head[0].upper() in LETTERS else None
