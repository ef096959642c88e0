"""The words of English and Chinese text: tokens, sentences, length, language, stems and synonyms."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from string import ascii_letters, digits
from typing import TYPE_CHECKING, Any, Literal

from gaugeline.lib.text.normalize import CJK, fold_width
from gaugeline.lib.text.patterns import lazy_re
from gaugeline.lib.text.structured import without_code

if TYPE_CHECKING:
    import regex

ASCII_WORDS = bytes(ord(chr(code).lower()) if chr(code) in ascii_letters + digits else 32 for code in range(256))
"""For `bytes.translate`: letters to lower case, and all but letters and digits to spaces."""

_LATIN_EXTRAS = "\x80-\u036f\u1e00-\u1eff\u2000-\u2bff"  # accented letters, punctuation and symbols
_LATIN_EXTRA = lazy_re(f"[{_LATIN_EXTRAS}]")
_OTHER_SCRIPT = lazy_re(f"[^\x00-\x7f{_LATIN_EXTRAS}]")
_UNSPACED = CJK + "\u0e01-\u0e4e"  # and Thai
_WORD = rf"[{_UNSPACED}]|[^\W_{_UNSPACED}\p{{M}}][^\W_{_UNSPACED}]*"
_NUMBER = r"(?:(?<![0-9a-z])-)?[0-9]+(?:\.[0-9]+)*"
_SHORT = 40  # tokens; a longer text is sure to repeat one
_THOUSANDS = lazy_re(r"(?<=\d),(?=\d{3}(?!\d))")
_APOSTROPHE = lazy_re(r"(?<=[a-z])'(?=[a-z])")


@cache
def _compiled(pattern: str) -> "regex.Pattern[str]":
    import regex

    return regex.compile(pattern)  # its \w, unlike that of `re`, keeps vowel signs in their words


def words(text: str) -> list[str]:
    """Return the words in lower case, without punctuation. Each Chinese character is one word."""
    if text.isascii():
        return _ascii_words(text)
    return _compiled(_WORD).findall(fold_width(text).lower())


def rouge_words(text: str) -> list[str]:
    """Split as rouge-score does, where an accented letter ends a word, but keep the scripts that it drops."""
    if text.isascii():
        return _ascii_words(text)
    if _OTHER_SCRIPT.search(text):
        return words(_LATIN_EXTRA.sub(" ", text.lower()))
    return _ascii_words(text.lower())


def words_and_numbers(text: str) -> list[str]:
    """Split as `words` does, but keep `-1,200.5` and `don't` as one token each."""
    text = _APOSTROPHE.sub("", _THOUSANDS.sub("", fold_width(text).lower()))
    return _compiled(f"{_NUMBER}|{_WORD}").findall(text)


def characters(text: str) -> str:
    """Return the text without white space."""
    return "".join(text.split())


def is_chinese(text: str) -> bool:
    """Return whether at least half of its words are Chinese characters, or kana. Numbers belong to no script."""
    if text.isascii():
        return False
    chinese = sum(map(len, _compiled(f"[{CJK}]+").findall(text)))
    return chinese > 0 and chinese >= len(_compiled(rf"[^\W\d_{CJK}]+").findall(text))


def count_overlap(first: Sequence[Hashable], second: Iterable[Hashable]) -> int:
    """Count the tokens that two sequences share. A token counts as often as it occurs in both."""
    distinct = set(first)
    if len(distinct) == len(first) or (
        isinstance(second, (list, str)) and len(second) < _SHORT and len(set(second)) == len(second)
    ):
        return len(distinct.intersection(second))
    left = dict.fromkeys(distinct, 0)
    for token in first:
        left[token] += 1
    shared = 0
    for token in second:
        if left.get(token):
            left[token] -= 1
            shared += 1
    return shared


def _ascii_words(text: str) -> list[str]:
    return text.encode("ascii", "replace").translate(ASCII_WORDS).decode().split()


_CLOSERS = r"""["'”’」』)）*]*+"""
_SENTENCE_END = lazy_re(rf"[。！？!?]++{_CLOSERS}|(?<!\.)\.++{_CLOSERS}(?=[\s\[【\u4e00-\u9fff]|\Z)|\n")
_ABBREVIATION = lazy_re(r"(?<![A-Za-z])(?:(?i:mrs?|ms|dr|prof|st|vs|approx|fig|e\.g|i\.e)|[A-Z]\.[A-Z]|[ap]\.m)\Z")
_LIST_NUMBER = lazy_re(r"[\s*#]*+\d{1,3}")
_ALPHANUMERIC = lazy_re(r"[^\W_]")


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each sentence that has a letter or digit. A line break also ends a sentence."""
    start = 0
    for end in _SENTENCE_END.finditer(text):
        stop = end.start()
        if end[0] == "." and (
            _ABBREVIATION.search(text, max(start, stop - 6), stop)
            or (stop - start < 12 and _LIST_NUMBER.fullmatch(text, start, stop))
        ):
            continue
        if _ALPHANUMERIC.search(text, start, stop):
            yield start, end.end()
        start = end.end()
    if _ALPHANUMERIC.search(text, start):
        yield start, len(text)


LengthUnit = Literal["words", "characters", "sentences", "paragraphs", "lines", "bullets"]

_WIDE = f"{CJK}\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
_COUNTED_WORD = lazy_re(rf"[{_WIDE}]|[^\W_{_WIDE}][^\s—{_WIDE}]*+")
_BLANK_LINE = lazy_re(r"\n[ \t\r\u3000]*+\n")
_BULLET = lazy_re(r"^[ \t]*+(?:[-*+][ \t]|[•·]|\d{1,3}(?:[.)](?!\d)|[、）]))", re.M)

_MEASURES: dict[LengthUnit, Callable[[str], int]] = {
    "words": lambda text: len(_COUNTED_WORD.findall(text)),
    "characters": lambda text: len(text) - text.count("\r\n"),
    "sentences": lambda text: sum(1 for _ in sentence_spans(text)),
    "paragraphs": lambda text: sum(1 for part in _BLANK_LINE.split(text) if _ALPHANUMERIC.search(part)),
    "lines": lambda text: sum(1 for line in text.splitlines() if line.strip()),
    "bullets": lambda text: len(_BULLET.findall(text)),
}


def text_length(text: str, unit: LengthUnit = "words") -> int:
    """Measure a text. As in a word processor's 字数, a Chinese character or punctuation mark is one word."""
    return _MEASURES[unit](text.strip())


LANGUAGE_SAMPLE = 5_000  # characters
FEWEST_WORDS = 8  # a model of letter sequences guesses wildly on fewer

_HAN = lazy_re("[\u3400-\u9fff]")
_KANA = lazy_re("[\u3040-\u30fa]")
_OTHER_WORD = lazy_re(r"[^\W\d_\u3040-\u30ff\u3400-\u9fff]++")
_URL = lazy_re(r"https?://[!-~]++")


def is_in_language(text: str, code: str) -> bool:
    """Return whether the text is in the language with this ISO 639-1 code.

    Code and web addresses are ignored, and a text with no letters is in any language.
    """
    text = _URL.sub(" ", without_code(text))[:LANGUAGE_SAMPLE].lower()
    han, kana, words = len(_HAN.findall(text)), len(_KANA.findall(text)), _OTHER_WORD.findall(text)
    if not (han or kana or words):
        return True
    if han + kana >= len(words):  # Chinese often holds names in Latin letters
        return code == ("ja" if 10 * kana > han else "zh")
    if code in ("zh", "ja"):
        return False
    if code == "en" and len(words) < FEWEST_WORDS and all(map(str.isascii, words)):
        return True
    return detect_language(text) == code


def detect_language(text: str) -> str:
    """Return the ISO 639-1 code of the text's most likely language."""
    return str(_identifier().classify(text[:LANGUAGE_SAMPLE].lower())[0])


def is_known_language(code: str) -> bool:
    return code in ("zh", "en", "ja") or code in _identifier().nb_classes


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    # The longer codes are mostly dialects, which would take texts from their languages.
    identifier.set_languages([code for code in identifier.labels if len(code) == 2])
    return identifier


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
