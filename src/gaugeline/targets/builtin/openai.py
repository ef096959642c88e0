"""Any service that speaks OpenAI's Chat Completions."""

from collections.abc import Collection, Hashable
from functools import cached_property

from pydantic import Field, PrivateAttr, field_validator

from gaugeline.core.answer import Answer
from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, dumps, loads
from gaugeline.core.options import Text
from gaugeline.targets.base import Estimate, Question, provider
from gaugeline.targets.called import refuse_unsupported
from gaugeline.targets.faults import Fault
from gaugeline.targets.http.endpoint import Params, Url, with_path
from gaugeline.targets.http.provider import HttpProvider
from gaugeline.targets.price import TYPICAL_OUTPUT_TOKENS, likely_tokens
from gaugeline.targets.services import Service, Services
from gaugeline.targets.wire import chat
from gaugeline.targets.wire.messages import conversation

PROBE = 'Reply with the JSON {"ok": true}.'  # JSON mode refuses a prompt without that word
PROBE_TOKENS = 16
PROBE_TIMEOUT = 60  # seconds, unless the suite sets a timeout
TOKENS_PER_MESSAGE = 4

_SET_ELSEWHERE = {
    "model": "set `model` beside `params`",
    "stream": "set `stream` beside `params`",
    "messages": "write a `prompt`",
}
_CONCESSIONS = {
    "temperature": "the service refused temperature 0, so its own default applied",
    "stream_options": "the service refused stream_options, so it may report no usage",
    "max_tokens": "the service refused max_tokens, so it was sent as max_completion_tokens",
}


@provider("openai")
class OpenAIChat(HttpProvider):
    """Chat Completions, at OpenAI or any compatible service."""

    base_url: Url = "https://api.openai.com/v1"
    model: Text = Field(min_length=1)
    params: Params = Field(default_factory=dict)
    """Added to each request. `temperature` is 0 unless it is set here, is null, or the model takes none."""
    stream: bool = True
    """Only a stream shows the time to the first token."""

    _dataset_columns: Collection[str] = PrivateAttr(default=())

    @field_validator("params")
    @classmethod
    def _plain_params(cls, params: Json) -> Json:
        params = dict(loads(dumps(params)))
        if isinstance(params.get("extra_body"), dict):  # as it is written for OpenAI's SDK
            params |= params.pop("extra_body")
        for name in params.keys() & _SET_ELSEWHERE:
            raise ValueError(f"{name!r} does not go here: {_SET_ELSEWHERE[name]}")
        if params.get("n") not in (None, 1):
            raise ValueError("only one choice is read: set the suite's `repeats` instead of 'n'")
        for name in chat.LENGTH_PARAMS:
            if not isinstance(params.get(name), int | None):
                raise ValueError(f"{name} should be a whole number")
        return params

    @property
    def url(self) -> str:
        return with_path(self.base_url, chat.PATH)

    @property
    def fixed_body(self) -> Json:
        return {"model": self.model, **self._params}

    @cached_property
    def _params(self) -> Json:
        return {name: value for name, value in ({"temperature": 0} | self.params).items() if value is not None}

    @cached_property
    def _system_column(self) -> str:
        alike = [column for column in self._dataset_columns if column.lower() == "system"]
        return alike[0] if len(alike) == 1 else "system"

    def match_columns(self, columns: Collection[str]) -> None:
        self._dataset_columns = columns

    def columns(self) -> set[str]:
        return {self._system_column}.intersection(self._dataset_columns)

    def identity(self) -> dict[str, str]:
        return {"model": self.model, "base_url": self.base_url, "params": dumps(self._params)}

    def locate(self) -> tuple[Hashable, str]:
        key, address = super().locate()
        return (key, self.model), f"{self.model} at {address.removesuffix(chat.PATH)}"

    def request(self, question: Question) -> Json:
        refuse_unsupported(question.case)
        tools = question.case.tools
        if tools and any("result" in tool for tool in tools):
            raise InputError("this target cannot play back a tool's scripted `result`", hint="Take out the result.")
        messages = conversation(question, self._system_column)
        return {**self.destination, "body": chat.body(self.model, messages, tools, self._params)}

    def estimate(self, request: Json) -> Estimate:
        body = request["body"]
        asked = sum(likely_tokens(str(each.get("content"))) + TOKENS_PER_MESSAGE for each in body["messages"])
        asked += likely_tokens(dumps(body["tools"])) if "tools" in body else 0
        most = body.get("max_tokens") or body.get("max_completion_tokens") or 0
        answered = most if most > 0 else TYPICAL_OUTPUT_TOKENS
        return Estimate(1, asked, answered, self.price.of(asked, answered) if self.price else None)

    async def ping(self, service: Service, services: Services) -> Answer:
        length = next((name for name in chat.LENGTH_PARAMS if name in self._params), "max_tokens")
        body = chat.body(self.model, [{"role": "user", "content": PROBE}], [], self._params | {length: PROBE_TOKENS})
        limits = self.limits
        if "timeout" not in limits.model_fields_set:
            limits = limits.model_copy(update={"timeout": PROBE_TIMEOUT})
        try:
            return await self.model_copy(update={"limits": limits}).call({"body": body}, service, services)
        except Fault as fault:
            if fault.code == "bad_request" and any(name in fault.message for name in chat.LENGTH_PARAMS):
                return Answer()  # too few tokens for a model that reasons, which is no fault of the target
            raise

    async def call(self, request: Json, service: Service, services: Services) -> Answer:
        conceded = service.refused_params.copy()
        while True:
            body, notes = self._as_sent(request["body"], conceded)
            try:
                answer = await self.post(body, chat.ChatReader(), services, streamed=self.stream)
            except Fault as fault:
                refused = self._refused_param(fault, body)
                if refused is None:
                    raise
                conceded.add(refused)
            else:
                # Only now: an error may name a parameter merely by quoting the case.
                service.refused_params |= conceded
                answer.notes += notes
                return answer

    def _as_sent(self, body: Json, conceded: set[str]) -> tuple[Json, list[str]]:
        body = {"stream": True, "stream_options": {"include_usage": True}, **body} if self.stream else {**body}
        given_up = [name for name in sorted(conceded) if self._may_concede(name, body)]
        for name in given_up:
            value = body.pop(name)
            if name == "max_tokens":
                body["max_completion_tokens"] = value
        return body, [_CONCESSIONS[name] for name in given_up]

    def _may_concede(self, name: str, body: Json) -> bool:
        """What the suite asks for is never dropped."""
        return name in body and (name == "max_tokens" or name not in self.params)

    def _refused_param(self, fault: Fault, body: Json) -> str | None:
        said = fault.message.lower() if fault.code == "bad_request" else ""
        named = {
            "temperature": "temperature" in said,
            "stream_options": "stream_options" in said,
            "max_tokens": "max_completion_tokens" in said and "support" in said,
        }
        return next((name for name in named if named[name] and self._may_concede(name, body)), None)
