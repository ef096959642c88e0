"""What all providers that call over HTTP share: keys, headers and connections."""

from collections.abc import Hashable
from functools import cached_property
from typing import Self

from pydantic import Field, model_validator

from gaugeline.core.answer import Answer
from gaugeline.core.jsonio import Json, dumps, loads
from gaugeline.core.keys import VARIABLE, names_a_key, reveal
from gaugeline.targets.called import CalledProvider
from gaugeline.targets.http.endpoint import Endpoint, Headers, VariableName, refuse_stray_keys
from gaugeline.targets.services import Services
from gaugeline.targets.wire.reader import Reader


class HttpProvider(CalledProvider):
    api_key_env: VariableName | None = None
    """The environment variable that holds the key. At a vendor's own address, by default its usual variable."""
    headers: Headers = Field(default_factory=dict)
    """Sent with every call. Write a key as `${NAME}`."""

    @property
    def url(self) -> str:
        """With keys as `${NAME}`."""
        raise NotImplementedError

    @property
    def fixed_body(self) -> Json:
        """The part of every body that comes from the suite, where `${NAME}` stands for a key."""
        raise NotImplementedError

    @model_validator(mode="after")
    def _keys_stay_with_their_vendor(self) -> Self:
        variables = VARIABLE.findall(dumps([self.url, self.headers, self.fixed_body]))
        refuse_stray_keys(self.url, [*variables, self.api_key_env or ""])
        return self

    @cached_property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.url, self.headers, self.api_key_env, VARIABLE.findall(dumps(self.fixed_body)))

    @cached_property
    def destination(self) -> Json:
        """The part of a request that says who answers it."""
        headers = {name: value for name, value in self.headers.items() if not names_a_key(name)}
        return {"url": self.url, "headers": headers} if headers else {"url": self.url}

    def check_keys(self) -> None:
        _ = self.endpoint

    def locate(self) -> tuple[Hashable, str]:
        keys = tuple(sorted(value for name, value in self.endpoint.headers.items() if names_a_key(name)))
        return (self.endpoint.url, keys), self.endpoint.address

    async def post(self, body: Json, reader: Reader, services: Services, *, streamed: bool) -> Answer:
        from gaugeline.targets.http.transport import Connections  # aiohttp is slow to import

        data = dumps(body | self._keys_in_body).encode(errors="replace")
        return await services.shared(Connections).post(self.endpoint, data, reader, self.limits, streamed=streamed)

    @cached_property
    def _keys_in_body(self) -> Json:
        texts = {name: dumps(value) for name, value in self.fixed_body.items()}
        return {
            name: loads(VARIABLE.sub(lambda match: dumps(reveal(match[0]))[1:-1], text))
            for name, text in texts.items()
            if VARIABLE.search(text)
        }
