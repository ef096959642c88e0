"""Any service that speaks one of OpenAI's two protocols."""

from typing import Literal

from gaugeline.targets.base import provider
from gaugeline.targets.http.endpoint import Url
from gaugeline.targets.http.model import ModelProvider
from gaugeline.targets.wire.base import Wire
from gaugeline.targets.wire.chat import Chat
from gaugeline.targets.wire.responses import Responses


@provider("openai")
class OpenAI(ModelProvider):
    """Chat Completions, at OpenAI or any compatible service."""

    base_url: Url = "https://api.openai.com/v1"
    api: Literal["chat", "responses"] = "chat"
    """Chat Completions, or Responses."""

    def protocol(self) -> Wire:
        return Chat() if self.api == "chat" else Responses()


@provider("responses", "openai_responses")
class OpenAIResponses(OpenAI):
    """Responses, at OpenAI or any compatible service."""

    api: Literal["chat", "responses"] = "responses"
