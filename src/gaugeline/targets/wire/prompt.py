"""The messages that a question stands for, in the form of Chat Completions, from which the other forms are made."""

from collections.abc import Callable
from typing import Any

from gaugeline.core.answer import ToolCall
from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, as_text
from gaugeline.core.template import Documents
from gaugeline.targets.base import Question
from gaugeline.targets.wire.reader import MISSHAPEN, arguments_of


def system_text(question: Question, column: str) -> str | None:
    if question.system is None and (cell := question.case.fields.get(column)) is not None:
        return as_text(cell)
    return question.system


def user_text(question: Question) -> str:
    """As rendered, or else context and input as they are."""
    case = question.case
    if question.user is not None:
        return question.user
    return f"{Documents(case.context)}\n\n{case.input}" if case.fields.get("context") else case.input


def messages_of(system: str | None, history: list[Json], user: str, images: list[str]) -> list[Json]:
    content: Any = user
    if images:
        content = [*([{"type": "text", "text": user}] if user else []), *map(image_part, images)]
    opening = [{"role": "system", "content": system}] if system else []
    return [*opening, *history, {"role": "user", "content": content}]


def image_part(url: str) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}


def image_in(part: Any) -> str | None:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return url
    return None


def images_in(messages: list[Json]) -> list[str]:
    contents = (message["content"] for message in messages if type(message["content"]) is list)
    return [url for parts in contents for part in parts if (url := image_in(part))]


def recast(content: Any, text_type: str, image: Callable[[str], Json]) -> Any:
    """A message's content with another format's parts. A part of an unknown kind is taken to be in that format."""

    def recast_part(part: Any) -> Any:
        match part:
            case str(text) | {"type": "text", "text": text}:
                return {"type": text_type, "text": text}
        return image(url) if (url := image_in(part)) else part

    return list(map(recast_part, content)) if isinstance(content, list) else content


def text_in(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "") if isinstance(part, dict) else part) for part in content)
    return str(content or "")


def calls_in(message: Json) -> list[ToolCall]:
    """Of a message in a case's history."""
    try:
        functions = [(call.get("function", call), call.get("id")) for call in message.get("tool_calls", ())]
        return [ToolCall(each["name"], arguments_of(each.get("arguments")), call_id) for each, call_id in functions]
    except MISSHAPEN:
        raise InputError("a tool call in `history` should be {id, function: {name, arguments}}") from None
