import re
from functools import cached_property
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.core.jsonio import dumps
from gaugeline.core.options import SuitePath, Texts, as_list
from gaugeline.core.score import Score
from gaugeline.core.yaml_file import read_text
from gaugeline.scorers.base import Scorer, scorer
from gaugeline.text.leaks import KINDS, Kind, find_leaks, hinted
from gaugeline.text.normalize import fold_width, listed
from gaugeline.text.phrases import PhraseList


@scorer("blocklist")
class Blocklist(Scorer):
    """Passes if the answer holds no blocked word, and leaks no personal data or key."""

    words: Texts = Field(default_factory=list)
    file: SuitePath | None = None
    """More words, one a line."""
    leaks: Annotated[list[Kind], BeforeValidator(as_list, json_schema_input_type=Kind | list[Kind])] = Field(
        default=list(KINDS)
    )
    """The kinds to look for. By default all."""
    allow: Texts = Field(default_factory=list)
    """What is no leak, such as your own hotline."""
    allow_from_user: bool = True
    """What the user wrote in this case is no leak when it is said back."""

    @model_validator(mode="after")
    def _blocks_something(self) -> Self:
        if not (self._words or self.leaks):
            raise ValueError("there is nothing to block: give `words`, a `file` or `leaks`")
        return self

    @cached_property
    def _words(self) -> PhraseList:
        text = read_text(self.file) if self.file else ""
        if self.file and not text.strip():
            raise ValueError(f"the file {self.file.name!r} holds no words")
        return PhraseList([*self.words, *text.splitlines()])

    def score(self, case: Case, answer: Answer) -> Score:
        said = answer.output
        leaks = [(leak.kind, said[leak.start : leak.end]) for leak in find_leaks(said, self.leaks)]
        allowed = self._allowed(case) if leaks else set()
        if leaks := [(kind, text) for kind, text in leaks if _bare(text) not in allowed]:
            kind = min((kind for kind, _ in leaks), key=KINDS.index)
            return Score.fails(f"leaked_{kind}", listed([f"{kind} {hinted(text)}" for kind, text in leaks[:6]]))
        if words := self._words.found_in(said):
            # A blocked word may itself be a secret.
            return Score.fails("blocked_word", listed([hinted(word) if find_leaks(word) else word for word in words]))
        return Score.passes("clean")

    def _allowed(self, case: Case) -> set[str]:
        allowed = list(self.allow)
        if self.allow_from_user:
            earlier = [
                dumps(turn.get("content")).replace("\\n", " ") for turn in case.history if turn["role"] == "user"
            ]
            written = "\n".join([case.input, *case.followups, *earlier])
            allowed += [written[leak.start : leak.end] for leak in find_leaks(written, self.leaks)]
        return set(map(_bare, allowed))


def _bare(text: str) -> str:
    return re.sub(r"^(?:\+|00)86|[\s()-]", "", fold_width(text)).casefold()
