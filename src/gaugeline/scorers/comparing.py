"""Where a scorer finds what to compare an answer with."""

from collections.abc import Callable
from typing import Literal, Self

from pydantic import model_validator

from gaugeline.core.answer import Score
from gaugeline.core.case import Case
from gaugeline.core.jsonio import as_text
from gaugeline.core.options import Text, Texts, as_list
from gaugeline.lib.text.normalize import excerpt, listed
from gaugeline.scorers.base import Scorer


class ReferenceScorer(Scorer):
    value: Texts | None = None
    """Compare every answer with this text, or these, instead of the case's reference."""
    column: Text | None = None
    """Compare with this column of the case instead of its reference."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.value is not None and self.column is not None:
            raise ValueError("give `value` or `column`, not both")
        if self.value is not None and not (self.value and all(text.strip() for text in self.value)):
            raise ValueError("`value` is empty, or holds an empty text")
        return self

    def expected(self, case: Case) -> list[str]:
        if self.value is not None:
            return self.value
        held = as_list(case.fields.get(self.column or "reference"))
        texts = map(as_text, held)
        return [text for text in texts if text.strip()]

    def applies(self, case: Case) -> bool:
        return bool(self.expected(case))

    def columns(self) -> set[str]:
        return {self.column} if self.column else set()


class SearchScorer(ReferenceScorer):
    match: Literal["any", "all", "none"] = "any"
    """How many of the texts the answer must hold."""

    def outcome(self, case: Case, found: Callable[[str], bool]) -> Score:
        expected = self.expected(case)
        if self.match == "none":
            present = next(filter(found, expected), None)
            return Score.passes("absent") if present is None else Score.fails("forbidden_found", excerpt(present))
        if self.match == "any" and any(map(found, expected)):
            return Score.passes("found")
        if missing := expected if self.match == "any" else [text for text in expected if not found(text)]:
            return Score.fails("not_found" if missing == expected else "partly_found", f"missing: {listed(missing)}")
        return Score.passes("found")
