"""The provider for any application that answers over HTTP."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gaugeline.core.jsonio import Json
from gaugeline.core.messages import msg
from gaugeline.targets.base import provider
from gaugeline.targets.http.application import CONVERSATION_ID, ApplicationProvider, body_structure, fixed_part
from gaugeline.targets.http.endpoint import check_params, check_url
from gaugeline.targets.http.replies import ReplyReader
from gaugeline.targets.http.reply_paths import MappedReader, ReplyPaths


def _url(text: str) -> str:
    text = text.strip()
    if "{%" in text:
        raise ValueError(msg("may hold {{ … }}, but no {% … %}"))
    check_url(re.sub(r"\{\{.*?\}\}", "${_}", text))
    if "{{" in text and not any(urlsplit(fixed_part(text) + "_")[2:]):
        raise ValueError(msg("a case may fill in the path and the query, but not the host"))
    return text


def _body(body: Any) -> Any:
    body = body_structure(body)
    if isinstance(body, dict):
        check_params({name: value for name, value in body.items() if "{{" not in str(value)})
    return body


def _reply(value: Any) -> Any:
    return {"answer": value} if isinstance(value, str) else value


Method = Literal["POST", "GET", "PUT", "PATCH"]


@provider("http")
class Http(ApplicationProvider):
    """Sends a templated request, and reads the answer from a JSON, streamed or plain reply."""

    address: Annotated[str, AfterValidator(_url)] = Field(alias="url")
    """Its path and query may hold templates."""
    method: Annotated[Method, BeforeValidator(lambda text: str(text).upper())] = "POST"
    body: Annotated[Any, AfterValidator(_body)] = None
    """A mapping, or JSON text, whose values may be templates."""
    reply: Annotated[ReplyPaths, BeforeValidator(_reply, json_schema_input_type=ReplyPaths | str)] = ReplyPaths()
    """Paths to the parts of the reply, or just the path to the answer."""

    @model_validator(mode="after")
    def _can_be_answered(self) -> Self:
        if not self.columns() and not self.template.variables & {"prompt", "messages"}:
            message = msg('the request uses nothing of the case. Write, for example, body: {query: "{{ input }}"}')
            raise ValueError(message)
        if CONVERSATION_ID in self.template.variables and self.reply.conversation_id is None:
            message = msg("{{ conversation_id }} needs reply.conversation_id. For a generated id, use {{ session_id }}")
            raise ValueError(message)
        return self

    @property
    def url(self) -> str:
        return fixed_part(self.address)

    @property
    def reports_cost(self) -> bool:
        return self.reply.cost is not None

    def request_parts(self) -> tuple[str, str, Any]:
        return self.method, self.address, self.body

    def reader(self) -> ReplyReader:
        return MappedReader(self.reply)

    def reply_options(self) -> Json:
        return {name: value for name, value in self.reply if name in self.reply.model_fields_set}
