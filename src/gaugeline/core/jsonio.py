"""JSON for users' data, in which an integer of any size keeps its digits."""

import hashlib
import json
import re
from typing import Any

import orjson

Json = dict[str, Any]

loads = json.JSONDecoder().decode  # orjson would round a large integer without a word

_exact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False, default=str).encode
_canonical = json.JSONEncoder(separators=(",", ":"), sort_keys=True, check_circular=False, default=str).encode
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def dumps(value: Any) -> str:
    try:
        return orjson.dumps(value).decode()
    except TypeError:  # a large integer, or a lone surrogate
        return _exact(value)


def as_text(value: Any) -> str:
    """Null is empty, and a structure is its JSON."""
    return value if isinstance(value, str) else "" if value is None else dumps(value)


def digest(value: Any) -> str:
    """32 hex digits that stand for a JSON value, whatever the order of its keys."""
    return digest_bytes(_canonical(value).encode())


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def storable(text: str) -> str:
    """Replaces NUL and lone surrogates, which databases and encoders refuse."""
    return text if text.isascii() and "\x00" not in text else _UNSTORABLE.sub("\ufffd", text)
