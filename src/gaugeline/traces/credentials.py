"""Redact credentials that an instrumentation recorded by accident, such as in headers. They are found by name."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

REDACTED = "***"
_NAME = (
    r"authorization|cookie|passw(?:or)?d|passphrase|(?<![a-z])pwd|secret|credentials?|(?:api|access|secret|private|subscription)[-_]?key"
    r"|(?:access|auth|api|refresh|session|security|bearer|private)[-_]?token|(?<![\w-])token"
)
_CREDENTIAL_NAME = re.compile(rf"(?i)(?:{_NAME})\Z")
_CONTAINER_NAME = re.compile(
    rf"(?i)(?:{_NAME})\Z|header|param|metadata|config|option|url|http\.target|api_base|connect"
)
_MARKERS = (
    *("auth", "cookie", "passw", "passphrase", "pwd", "secret"),
    *("credential", "key", "token", "sig", "://", "bearer"),
)
_LABEL = r"\[\w++\ \d++\]"  # masking may have put one, such as "[secret 1]", into the value
_IN_TEXT = re.compile(
    rf"""(?ix) ( (?:{_NAME}) \\*+["'] \s*+:\s*+ \[? \\*+["'] ) [^"'\\]++  # in JSON, or as Python prints a dict
    | ( (?:^|[?&]) (?:[\w-]{{0,30}}(?:{_NAME})|key|sig|signature) = ) (?:{_LABEL}|[^&\s"'\\])++
    | ( ://[^/:@\s"']*+: ) (?:{_LABEL}|[^/@\s"'])++ (?=@)
    | ( \bbearer\  ) (?=[\w.~+/=-]{{0,200}}\d) [\w.~+/=-]{{12,}}+""",
    re.ASCII,
)


def may_hold_credential(name: str) -> bool:
    """Return whether an attribute with this name is worth searching for credentials."""
    return _may_hold_credential(name[-200:])


@lru_cache(maxsize=4096)
def _may_hold_credential(name: str) -> bool:
    return _CONTAINER_NAME.search(name) is not None


def redact_credentials(value: Any, name: str = "", keep: Collection[str] = ()) -> Any:
    """Redact the credentials in a JSON value, except those in `keep`. `name` is the key that the value is under."""
    if isinstance(value, dict):
        return {key: redact_credentials(each, key, keep) for key, each in value.items()}
    if isinstance(value, list):
        return [redact_credentials(each, name, keep) for each in value]
    if not (value and isinstance(value, str)):
        return value

    def redacted(lead: str, whole: str) -> str:
        return whole if whole.removeprefix(lead).removeprefix("Bearer ") in keep else lead + REDACTED

    if _CREDENTIAL_NAME.search(name):
        return redacted("", value)
    if not any(map(value.lower().__contains__, _MARKERS)):  # far quicker than the pattern
        return value
    return _IN_TEXT.sub(lambda found: redacted(found[found.lastindex or 0], found[0]), value)
