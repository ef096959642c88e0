"""A bot on Coze."""

from typing import Any, ClassVar

from pydantic import Field

from gaugeline.core.jsonio import Json, as_text, dumps
from gaugeline.core.options import Text
from gaugeline.targets.base import provider
from gaugeline.targets.http.application import Application
from gaugeline.targets.http.endpoint import Url, with_path
from gaugeline.targets.http.uploads import upload
from gaugeline.targets.http.vendors import COZE, Vendor
from gaugeline.targets.services import Services
from gaugeline.targets.wire.coze import CozeReader
from gaugeline.targets.wire.prompt import text_in
from gaugeline.targets.wire.reader import Reader

_PATH = "/v3/chat"


@provider("coze")
class Coze(Application):
    """A bot on Coze that is published to the API."""

    usual_vendor: ClassVar[Vendor] = COZE

    base_url: Url = "https://api.coze.cn"
    bot_id: Text = Field(min_length=1)
    user: Text = "gaugeline-{{ session_id }}"
    """A bot may remember its users, so by default each conversation has a new one."""
    variables: Json = Field(default_factory=dict)
    """For the bot's prompt. Values may be templates."""
    parameters: Json = Field(default_factory=dict)
    """For a chatflow's start node. Values may be templates."""

    @property
    def url(self) -> str:
        return with_path(self.base_url, _PATH)

    def parts(self) -> tuple[str, str, Any]:
        body = {"bot_id": self.bot_id, "user_id": self.user, "stream": True, "auto_save_history": True}
        body["additional_messages"] = {
            "earlier": "{{ [] if conversation_id else history }}",  # later, the conversation holds them
            "text": "{{ prompt }}",
            "images": "{{ images }}",
        }
        given = {"custom_variables": self.variables, "parameters": self.parameters}
        url = self.url + ("&" if "?" in self.url else "?") + "conversation_id={{ conversation_id }}"
        return "POST", url, body | {name: values for name, values in given.items() if values}

    def reader(self) -> Reader:
        return CozeReader()

    async def finished(self, body: Any, services: Services) -> Any:
        asked = body["additional_messages"]
        messages = [
            _message(each["role"], text_in(each["content"]))
            for each in asked["earlier"]
            if each["role"] in ("user", "assistant") and each["content"]
        ]
        if asked["images"]:
            parts = [
                {"type": "text", "text": asked["text"]},
                *[await self._image(i, services) for i in asked["images"]],
            ]
            messages.append(_message("user", dumps(parts), "object_string"))
        else:
            messages.append(_message("user", asked["text"]))
        if variables := body.get("custom_variables"):
            body["custom_variables"] = {name: as_text(value) for name, value in variables.items()}
        return body | {"user_id": as_text(body["user_id"]), "additional_messages": messages}

    async def _image(self, image: str, services: Services) -> Json:
        if not image.startswith("data:"):
            return {"type": "image", "file_url": image}
        path = self.endpoint.path.removesuffix(_PATH) + "/v1/files/upload"
        return {"type": "image", "file_id": await upload(self, path, image, {}, services)}


def _message(role: str, content: str, content_type: str = "text") -> Json:
    kind = "question" if role == "user" else "answer"
    return {"role": role, "type": kind, "content": content, "content_type": content_type}
