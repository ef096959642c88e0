"""The parts of an Inspect log that an import reads. Other keys are ignored, so that newer logs stay readable."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from gaugeline.core.jsonio import Json
from gaugeline.core.suite import MAX_REPEATS

Tokens = Annotated[int, Field(ge=0, lt=2**31)]
Amount = Annotated[float, Field(ge=0, lt=1e12)]
Epoch = Annotated[int, Field(ge=1, le=MAX_REPEATS)]


class _Part(BaseModel, defer_build=True):
    pass


class Usage(_Part):
    input_tokens: Tokens = 0  # without the cached ones
    output_tokens: Tokens = 0
    input_tokens_cache_read: Tokens | None = None
    input_tokens_cache_write: Tokens | None = None
    total_cost: Amount | None = None  # in dollars


class Content(_Part):
    text: str | None = None
    reasoning: str | None = None
    redacted: bool = False  # the reasoning is encrypted


class Call(_Part):
    id: str | None = None
    function: str
    arguments: Any = None


class Message(_Part):
    content: str | list[Content] = ""
    source: str | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: Any = None

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.text for part in self.content if part.text is not None)

    @property
    def reasoning(self) -> str:
        parts = [] if isinstance(self.content, str) else self.content
        return "\n".join(part.reasoning for part in parts if part.reasoning and not part.redacted)


class Choice(_Part):
    message: Message
    stop_reason: str | None = None


class Output(_Part):
    model: str | None = None
    choices: list[Choice] = []
    completion: str = ""
    usage: Usage | None = None
    time: Amount | None = None  # in seconds


class ModelCall(_Part):
    """An event of the kind `model`."""

    model: str
    config: Json = {}
    output: Output = Field(default_factory=Output)
    cache: str | None = None


class SampleScore(_Part):
    value: Any = None
    explanation: str | None = None
    reason: str | None = None


class Error(_Part):
    message: str


class Sample(_Part):
    id: int | str
    epoch: Epoch
    messages: list[Message] = []
    output: Output = Field(default_factory=Output)
    scores: dict[str, SampleScore] | None = None
    events: list[Json] = []
    error: Error | None = None
    invalidation: Json | None = None
    limit: Json | None = None


class ScorerSpec(_Part):
    name: str
    options: Json | None = None


class Config(_Part):
    epochs: Epoch | None = None
    epochs_reducer: list[str] | None = None


class DatasetSpec(_Part):
    sample_ids: list[int | str] | None = None


class Spec(_Part):
    task: str
    model: str
    config: Config = Field(default_factory=Config)
    dataset: DatasetSpec = Field(default_factory=DatasetSpec)
    scorers: list[ScorerSpec] | None = None
    packages: dict[str, str] = {}


class Header(_Part):
    status: str = "started"
    eval: Spec
