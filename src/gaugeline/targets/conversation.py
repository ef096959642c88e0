"""Conversations: their messages, in the form of Chat Completions, and answers that take several calls.

A request with follow-up turns or scripted tool results has a `script`. The rest of it is the first call's request, and
each later one is made from the one before. Every call is retried by itself, so no answered call is made twice.
"""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

from gaugeline.core.answer import Answer, Failure, ToolCall
from gaugeline.core.errors import InputError, Stopped
from gaugeline.core.jsonio import Json, as_text, dumps
from gaugeline.core.template import Documents
from gaugeline.targets.models import Estimate, Question
from gaugeline.targets.pricing import estimate_tokens
from gaugeline.targets.retrying import RetryingProvider
from gaugeline.targets.services import Services

_SCRIPT_KEYS = ("result", "results")


def system_text(question: Question, column: str) -> str | None:
    """Return the rendered system prompt, or else the case's value in `column`."""
    if question.system is None and (cell := question.case.fields.get(column)) is not None:
        return as_text(cell)
    return question.system


def user_text(question: Question) -> str:
    """Return the rendered user prompt, or else the case's context and input."""
    case = question.case
    if question.user is not None:
        return question.user
    return f"{Documents(case.context)}\n\n{case.input}" if case.fields.get("context") else case.input


def build_messages(system: str | None, history: list[Json], user: str, images: list[str]) -> list[Json]:
    """Return the messages of a call: the system prompt, the history, and the user's text with its images."""
    content: Any = user
    if images:
        content = [*([{"type": "text", "text": user}] if user else []), *map(image_part, images)]
    opening = [{"role": "system", "content": system}] if system else []
    return [*opening, *history, {"role": "user", "content": content}]


def image_part(url: str) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}


def image_in(part: Any) -> str | None:
    """Return the URL of a content part, or None if it is not an image."""
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return url
    return None


def images_in(messages: list[Json]) -> list[str]:
    contents = (message["content"] for message in messages if type(message["content"]) is list)
    return [url for parts in contents for part in parts if (url := image_in(part))]


def convert_content(content: Any, text_type: str, image: Callable[[str], Json]) -> Any:
    """Convert a message's content parts to another format. Parts of an unknown kind are left unchanged."""

    def convert_part(part: Any) -> Any:
        match part:
            case str(text) | {"type": "text", "text": text}:
                return {"type": text_type, "text": text}
        return image(url) if (url := image_in(part)) else part

    return list(map(convert_part, content)) if isinstance(content, list) else content


def text_in(content: Any) -> str:
    """Return the text of a message's content, which may be a list of parts."""
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "") if isinstance(part, dict) else part) for part in content)
    return str(content or "")


def tool_definitions(tools: list[Json]) -> list[Json]:
    """Return the tools as the model may see them, without their scripted results."""
    return [{key: value for key, value in tool.items() if key not in _SCRIPT_KEYS} for tool in tools]


def scripted_results(tools: list[Json]) -> dict[str, list[Json]]:
    """Return each tool's `{when, result}` entries in matching order, or nothing if no tool has a result."""
    results = {tool["name"]: _choices(tool) for tool in tools}
    return results if any(results.values()) else {}


def _choices(tool: Json) -> list[Json]:
    choices = tool.get("results") or []
    if not isinstance(choices, list) or not all(map(_is_choice, choices)):
        hint = 'Write them as [{"when": {"city": "Paris"}, "result": "rain"}, …].'
        message = "the `results` of the tool {name!r} are not a list of {when, result}"
        raise InputError(message, code="invalid_tool_results", name=tool["name"], hint=hint)
    return [*choices, {"result": tool["result"]}] if tool.get("result") is not None else choices


def _is_choice(item: Any) -> bool:
    return isinstance(item, dict) and item.keys() - {"when"} == {"result"} and isinstance(item.get("when", {}), dict)


def can_answer(calls: list[ToolCall], results: dict[str, list[Json]]) -> bool:
    """Return whether all calls can be given a result. Calling a tool that has no scripted result ends the turn."""
    return bool(calls and results) and all(results.get(call.name) != [] for call in calls)


def result_of(call: ToolCall, results: dict[str, list[Json]]) -> str:
    """Return the scripted result of a call. A wrong call gets an error, as from a real tool, so the model can retry."""
    if call.name not in results:
        return dumps({"error": f"there is no tool named {call.name}"})
    if not isinstance(call.arguments, dict):
        return dumps({"error": "the arguments are not a JSON object"})
    for choice in results[call.name]:
        wanted = choice.get("when", {})
        if all(name in call.arguments and _matches(call.arguments[name], value) for name, value in wanted.items()):
            return as_text(choice["result"])
    return dumps({"error": "nothing was found for these arguments"})


def _matches(given: Any, wanted: Any) -> bool:
    return bool(given == wanted) or as_text(given).strip().casefold() == as_text(wanted).strip().casefold()


def script(
    turns: Sequence[str], *, replayed: int = 0, results: dict[str, list[Json]] | None = None, rounds: int = 0
) -> Json:
    """Return a request's `script`. `turns` are the user's messages, of which the first `replayed` are history."""
    if len(turns) == 1 and not results:
        return {}
    return {"script": {"turns": list(turns), "replayed": replayed, "results": results or {}, "rounds": rounds}}


@dataclass(slots=True)
class _Conversation:
    """The progress of one scripted conversation."""

    script: Json
    pending: Json  # the next call's request
    turns: list[Answer] = field(default_factory=list)
    rounds: list[Answer] = field(default_factory=list)  # the calls of the turn under way
    failure: Answer | None = None  # the pending call's failed attempts so far

    def end_turn(self) -> None:
        turn = _combine(self.rounds)
        turn.asked = self.script["turns"][len(self.turns)]
        turn.reasoning = "\n\n".join(each.reasoning for each in self.rounds if each.reasoning)
        turn.notes += [f"said before calling a tool: {each.output}" for each in self.rounds[:-1] if each.output.strip()]
        self.turns.append(turn)
        self.rounds = []

    def combined(self) -> Answer:
        """Return one answer for the whole conversation."""
        replayed = self.script["replayed"]
        answer = _combine(self.turns + self.rounds)
        answer.asked = None
        if len(self.script["turns"]) > replayed + 1:
            answer.turns = self.turns[replayed:]
        if replayed:
            answer.tool_calls = [call for each in self.turns[replayed:] for call in each.tool_calls]
            answer.notes += [f"history was asked again: {each.asked} → {each.output}" for each in self.turns[:replayed]]
        return answer

    def failed(self, failure: Failure) -> Answer:
        """Return an error that has no text to score, but keeps the answered turns and their cost."""
        attempted = self.failure or Answer(attempts=0)
        if not (self.turns or self.rounds):
            return replace(attempted, error=failure)
        failure = replace(failure, message=f"in turn {len(self.turns) + 1}: {failure.message}")
        combined = self.combined()
        answer = replace(
            combined, output="", reasoning="", finish_reason=None, truncated_earlier=combined.truncated, error=failure
        )
        if answer.attempts and attempted.attempts:
            answer.attempts -= 1  # the first attempt of a later call is no retry
        answer.add_failures(attempted)
        parts = {name: [each.to_json() for each in getattr(self, name)] for name in ("turns", "rounds")}
        answer.unfinished = {"pending": self.pending, "failure": attempted.to_json(), **parts}
        return answer


class MultiTurnProvider(RetryingProvider):
    """A provider that can hold a conversation. A subclass adds `script(…)` to its request and builds each next call."""

    def after_turn(self, request: Json, answer: Answer, followup: str) -> Json:
        """Return the request that follows `request` and its answer with the user's next message."""
        raise NotImplementedError

    def after_tools(self, request: Json, answer: Answer) -> Json:
        """Return the request that sends back the results of the answer's tool calls."""
        raise NotImplementedError

    def likely_usage(self, request: Json) -> tuple[int, int] | None:
        """Return the expected input and output tokens of the first call, or None if they are unknown."""
        return None

    def estimate(self, request: Json) -> Estimate:
        """Estimate all calls, each of which resends the earlier ones. Scripted tools count as one round."""
        later: list[str] = []
        if plan := request.get("script"):
            results = [str(choices[0]["result"]) for choices in plan["results"].values() if choices]
            later = results[:1] + plan["turns"][1:]
        usage = self.likely_usage(request)
        if usage is None:
            return Estimate(1 + len(later))
        first, each_answer = usage
        sent = list(accumulate((each_answer + estimate_tokens(text) for text in later), initial=first))
        cost = sum(self.price.of(tokens, each_answer) or 0 for tokens in sent) if self.price else None
        return Estimate(len(sent), sum(sent), len(sent) * each_answer, cost, self.price.source if self.price else None)

    def ask(self, request: Json, services: Services, *, last_retry: bool = False) -> Coroutine[Any, Any, Answer]:
        if "script" in request:
            return self._converse(request, services, last_retry)
        return super().ask(request, services, last_retry=last_retry)

    async def _converse(self, request: Json, services: Services, last_retry: bool) -> Answer:
        first = dict(request)
        plan, saved = first.pop("script"), first.pop("unfinished", None)
        conversation = _Conversation(plan, saved["pending"] if saved else first)
        if saved:
            conversation.turns = list(map(Answer.from_json, saved["turns"]))
            conversation.rounds = list(map(Answer.from_json, saved["rounds"]))
            failed = saved.get("failure", {})  # 0.1.0 kept none, so its count is unknown
            conversation.failure = None if failed is None else Answer.from_json(failed)
        try:
            failure = await self._continue(conversation, services, last_retry)
        except Stopped as stop:
            if last_retry or not (conversation.turns or conversation.rounds):
                raise
            # What was paid for is stored first. A later call raises again, at the latest this one's last retry.
            failure = Failure("stopped", str(stop.message), retry_later=True)
        if failure is None:
            return conversation.combined()
        answer = conversation.failed(failure)
        if saved and conversation.pending is saved["pending"] and not (last_retry or failure.retry_later):
            answer.unfinished = None  # the application may have forgotten it, so the next try starts anew
        return answer

    async def _continue(self, conversation: _Conversation, services: Services, at_end_of_run: bool) -> Failure | None:
        """Make the remaining calls. Return the failure that ended the conversation early, if any."""
        plan, last_retry = conversation.script, at_end_of_run
        while True:
            request = conversation.pending
            answer = await super().ask(request, services, last_retry=last_retry)
            if conversation.failure:
                answer.add_failures(conversation.failure)
            conversation.failure = answer if answer.error else None
            if answer.error:
                if not (at_end_of_run and answer.error.retry_later):
                    return answer.error
                last_retry = True  # the run is ending, so the retry cannot be deferred
                continue
            last_retry = False
            conversation.rounds.append(answer)
            if can_answer(answer.tool_calls, plan["results"]) and answer.finish_reason in (None, "stop", "tool_calls"):
                if len(conversation.rounds) <= plan["rounds"]:
                    for call in answer.tool_calls:
                        call.result = result_of(call, plan["results"])
                    conversation.pending = self.after_tools(request, answer)
                    continue
                answer.notes.append(f"the model still called tools after max_tool_rounds ({plan['rounds']})")
            conversation.end_turn()
            if len(conversation.turns) == len(plan["turns"]):
                return None
            conversation.pending = self.after_turn(request, answer, plan["turns"][len(conversation.turns)])


def _combine(parts: list[Answer]) -> Answer:
    """Return the last answer, with the tool calls, usage and timings of all of them."""

    def total(attribute: str) -> Any:
        # A prompt that the filter refused reports no usage, and has none.
        values = [value for part in parts if (value := getattr(part, attribute)) is not None or not part.filtered]
        return round(sum(values), 12) if values and None not in values else None

    retries = [part.attempts - 1 for part in parts if part.attempts]
    return replace(
        parts[-1],
        tool_calls=[call for part in parts for call in part.tool_calls],
        input_tokens=total("input_tokens"),
        output_tokens=total("output_tokens"),
        cached_tokens=sum(part.cached_tokens or 0 for part in parts) or total("cached_tokens"),
        cache_write_tokens=sum(part.cache_write_tokens or 0 for part in parts) or None,
        cost=total("cost"),
        latency_ms=total("latency_ms"),
        first_token_ms=parts[0].first_token_ms,
        concurrency=max(part.concurrency or 0 for part in parts) or None,
        above_capacity=any(part.above_capacity for part in parts) and not any(retries),
        attempts=1 + sum(retries) if len(retries) == len(parts) else None,
        timeouts=sum(part.timeouts for part in parts),
        lost_ms=round(sum(part.lost_ms for part in parts), 3),
        truncated_earlier=parts[-1].truncated_earlier or any(part.truncated for part in parts[:-1]),
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        carried=None,
    )
