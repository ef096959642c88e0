"""Converting a provider that is a web address into an `http` target."""

import re
from typing import Any
from urllib.parse import quote

from gaugeline.conversion.keys import keyless_url, with_variables, without_keys
from gaugeline.conversion.models import Omissions
from gaugeline.conversion.source import Node, NotConvertibleError
from gaugeline.conversion.templates import for_request
from gaugeline.core.jsonio import Json, as_text

_PARSER = re.compile(r"json\.([\w.\[\]]+)|json|text")
_FILLED_IN = re.compile(r"(\{\{.*?\}\}|\$\{\w+\})")


def application(provider: Node, identity: str, config: dict[str, Node], omissions: Omissions, *, is_chat: bool) -> Json:
    url = config["url"].value if "url" in config else identity
    parser = config.get("transformResponse") or config.get("responseParser")
    path = _PARSER.fullmatch(str(parser.value).strip()) if parser else None
    if (parser and not path) or "://" not in str(url) or config.keys() & {"request", "transformRequest"}:
        raise NotConvertibleError("its request or reply is handled by code. Write an `http` target")
    request = {"url": keyless_url(str(with_variables(url)))}
    for key, node in config.items():
        if key in ("method", "headers", "body"):
            request[key] = without_keys(node.loaded(), node, omissions, key)
        elif key == "queryParams" and isinstance(node.value, dict):
            request["url"] = _with_query(request["url"], without_keys(node.loaded(), node, omissions))
        elif key != "url" and node is not parser:
            omissions.add(node, "setting", key, "it has no equivalent, and was left out")
    target: Json = {"provider": "http"} | _translated(request, is_chat=is_chat)
    if not path:
        omissions.add(
            provider, "setting", "reply", "the whole JSON reply is the answer. For plain text, remove `reply`"
        )
    elif path[0] == "text":
        return target
    return target | {"reply": {"answer": path[1] if path and path[1] else "$"}}


def _with_query(url: str, parameters: Json) -> str:
    def encoded(value: Any) -> str:
        pieces = _FILLED_IN.split(as_text(value))
        return "".join(each if _FILLED_IN.fullmatch(each) else quote(each, safe="") for each in pieces)

    query = "&".join(f"{encoded(name)}={encoded(value)}" for name, value in parameters.items())
    return f"{url}{'&' if '?' in url else '?'}{query}"


def _translated(value: Any, *, is_chat: bool) -> Any:
    if isinstance(value, dict):
        return {key: _translated(item, is_chat=is_chat) for key, item in value.items()}
    if isinstance(value, list):
        return [_translated(item, is_chat=is_chat) for item in value]
    return for_request(value, is_chat=is_chat) if isinstance(value, str) else value
