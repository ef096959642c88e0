"""Checks what a user's function returned, so that a wrong type is that case's error and never a score."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictStr, ValidationError, model_validator

from gaugeline.core.answer import Answer, Failure, ToolCall
from gaugeline.core.case import Document
from gaugeline.core.jsonio import dumps, loads
from gaugeline.core.options import Options, Text, explain
from gaugeline.lib.text.json_answers import shallow
from gaugeline.targets.faults import Fault, Remedy

_WANTED = "text, an Answer or a dict of its fields"


def check_document(item: Any) -> Any:
    if isinstance(item, Mapping):
        if not isinstance(item.get("text"), str) and not ("id" in item and item.keys() <= {"id", "score"}):
            raise ValueError("should have its text under the key 'text'")
    elif not isinstance(item, str | Document):
        raise ValueError(f"should be text or {{id, text}}, not {type(item).__name__}")
    return item


def _plain_json(value: Any) -> Any:
    try:
        return loads(shallow(dumps(value)))
    except (TypeError, RecursionError):
        raise ValueError("should be JSON") from None


class _Call(Options):
    name: StrictStr
    arguments: Annotated[Any, BeforeValidator(_plain_json)] = None
    id: Text | None = None
    result: StrictStr | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_tool_call(cls, value: Any) -> Any:
        return {name: getattr(value, name) for name in cls.model_fields} if isinstance(value, ToolCall) else value


class _Returned(Options):
    output: StrictStr = ""
    reasoning: StrictStr = ""
    documents: list[Annotated[Any, BeforeValidator(check_document)]] | None = None
    tool_calls: list[_Call] = Field(default_factory=list)
    finish_reason: StrictStr | None = None
    model: StrictStr | None = None
    input_tokens: int | None = Field(default=None, ge=0, lt=2**31)
    output_tokens: int | None = Field(default=None, ge=0, lt=2**31)
    cached_tokens: int | None = Field(default=None, ge=0, lt=2**31)
    cache_write_tokens: int | None = Field(default=None, ge=0, lt=2**31)
    cost: float | None = Field(default=None, ge=0)
    latency_ms: float | None = Field(default=None, ge=0)
    first_token_ms: float | None = Field(default=None, ge=0)
    conversation_id: Text | None = None
    notes: list[StrictStr] = Field(default_factory=list)
    error: Any = None


def as_answer(value: Any) -> Answer:
    """Always a new Answer: the function may keep its own and return it again. Raises Fault."""
    if isinstance(value, str):
        return Answer(str.__str__(value))  # of an enum of texts, its value
    if isinstance(value, Answer):
        value = {name: getattr(value, name) for name in _Returned.model_fields}
    if not isinstance(value, Mapping):
        kind = "None" if value is None else type(value).__name__
        raise Fault("bad_return", f"the function returned {kind}, and should return {_WANTED}", Remedy.FAIL)
    try:
        returned = _Returned.model_validate(value)
    except ValidationError as error:
        problem = explain(error.errors()[0], _Returned, "the returned answer")
        raise Fault("bad_return", " ".join(filter(None, (f"{problem.message}.", problem.hint))), Remedy.FAIL) from None
    fields = dict(returned)
    if failure := fields.pop("error"):
        code, message = (failure.code, failure.message) if isinstance(failure, Failure) else ("reported_error", failure)
        raise Fault(str(code), str(message), Remedy.FAIL)
    fields["tool_calls"] = [ToolCall(**dict(call)) for call in returned.tool_calls]
    return Answer(**fields)
