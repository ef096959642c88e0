"""Looks up synonyms for METEOR, in WordNet or in a user's own groups of words."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cache, lru_cache

from gaugeline.lib.text.patterns import lazy_re
from gaugeline.lib.text.tokens import words

MAX_PHRASE = 12  # words or Chinese characters

# By part of speech: an inflected ending, and the ending of its base form.
_ENDINGS = {
    "noun": "s: ses:s ves:f xes:x zes:z ches:ch shes:sh men:man ies:y",
    "verb": "s: ies:y es:e es: ed:e ed: ing:e ing:",
    "adj": "er: est: er:e est:e",
    "adv": "",
}
WORDNET_FILES = [name for part in _ENDINGS for name in (f"data.{part}", f"{part}.exc")]

_SEPARATOR = lazy_re(r"[,，、;；|\t=]")


@cache
def stemmer(language: str) -> Callable[[str], str]:
    """Return a cached Snowball stemmer that any thread may call."""
    from Stemmer import Stemmer

    @lru_cache(maxsize=2**15)
    def stem(word: str) -> str:
        return str(Stemmer(language, 0).stemWord(word))  # one cannot be shared between threads

    return stem


class Synonyms:
    """A source of synonyms. This base class has none."""

    def tokens(self, text: str) -> list[str]:
        return words(text)

    def of(self, stem: str) -> Collection[str]:
        """Return the synonyms of a stem."""
        return ()


class WordNet(Synonyms):
    """Synonyms from the contents of `WORDNET_FILES`. Other contents raise ValueError or IndexError."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self._parts = [_PartOfSpeech(files[f"data.{part}"], files[f"{part}.exc"], _ENDINGS[part]) for part in _ENDINGS]
        self._found: dict[str, set[str]] = {}

    def of(self, stem: str) -> Collection[str]:
        if stem in self._found:
            return self._found[stem]
        found = {word for part in self._parts for word in part.synonyms(stem)}
        if found:  # so that it grows no larger than the language
            self._found[stem] = found
        return found


class _PartOfSpeech:
    def __init__(self, data: str, exceptions: str, endings: str) -> None:
        self._endings = [pair.split(":") for pair in endings.split()]
        self._irregular = {forms[0]: forms[1:] for forms in map(str.split, exceptions.splitlines()) if forms}
        self._groups: dict[str, list[list[str]]] = defaultdict(list)
        for line in data.splitlines():
            if line and not line.startswith(" "):  # the licence is indented
                _, _, _, count, rest = line.split(" ", 4)
                fields = 2 * int(count, 16)
                group = [word.partition("(")[0] for word in rest.split(" ", fields)[:fields:2]]
                for word in group:
                    self._groups[word.lower()].append(group)

    def synonyms(self, word: str) -> list[str]:
        bases = self._irregular.get(word) or [
            word.removesuffix(inflected) + base for inflected, base in self._endings if word.endswith(inflected)
        ]
        return [each for form in (word, *bases) for group in self._groups.get(form, ()) for each in group]


class Groups(Synonyms):
    """Synonyms from a text with a group on each line.

    A listed phrase, such as 退款 or `money back`, becomes one token.
    """

    def __init__(self, text: str, language: str) -> None:
        self._stem = stemmer(language)
        self._longest: dict[str, int] = {}  # of the phrases that start with a stem
        self.groups: dict[str, list[set[str]]] = defaultdict(list)
        for line in map(str.strip, text.splitlines()):
            entries = _SEPARATOR.split(line) if _SEPARATOR.search(line) else line.split()
            phrases = [list(map(self._stem, each)) for each in map(words, entries) if 0 < len(each) <= MAX_PHRASE]
            if len(phrases) > 1 and not line.startswith("#"):
                group = {_as_token(phrase) for phrase in phrases}
                for phrase in phrases:
                    self.groups[_as_token(phrase)].append(group)
                    self._longest[phrase[0]] = max(len(phrase), self._longest.get(phrase[0], 0))

    def tokens(self, text: str) -> list[str]:
        plain = words(text)
        stemmed, found, start = list(map(self._stem, plain)), [], 0
        while start < len(plain):
            ends = range(min(start + self._longest.get(stemmed[start], 0), len(plain)), start + 1, -1)
            end = next((end for end in ends if _as_token(stemmed[start:end]) in self.groups), None)
            found.append(_as_token(stemmed[start:end]) if end else plain[start])
            start = end or start + 1
        return found

    def of(self, stem: str) -> Collection[str]:
        return {word for group in self.groups.get(stem, ()) for word in group}


def _as_token(phrase: list[str]) -> str:
    """Join a phrase into one token. The final space keeps it from being stemmed again."""
    return phrase[0] if len(phrase) == 1 else " ".join(phrase) + " "
