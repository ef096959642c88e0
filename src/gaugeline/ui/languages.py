"""The languages of pages. English is written in the templates; each other one is a gettext catalogue in locales/."""

import json
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from gaugeline.core.errors import InputError, suggest
from gaugeline.core.sentence import Why
from gaugeline.verdicts.releases import StoredSentence

LANGUAGES = {"en": "en", "zh": "zh-Hans"}  # each with its tag in HTML

_QUOTED = r'((?:".*"\s*)+)'
_ENTRY = re.compile(rf"^msgid {_QUOTED}(?:msgid_plural {_QUOTED})?msgstr(?:\[0\])? {_QUOTED}", re.MULTILINE)
_HAN = re.compile("[\u3400-\u9fff]")
_OTHER_WORD = re.compile(r"[^\W\d_\u3400-\u9fff]+")
_KANA = re.compile("[\u3041-\u30fa]")


class Translator:
    """Gives plain text, which a template escapes like any other. Values go into `{name}` and are never read again."""

    def __init__(self, language: str, further: dict[str, str] | None = None) -> None:
        if language not in LANGUAGES:
            raise InputError(f"there is no language {language!r}", hint=suggest(language, LANGUAGES))
        self.language = language
        self._messages = {} if language == "en" else (further or {}) | catalogue(language)
        self._between_sentences = "" if language == "zh" else " "

    def gettext(self, message: str, /, **values: object) -> str:
        return self._translate(message).format_map(values)

    def ngettext(self, singular: str, plural: str, number: int, /, **values: object) -> str:
        """The number is `{n}`. Chinese has one form for all numbers."""
        pattern = self._messages.get(singular) or (singular if number == 1 else plural)
        return pattern.format(n=f"{number:,}", **values)

    def sentence(self, why: Why) -> str:
        stored = why.translations.get(self.language) if isinstance(why, StoredSentence) else None
        return stored or why.render(self._translate)

    def sentences(self, sentences: Iterable[Why]) -> str:
        return self._between_sentences.join(map(self.sentence, sentences))

    def _translate(self, pattern: str) -> str:
        return self._messages.get(pattern) or pattern


def with_translations(why: Why) -> StoredSentence:
    texts = {language: Translator(language).sentence(why) for language in LANGUAGES if language != "en"}
    return StoredSentence(pattern=why.pattern, values=why.values, translations=texts)


@cache
def catalogue(language: str) -> dict[str, str]:
    """The reports' messages and the gate's. Read from the .po files, so that no compiled copy can go stale."""
    paths = (
        files("gaugeline.reports") / "locales" / f"{language}.po",
        files("gaugeline.verdicts") / "locales" / f"{language}.po",
    )
    return read_catalogue("\n".join(path.read_text(encoding="utf-8") for path in paths))


def read_catalogue(source: str) -> dict[str, str]:
    return {_unquoted(message): _unquoted(translation) for message, _, translation in _ENTRY.findall(source)}


def language_of(texts: Iterable[str]) -> str:
    """Chinese if most of the texts are, else English."""
    chinese = [_is_chinese(text[:500]) for text in texts if text.strip()]
    return "zh" if 2 * sum(chinese) > len(chinese) else "en"


def _is_chinese(text: str) -> bool:
    return len(_HAN.findall(text)) > len(_OTHER_WORD.findall(text)) and not _KANA.search(text)


def _unquoted(lines: str) -> str:
    return "".join(map(json.loads, filter(None, lines.splitlines())))
