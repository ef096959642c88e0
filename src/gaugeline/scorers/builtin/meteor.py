from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import Stemmer
from pydantic import field_validator

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, Location, suggest
from gaugeline.core.files import open_bytes, open_text
from gaugeline.core.jsonio import digest
from gaugeline.core.options import SuitePath
from gaugeline.core.suite import Suite
from gaugeline.lib.text.synonyms import WORDNET_FILES, Groups, Synonyms, WordNet, stemmer
from gaugeline.lib.text.tokens import characters
from gaugeline.scorers.base import scorer
from gaugeline.scorers.graded import ThresholdScorer

ALPHA, BETA, GAMMA = 0.9, 3, 0.5  # the weight of recall; the shape and the most of the penalty for broken order
MAX_SYNONYM_BYTES = 50_000_000

_GROUPS_HINT = "Give a WordNet folder, or a text file with a group on each line, as in `refund, money back`."

Places = dict[str, list[int]]  # the positions of a reference's unmatched words, in order


@scorer("meteor")
class Meteor(ThresholdScorer):
    """Words matched with the nearest reference as they are, by stem or as synonyms, less a penalty for their order."""

    language: str = "english"
    """Of the Snowball stemmer."""
    synonyms: SuitePath | None = None
    """A WordNet folder, or a text file with a group of synonyms on each line."""

    @field_validator("language")
    @classmethod
    def _has_a_stemmer(cls, language: str) -> str:
        if language.lower() not in Stemmer.algorithms():
            hint = suggest(language, Stemmer.algorithms())
            raise ValueError(f"there is no stemmer for {language!r} (Chinese needs none). {hint}")
        return language.lower()

    def prepare(self, suite: Suite) -> None:
        _ = self._loaded

    @cached_property
    def _loaded(self) -> tuple[Synonyms, str | None]:
        if self.synonyms is None:
            return Synonyms(), None
        files = [self.synonyms / name for name in WORDNET_FILES] if self.synonyms.is_dir() else [self.synonyms]
        return _parsed(self.synonyms, tuple(map(_read, files)), self.language)

    def signature(self) -> Any:
        return self.model_dump() | {"synonyms": self._loaded[1]}

    def score(self, case: Case, answer: Answer) -> Score:
        cut = self._loaded[0].tokens
        said, best = cut(answer.output), 0.0
        for reference in self.expected(case):
            if wanted := cut(reference):
                best = max(best, self._value(said, wanted))
            else:
                best = max(best, self._value(list(characters(answer.output)), list(characters(reference))))
        return self.graded(best)

    def _value(self, said: list[str], wanted: list[str]) -> float:
        """As in NLTK, each stage goes from the end and takes the last free match, and synonyms are sought for stems."""
        pairs: dict[int, int] = {}
        free: Places = {}
        for there, word in enumerate(wanted):
            if word in free:
                free[word].append(there)
            else:
                free[word] = [there]
        left = []
        for here in range(len(said) - 1, -1, -1):
            if places := free.get(said[here]):
                pairs[here] = places.pop()
            else:
                left.append(here)
        if left and len(pairs) < len(wanted):
            self._match_loosely(said, left, free, pairs)
        if not pairs:
            return 0.0
        chunks = len([1 for here, there in pairs.items() if pairs.get(here - 1) != there - 1])
        mean = len(pairs) / (ALPHA * len(wanted) + (1 - ALPHA) * len(said))
        return mean * (1 - GAMMA * (chunks / len(pairs)) ** BETA)

    def _match_loosely(self, said: list[str], left: list[int], by_word: Places, pairs: dict[int, int]) -> None:
        stem = stemmer(self.language)
        free: Places = {}
        for word, unused in by_word.items():
            if unused:
                root = stem(word)
                free[root] = sorted(free[root] + unused) if root in free else unused
        for here in left:
            if places := free.get(stem(said[here])):
                pairs[here] = places.pop()
        if self.synonyms:
            synonyms_of = self._loaded[0].of
            for here in left:
                if here in pairs:
                    continue
                if found := list(filter(None, map(free.get, synonyms_of(stem(said[here]))))):
                    pairs[here] = max(found, key=lambda places: places[-1]).pop()


def _read(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"the WordNet folder has no file {path.name}", where=Location(path.parent), hint=_GROUPS_HINT)
    if path.suffix.lower() in (".json", ".jsonl", ".yaml", ".yml", ".xlsx", ".xls", ".ods", ".zip"):
        raise InputError(f"synonyms cannot be read from {path.suffix}", where=Location(path), hint=_GROUPS_HINT)
    if path.stat().st_size > MAX_SYNONYM_BYTES:
        raise InputError(f"a file of synonyms may have {MAX_SYNONYM_BYTES // 10**6} MB at most", where=Location(path))
    with open_bytes(path) as file, open_text(file, path) as text:
        return "\n".join(text.read().removeprefix("\ufeff").splitlines())


@lru_cache(maxsize=2)  # a command prepares its metrics more than once
def _parsed(path: Path, texts: tuple[str, ...], language: str) -> tuple[Synonyms, str]:
    if len(texts) > 1:
        try:
            return WordNet(dict(zip(WORDNET_FILES, texts, strict=True))), digest(texts)
        except (ValueError, IndexError):
            raise InputError("these files are not WordNet's", where=Location(path), hint=_GROUPS_HINT) from None
    if not (groups := Groups(texts[0], language)).groups:
        raise InputError("no line holds two or more synonyms", where=Location(path), hint=_GROUPS_HINT)
    return groups, digest(texts)
