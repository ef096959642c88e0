"""Tells whether a text is in a given language."""

from functools import cache
from typing import Any

from gaugeline.lib.text.markdown import without_code
from gaugeline.lib.text.patterns import lazy_re

SAMPLE = 5_000  # characters
FEWEST_WORDS = 8  # a model of letter sequences guesses wildly on fewer

_HAN = lazy_re("[\u3400-\u9fff]")
_KANA = lazy_re("[\u3040-\u30fa]")
_OTHER_WORD = lazy_re(r"[^\W\d_\u3040-\u30ff\u3400-\u9fff]++")
_ADDRESS = lazy_re(r"https?://[!-~]++")


def is_in_language(text: str, code: str) -> bool:
    """By its ISO 639-1 code. Code and web addresses do not count, and a text with no letters is in any language."""
    text = _ADDRESS.sub(" ", without_code(text))[:SAMPLE].lower()
    han, kana, words = len(_HAN.findall(text)), len(_KANA.findall(text)), _OTHER_WORD.findall(text)
    if not (han or kana or words):
        return True
    if han + kana >= len(words):  # Chinese often holds names in Latin letters
        return code == ("ja" if 10 * kana > han else "zh")
    if code in ("zh", "ja"):
        return False
    if code == "en" and len(words) < FEWEST_WORDS and all(map(str.isascii, words)):
        return True
    return likeliest_language(text) == code


def likeliest_language(text: str) -> str:
    return str(_identifier().classify(text[:SAMPLE].lower())[0])


def is_language(code: str) -> bool:
    return code in ("zh", "en", "ja") or code in _identifier().nb_classes


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    # The longer codes are mostly dialects, which would take texts from their languages.
    identifier.set_languages([code for code in identifier.labels if len(code) == 2])
    return identifier
