"""JSON for users' data. The standard library keeps integers of any size, which faster parsers round."""

import hashlib
import json
import re
from typing import Any

Json = dict[str, Any]

dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False, default=str).encode
loads = json.JSONDecoder().decode

_canonical = json.JSONEncoder(separators=(",", ":"), sort_keys=True, check_circular=False, default=str).encode
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def digest(value: Any) -> str:
    """32 hex digits that stand for a JSON value, whatever the order of its keys."""
    return digest_bytes(_canonical(value).encode())


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def storable(text: str) -> str:
    """Replaces NUL and lone surrogates, which databases and encoders refuse."""
    return _UNSTORABLE.sub("\ufffd", text)
