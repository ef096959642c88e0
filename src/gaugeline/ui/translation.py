"""Translation. English is written in the code and the templates, and each package has a catalogue in locales/."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from gaugeline.core.errors import InputError, suggest
from gaugeline.core.messages import SEPARATORS, Message, Renderer
from gaugeline.core.sentences import Sentence, StoredSentence

LANGUAGES = {"en": "en", "zh": "zh-Hans"}  # each with its tag in HTML

_SEPARATORS = {"en": SEPARATORS, "zh": SEPARATORS | {"list": "、", "sentences": "", "clauses": "；"}}
_HAN = re.compile("[\u3400-\u9fff]")
_OTHER_WORD = re.compile(r"[^\W\d_\u3400-\u9fff]+")
_KANA = re.compile("[\u3041-\u30fa]")


class Translator(Renderer):
    """Translates messages, verdicts' sentences and templates' texts. The result is plain text, to be escaped.

    An option is named by its label in a form: the one in `labels`, or else its name in words, such as "Header row".
    """

    def __init__(self, language: str, labels: Mapping[str, str] | None = None) -> None:
        if language not in LANGUAGES:
            hint = suggest(language, LANGUAGES)
            raise InputError("there is no language {name!r}", code="unknown_language", name=language, hint=hint)
        super().__init__(self._label)
        self.language = language
        self.separators = _SEPARATORS[language]
        self._labels = labels or {}
        self._catalogue = {} if language == "en" else catalogue(language)

    def translate_pattern(self, pattern: str) -> str:
        return self._catalogue.get(pattern) or pattern

    def gettext(self, message: str, /, **params: object) -> str:
        """Translate a pattern and fill it in, or translate a `Message`. Templates call it as `_`."""
        if isinstance(message, Message):
            return self.render(message)
        return self.fill(self.translate_pattern(message), params)

    def ngettext(self, singular: str, plural: str, number: int, /, **params: object) -> str:
        """Translate a pattern in which `{n}` is the number. Chinese has one form for all numbers."""
        pattern = self._catalogue.get(singular) or (singular if number == 1 else plural)
        return self.fill(pattern, {"n": f"{number:,}", **params})

    def sentence(self, why: Sentence) -> str:
        """Translate a sentence of a verdict, preferring the translation that was stored with it."""
        stored = why.translations.get(self.language) if isinstance(why, StoredSentence) else None
        return stored or why.render(self.translate_pattern)

    def sentences(self, sentences: Iterable[Sentence]) -> str:
        return self.separators["sentences"].join(map(self.sentence, sentences))

    def with_labels(self, labels: Mapping[str, str]) -> "Translator":
        """Return a translator that names options by the labels of one form."""
        return Translator(self.language, labels)

    def _label(self, option: str) -> str:
        label = self._labels.get(option) or self.translate_pattern(option.replace("_", " ").capitalize())
        return f"“{label}”"


def with_translations(why: Sentence) -> StoredSentence:
    """Return a sentence together with its text in every language, ready to be stored."""
    texts = {language: Translator(language).sentence(why) for language in LANGUAGES if language != "en"}
    return StoredSentence(pattern=why.pattern, values=why.values, translations=texts)


@cache
def catalogue(language: str) -> dict[str, str]:
    """Return the translations of all packages. They are read from the .po files, so no compiled copy can go stale."""
    paths = sorted(Path(__file__).parents[1].glob(f"*/locales/{language}.po"))
    return {pattern: translation for path in paths for pattern, translation in read_catalogue(path).items()}


def read_catalogue(path: Path) -> dict[str, str]:
    """Return the translations of one .po file, by English pattern. A plural entry is listed under its singular."""
    from babel.messages.pofile import read_po  # English needs no catalogue, so most commands never load Babel.

    def first(forms: object) -> str:
        return str(forms[0] if isinstance(forms, tuple | list) else forms)

    with path.open(encoding="utf-8") as file:
        return {first(entry.id): first(entry.string) for entry in read_po(file, abort_invalid=True) if entry.id}


def detect_language(texts: Iterable[str]) -> str:
    """Return "zh" if most of the texts are Chinese, and otherwise "en"."""
    chinese = [_is_chinese(text[:500]) for text in texts if text.strip()]
    return "zh" if 2 * sum(chinese) > len(chinese) else "en"


def _is_chinese(text: str) -> bool:
    return len(_HAN.findall(text)) > len(_OTHER_WORD.findall(text)) and not _KANA.search(text)
