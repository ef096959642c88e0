"""Finds the vendor's own error inside the error that a gateway, OpenRouter or LiteLLM, wraps around it."""

import json
import re
from contextlib import suppress
from typing import Any

from gaugeline.core.jsonio import Json
from gaugeline.lib.text.json_answers import shallow

# As in "litellm.BadRequestError: litellm.ContentPolicyViolationError: AzureException - The response was filtered".
_LITELLM_PREFIX = re.compile(r"litellm\.\w+: (?:(?:litellm\.)?\w+(?:Error|Exception)(?:: | - | )){0,8}")
_LITELLM_CODES = {
    "ContentPolicyViolationError": "content_filter",
    "ContextWindowExceededError": "context_length_exceeded",
}


def wrapped_error(error: Json) -> Any:
    """Return the body of the vendor's error, as JSON or text. Return None if the error is not a gateway's."""
    match error:
        case {"metadata": {"raw": raw}} if raw:
            return _leading_json(raw) if isinstance(raw, str) else raw
        case {"message": str(message)} if prefix := _LITELLM_PREFIX.match(message):
            rest = message[prefix.end() :]
            code = next((code for name, code in _LITELLM_CODES.items() if name in prefix[0]), None)
            return {"message": rest, "code": code} if code else _leading_json(rest)
    return None


def _leading_json(text: str) -> Any:
    """LiteLLM adds its own remarks after the vendor's JSON."""
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            return json.JSONDecoder().raw_decode(shallow(text))[0]
    return text
