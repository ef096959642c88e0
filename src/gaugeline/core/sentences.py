"""Sentences of verdicts, which are stored, and shown later in the reader's language."""

from collections.abc import Callable

from pydantic import BaseModel, Field


class Sentence(BaseModel, defer_build=True):
    """An English pattern and the values for its `{names}`. A value is plain text, or a phrase to translate too."""

    pattern: str
    values: dict[str, "str | Sentence"] = Field(default_factory=dict)

    def render(self, translate: Callable[[str], str]) -> str:
        """The text, with `translate` applied to each pattern. Values are never read as patterns."""
        values = {name: each if isinstance(each, str) else each.render(translate) for name, each in self.values.items()}
        return translate(self.pattern).format_map(values)

    def quoted(self, quote: Callable[[str], str]) -> "Sentence":
        """A copy with `quote` applied to each plain value. One that the pattern puts in backticks cannot close them."""
        in_backticks = "".join(self.pattern.split("`")[1::2])
        values = dict(self.values)
        for name, each in self.values.items():
            if isinstance(each, Sentence):
                values[name] = each.quoted(quote)
            else:
                values[name] = each.replace("`", "'") if f"{{{name}}}" in in_backticks else quote(each)
        return Sentence(pattern=self.pattern, values=values)

    def __str__(self) -> str:
        return self.render(str)


class StoredSentence(Sentence):
    """Keeps its text in other languages, because a later catalogue may lack the pattern."""

    translations: dict[str, str] = Field(default_factory=dict)
