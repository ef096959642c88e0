"""API keys. A suite holds only `${NAME}`, and the environment variable is read when a call needs it."""

import os
import re
from collections.abc import Iterable
from urllib.parse import quote

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import dumps
from gaugeline.core.messages import map_text

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_KEY_NAME = re.compile(
    r"(?i)(^|[_-])(api_?key|key|token|auth|authorization|cookie|credentials?|pat|sk)"
    r"([_-]?(\d+|prod|production|staging|dev|test))?$|secret|passw|api_key|^gaugeline_notice_(?!on$|language$)"
)
# A shorter value is a placeholder such as "EMPTY", and hiding it would mangle ordinary words.
SHORTEST_HIDDEN = 8
# Such as DB_PASSWORD=password or SORT_KEY=created_at. Hiding those would rewrite answers, and change their scores.
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z_-]{0,14}")


def is_key_name(name: str) -> bool:
    """Return whether a variable or a setting is named like one that holds a key."""
    return _KEY_NAME.search(name) is not None


def read_variable(name: str) -> str:
    if name not in os.environ:
        raise InputError("the environment variable {name} is not set", code="variable_not_set", name=name)
    return os.environ[name]


def expand_keys(setting: str) -> str:
    """Replace each `${NAME}` in a suite's setting by its value. Never call it on text from a case."""
    return VARIABLE.sub(lambda match: read_variable(match[1]).strip(), setting)


class KeyHider:
    """Replaces the values of the given variables, and of others that are named like keys, by `${NAME}`."""

    def __init__(self, variables: Iterable[str] = ()) -> None:
        others = [name for name, value in os.environ.items() if is_key_name(name) and not _PLAIN_WORD.fullmatch(value)]
        values = {name: os.environ.get(name, "").strip() for name in [*others, *variables]}
        spellings = {
            spelling: "${" + name + "}"
            for name, value in values.items()
            if len(value) >= SHORTEST_HIDDEN
            for spelling in (value, quote(value, safe=""), dumps(value)[1:-1])
        }
        self._longest_first = sorted(spellings.items(), key=lambda item: -len(item[0]))

    def __call__(self, text: str) -> str:
        return map_text(text, self._hide)

    def _hide(self, text: str) -> str:
        for spelling, placeholder in self._longest_first:
            text = text.replace(spelling, placeholder)
        return text
