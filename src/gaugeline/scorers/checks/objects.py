"""Checks written as objects, such as `{"contains": ["refund"], "ignore_case": true}`."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from gaugeline.core.errors import InputError
from gaugeline.core.options import Options, Text, Texts
from gaugeline.lib.text.lengths import Unit
from gaugeline.lib.text.normalize import excerpt
from gaugeline.lib.text.patterns import compile_pattern
from gaugeline.scorers.checks.kinds import ONLY_JSON, Check, Condition, Length, holding, in_language, lacking, placed

REGEX_SECONDS = 1


def _not_blank(texts: list[str]) -> list[str]:
    if not (texts and all(map(str.strip, texts))):
        raise ValueError("is empty, or holds an empty text")
    return texts


Phrases = Annotated[Texts, AfterValidator(_not_blank)]
Phrase = Annotated[Text, Field(min_length=1)]


class CheckObject(Options):
    min_length: int | None = Field(default=None, ge=0)
    max_length: int | None = Field(default=None, ge=1)
    unit: Unit = "words"
    contains: Phrases | None = None
    contains_any: Phrases | None = None
    not_contains: Phrases | None = None
    equals: Phrase | None = None
    starts_with: Phrase | None = None
    ends_with: Phrase | None = None
    regex: Phrase | None = None
    language: Phrase | None = None
    only_json: Literal[True] | None = Field(default=None, alias="json")
    ignore_case: bool = False

    def checks(self) -> Iterator[Check]:
        if self.min_length is not None or self.max_length is not None:
            yield Length(self.unit, self.min_length, self.max_length)
        if self.contains:
            yield holding(self.contains, all, ignore_case=self.ignore_case)
        if self.contains_any:
            yield holding(self.contains_any, any, ignore_case=self.ignore_case)
        if self.not_contains:
            yield lacking(self.not_contains, ignore_case=self.ignore_case)
        for kind in ("equals", "starts_with", "ends_with"):
            if text := getattr(self, kind):
                yield placed(kind, text, ignore_case=self.ignore_case)
        if self.regex:
            yield _matching(self.regex, self.ignore_case)
        if self.language:
            yield in_language(self.language)
        if self.only_json:
            yield ONLY_JSON


def _matching(source: str, ignore_case: bool) -> Check:
    try:
        pattern = compile_pattern(source, ignore_case)
    except ValueError as error:
        raise InputError(str(error)) from None
    demand = f"must match {excerpt(source)}"
    return Condition("no_match", demand, lambda said: pattern.search(said.strip(), timeout=REGEX_SECONDS))
