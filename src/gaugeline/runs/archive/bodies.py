"""What pages and reports take for granted of the JSON in an archive's rows, which is stored as it came."""

from pydantic import BaseModel, RootModel

from gaugeline.core.jsonio import Json


class CaseBody(BaseModel, strict=True, defer_build=True):
    id: str
    input: str = ""
    reference: str | list[str] = ""
    context: list[str | Json] = []
    history: list[Json] = []
    tools: list[Json] = []
    expected_calls: list[Json] = []
    checks: list[str | Json] = []
    followups: list[str] = []
    images: list[str] = []
    metrics: list[str] = []
    failure_modes: list[str] = []
    tags: list[str] = []


class AnswerBody(BaseModel, strict=True, defer_build=True):
    output: str = ""
    reasoning: str = ""
    documents: list[Json] = []
    tool_calls: list[Json] = []
    turns: list["AnswerBody"] = []


class Usage(BaseModel, strict=True, defer_build=True):
    calls: float | None = None
    input_tokens: float | None = None
    output_tokens: float | None = None
    cost: float | None = None
    latency_ms: float | None = None


class Counts(RootModel[dict[str, float | bool]], strict=True, defer_build=True):
    pass
