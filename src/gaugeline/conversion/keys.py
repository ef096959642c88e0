"""Keeping a config's keys out of the files that are written. Each becomes the name of an environment variable."""

import re
from typing import Any

from gaugeline.conversion.models import Omissions
from gaugeline.conversion.source import Node, NotConvertibleError
from gaugeline.core.keys import VARIABLE, is_key_name
from gaugeline.targets.http.endpoint import check_url

_ENVIRONMENT = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_SECRET = re.compile(r"(?i:(?<=bearer )[\w.~+/=-]{8,})|\bsk-[\w-]{16,}")
_BEARER = re.compile(rf"(?i)bearer {_PLACEHOLDER.pattern}")
_PASSWORD_IN_URL = re.compile(r"://[^/\s]*:[^/\s$]*@")
# A name and a literal value inside JSON text, a form or a query.
_PAIRS = (re.compile(r'("([\w-]+)"\s*:\s*")[^"{$]+(?=")'), re.compile(r"((?:^|(?<=[?&]))([\w-]+)=)[^&\s{$]+"))
# In a test, a name such as `password` or `token` may well hold what is being tested. These do not.
_KEY_IN_TEST = re.compile(r"(?i)(api.?key|(access|auth|bearer).?token|client.?secret)$")


def with_variables(value: Any) -> Any:
    """Write `{{ env.NAME }}` as a suite does."""
    return _ENVIRONMENT.sub(r"${\1}", value) if isinstance(value, str) else value


def keyless_url(url: str) -> str:
    whole = f"http://host{url.partition('}')[2]}" if VARIABLE.match(url) else url
    try:
        check_url(re.sub(r"\{\{.*?\}\}", "x", whole))
    except ValueError:
        raise NotConvertibleError("its address is not valid, or holds a key. Write ${NAME} for the key") from None
    return url


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name)


def key_variables(providers: list[Node]) -> set[str]:
    """Return the variables of tests that hand a key to a provider."""
    text = str([each.value for each in providers])
    return {name for name in _PLACEHOLDER.findall(text) if is_key_name(_words(name))} | set(_BEARER.findall(text))


def without_keys(value: Any, node: Node, omissions: Omissions, name: str = "") -> Any:
    """Return a setting with `${NAME}` in place of each key."""

    def variable_for(name: str) -> str:
        variable = f"MY_{_words(name).upper().removesuffix('_KEY')}_KEY"
        omissions.add(node, "setting", name, f"a key is never copied. Put the whole value in {variable}")
        return "${" + variable + "}"

    if isinstance(value, dict):
        return {key: without_keys(item, node, omissions, key) for key, item in value.items()}
    if isinstance(value, list):
        return [without_keys(item, node, omissions, name) for item in value]
    if type(value) is int and "passw" in name.lower():
        return variable_for(name)
    if not isinstance(value := with_variables(value), str):
        return value
    whole = _PLACEHOLDER.fullmatch(value)
    if is_key_name(_words(whole[1] if whole else name)) and not VARIABLE.search(value):
        return variable_for(name)
    for pair in _PAIRS:
        value = pair.sub(
            lambda each: each[1] + variable_for(each[2]) if is_key_name(_words(each[2])) else each[0], value
        )
    return variable_for(name) if _SECRET.search(value) or _PASSWORD_IN_URL.search(value) else value


def data_without_keys(value: Any, node: Node, omissions: Omissions, name: str, known: set[str]) -> Any:
    """Return a test's variable or metadata with its keys emptied. What only may be a key is kept, and listed."""
    if isinstance(value, dict):
        return {key: data_without_keys(item, node, omissions, key, set()) for key, item in value.items()}
    if isinstance(value, list):
        return [data_without_keys(item, node, omissions, name, known) for item in value]
    if name in known or _KEY_IN_TEST.search(name):
        omissions.add(node, "setting", name, "a key is never copied, so this variable is empty")
        return ""
    if isinstance(value, str) and (is_key_name(_words(name)) or _SECRET.search(value)):
        omissions.add(node, "setting", name, "it was copied into the cases. Remove it if it is a real key")
    return value
