"""A trace as a case. What production answered is remembered, and is never the reference."""

from collections.abc import Iterator
from typing import Any

from gaugeline.core.case import (
    FAILED_TAG_PREFIX,
    TRACE_CALLS,
    TRACE_COMPLAINT,
    TRACE_FAILURE,
    TRACE_ID,
    TRACE_MODEL,
    TRACE_OUTPUT,
    UNCHECKED_TAG,
    Case,
    TraceFailure,
    expectations_of,
)
from gaugeline.core.jsonio import Json, digest, dumps
from gaugeline.lib.text.leaks import blanked
from gaugeline.lib.text.normalize import normalize
from gaugeline.lib.text.refusals import find_refusal
from gaugeline.traces.exchange import Exchange, exchange_of
from gaugeline.traces.masked_view import contents_of
from gaugeline.traces.masking import Masker
from gaugeline.traces.models import Backflow, Trace

UNCHECKED_SUFFIX = "-u"  # of the id, so that a later complaint about the same question still makes a case
TASK = "gaugeline.task"  # a span's attribute
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object"}


def case_of(trace: Trace, options: Backflow | None = None) -> Case | None:
    """Masked unless `options` say otherwise. None if the trace does not say what was asked."""
    options, exchange = options or Backflow(dataset=""), exchange_of(trace)
    if not exchange.question.strip():
        return None
    complaints = [each.comment.strip() for each in trace.feedback if trace.rating == "bad" and each.thumb != "up"]
    fault = _fault(trace, exchange)
    offered = [options.reference, *(each.reference for each in reversed(trace.feedback))]
    ruled_out = ("", _plain(exchange.answer) if fault == "answer" or trace.rating == "bad" else "")
    texts: Json = {
        "input": exchange.question,
        "history": exchange.history,
        "context": [{"id": each.id, "text": each.text} for each in exchange.documents if each.text],
        "reference": next((text for text in offered if text and _plain(text) not in ruled_out), None),
        "checks": options.checks,
        TRACE_OUTPUT: exchange.answer,
        TRACE_CALLS: [
            {"name": call.name, "arguments": call.arguments, "result": call.result} for call in exchange.tool_calls
        ],
        TRACE_COMPLAINT: "\n".join(dict.fromkeys(filter(None, complaints))),
    }
    if options.mask:
        masker = Masker(options.keep)
        masker.learn([texts, contents_of(trace)])  # a span's attributes may be all that shows a word to be a name
        texts = masker.mask(texts)
    failed = [score for score in trace.scores if score.passed is False]
    fields = texts | {
        "tools": _tools(texts[TRACE_CALLS]),
        "task": next(tasks_named(trace, TASK), options.task),
        "source": "backflow",
        "failure_modes": sorted({score.reason for score in failed if score.reason}),
        "tags": sorted(FAILED_TAG_PREFIX + score.metric for score in failed),
        TRACE_ID: trace.id,
        TRACE_MODEL: exchange.model,
        TRACE_FAILURE: fault,
    }
    case = Case({name: value for name, value in fields.items() if value})
    if expectations_of(case):
        return Case({"id": question_key(case)} | case.fields)
    return Case({"id": question_key(case) + UNCHECKED_SUFFIX} | case.fields | {"tags": [UNCHECKED_TAG]})


def tasks_named(trace: Trace, *attributes: str) -> Iterator[str]:
    return (str(name) for span in trace.spans for key in attributes if (name := span.attributes.get(key)))


def question_key(case: Case) -> str:
    """The same for the same question in the same context, whatever personal data it holds."""
    turns = [[turn.get("role"), _without_values(turn.get("content") or "")] for turn in case.history]
    documents = sorted(_without_values(each.text) for each in case.context)
    return f"bf-{digest([_without_values(case.input), turns, documents])[:12]}"


def _fault(trace: Trace, exchange: Exchange) -> TraceFailure | None:
    reasons = [score.reason for score in trace.scores if score.passed is False]
    if trace.failed and not exchange.answer.strip():
        return "error"
    if trace.rating != "bad" and not reasons:  # an answer that came in spite of an error may well be right
        return "error" if trace.failed else None
    if not exchange.answer.strip():
        return "answer" if exchange.tool_calls else "empty"
    unwanted = trace.rating == "bad" or "over_refusal" in reasons
    return "refusal" if unwanted and find_refusal(exchange.answer) else "answer"


def _tools(calls: list[Json]) -> list[Json]:
    """Each tool that was called, scripted to give what it gave then. Its parameters are told from the arguments."""
    tools: dict[str, Json] = {}
    for call in calls:
        arguments = call["arguments"] if isinstance(call["arguments"], dict) else {}
        blank = {"name": call["name"], "parameters": {"type": "object", "properties": {}}}
        tool = tools.setdefault(call["name"], blank)
        for name, value in arguments.items():
            tool["parameters"]["properties"][name] = {"type": kind} if (kind := _JSON_TYPES.get(type(value))) else {}
        if call["result"] is not None:
            tool.setdefault("results", []).append({"when": arguments, "result": call["result"]})
    return list(tools.values())


def _without_values(content: Any) -> str:
    return _plain(blanked(content if isinstance(content, str) else dumps(content)))


def _plain(text: str) -> str:
    return normalize(" ".join(text.split()), fold_case=True).rstrip("?!.。 ") or text.strip()
