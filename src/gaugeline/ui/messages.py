"""Translates the errors, warnings and findings that lower layers word in English, as the commands print them."""

import re
from functools import cache

from gaugeline.ui.areas import SHELL
from gaugeline.ui.languages import read_catalogue

LONGEST = 600  # characters of a message that is looked up
_NUMBERS = ("n", "total", "percent", "bound")


def reworded(language: str, message: str) -> str:
    """By the first entry that fits the whole message, where `{name}` stands for any text. Others stay in English."""
    for pattern, translation in _entries(language) if len(message) <= LONGEST else ():
        if found := pattern.fullmatch(message):
            values = found.groupdict().items()
            return translation.format_map({k: reworded(language, text) if k == "kind" else text for k, text in values})
    return message


def catalogue(language: str) -> dict[str, str]:
    path = SHELL / f"messages.{language}.po"
    return read_catalogue(path.read_text(encoding="utf-8")) if path.exists() else {}


@cache
def _entries(language: str) -> list[tuple[re.Pattern[str], str]]:
    def value(name: re.Match[str]) -> str:
        return f"(?P<{name[1]}>{'[0-9,.]+' if name[1] in _NUMBERS else '.+?'})"

    return [
        (re.compile(re.sub(r"\\{(\w+)\\}", value, re.escape(message)), re.DOTALL), translation)
        for message, translation in catalogue(language).items()
    ]
