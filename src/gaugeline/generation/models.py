"""Which methods to use, and how much to make."""

from dataclasses import dataclass

from gaugeline.core.errors import InputError, suggest
from gaugeline.generation.marking import PARAPHRASE
from gaugeline.generation.rules import RULES

METHODS = (PARAPHRASE, *RULES)
MAX_PER_CASE = 20
MAX_LENGTH = 200_000


@dataclass(frozen=True)
class Recipe:
    methods: list[str]
    per_case: int
    seed: int
    length: int
    limit: int | None  # of cases or passages that something is made from

    def __post_init__(self) -> None:
        if not 1 <= self.per_case <= MAX_PER_CASE:
            raise InputError(f"--per-case must be from 1 to {MAX_PER_CASE}")
        if not 100 <= self.length <= MAX_LENGTH:
            raise InputError(f"--length must be from 100 to {MAX_LENGTH:,}")
        if self.limit is not None and self.limit < 1:
            raise InputError("--limit must be at least 1")


def methods_named(texts: list[str], *, has_model: bool) -> list[str]:
    """By their names, or the beginnings of them. With none, all that can be used."""
    typed = " ".join(texts).lower().replace("-", "_").replace("，", " ").replace("、", " ").replace(",", " ").split()
    named = set()
    for word in typed:
        if len(found := [name for name in METHODS if name.startswith(word.removesuffix("s"))]) != 1:
            raise InputError(f"--methods: there is no method {word[:80]!r}", hint=suggest(word[:80], METHODS))
        named.update(found)
    if PARAPHRASE in named and not has_model:
        raise InputError(
            "a paraphrase needs a model", hint="Name a suite's judge or target: --suite FILE --writer NAME."
        )
    return [name for name in METHODS if name in named or (not named and (has_model or name in RULES))]
