"""The results that a case scripts for its tools."""

from typing import Any

from gaugeline.core.answer import ToolCall
from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, as_text, dumps

_SCRIPT_KEYS = ("result", "results")


def offered(tools: list[Json]) -> list[Json]:
    """As the model may see them."""
    return [{key: value for key, value in tool.items() if key not in _SCRIPT_KEYS} for tool in tools]


def scripted_results(tools: list[Json]) -> dict[str, list[Json]]:
    """For each tool, its `{when, result}` in the order they are tried. Empty if no tool has a result."""
    results = {tool["name"]: _choices(tool) for tool in tools}
    return results if any(results.values()) else {}


def _choices(tool: Json) -> list[Json]:
    choices = tool.get("results") or []
    if not isinstance(choices, list) or not all(map(_is_choice, choices)):
        hint = 'Write them as [{"when": {"city": "Paris"}, "result": "rain"}, …].'
        raise InputError(f"the `results` of the tool {tool['name']!r} are not a list of {{when, result}}", hint=hint)
    return [*choices, {"result": tool["result"]}] if tool.get("result") is not None else choices


def _is_choice(choice: Any) -> bool:
    return (
        isinstance(choice, dict) and choice.keys() - {"when"} == {"result"} and isinstance(choice.get("when", {}), dict)
    )


def can_answer(calls: list[ToolCall], results: dict[str, list[Json]]) -> bool:
    """A call of a tool that is offered without a result ends the turn."""
    return bool(calls and results) and all(results.get(call.name) != [] for call in calls)


def result_of(call: ToolCall, results: dict[str, list[Json]]) -> str:
    """A wrong call gets an error, as from a real tool, and the model may try again."""
    if call.name not in results:
        return dumps({"error": f"there is no tool named {call.name}"})
    if not isinstance(call.arguments, dict):
        return dumps({"error": "the arguments are not a JSON object"})
    for choice in results[call.name]:
        wanted = choice.get("when", {})
        if all(name in call.arguments and _alike(call.arguments[name], value) for name, value in wanted.items()):
            return as_text(choice["result"])
    return dumps({"error": "nothing was found for these arguments"})


def _alike(given: Any, wanted: Any) -> bool:
    return bool(given == wanted) or as_text(given).strip().casefold() == as_text(wanted).strip().casefold()
