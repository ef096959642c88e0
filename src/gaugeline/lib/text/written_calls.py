"""Reads the tool calls that a model wrote into its text, instead of making them through the service's API."""

from collections.abc import Iterator
from typing import Any

from gaugeline.lib.text.json_answers import NotJsonError, parse_json
from gaugeline.lib.text.markdown import code_blocks
from gaugeline.lib.text.patterns import lazy_re

_TAGGED = lazy_re(r"<(?:tool_call|function_call)>((?:[^<]++|<(?!/?(?:tool|function)_call>))*+)")


def written_calls(text: str) -> Iterator[tuple[str, Any]]:
    """The name and arguments of each call in `<tool_call>` tags, else in code blocks, else in the whole text."""
    for part in _TAGGED.findall(text) or [body for _, body in code_blocks(text)] or [text]:
        try:
            value = parse_json(part.strip().removeprefix("[TOOL_CALLS]"))
        except NotJsonError:
            continue
        for call in value if isinstance(value, list) else [value]:
            match call.get("function", call) if isinstance(call, dict) else None:
                case {"name": str(name), "arguments": arguments} | {"name": str(name), "parameters": arguments}:
                    yield name, arguments
