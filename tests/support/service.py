"""A real OpenAI-compatible server on loopback, whose replies and faults a test decides.

    with Service(lambda call: call.input.upper()) as service:
        project.suite(targets={"model": service.target()})
        ...
        assert [call.input for call in service.calls] == [...]

The callback, sync or async, returns text, a `Reply` or a `Raw`. Probes are answered apart and kept in `probes`.
"""

import asyncio
import inspect
import json
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web

PROBE = 'Reply with the JSON {"ok": true}.'
PICTURE = (  # one pixel
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@dataclass
class Call:
    body: dict
    headers: dict  # names in lower case
    path: str  # with the query
    attempt: int  # how many times these messages have come, this time included
    at: float = field(default_factory=time.monotonic)

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def input(self):
        return self.messages[-1]["content"]


@dataclass
class Reply:
    """A proper completion, streamed if the request asks for that."""

    text: str = ""
    reasoning: str = ""
    tool_calls: list = field(default_factory=list)  # of (name, arguments as JSON text)
    finish_reason: str = "stop"
    usage: tuple | None = (10, 5)
    model: str = "mock-1"
    delay: float = 0  # seconds before the first byte
    piece: int = 4  # characters in a chunk

    def raw(self, streamed):
        usage = self.usage and {"prompt_tokens": self.usage[0], "completion_tokens": self.usage[1]}
        if not streamed:
            calls = [self._call(index, *call) for index, call in enumerate(self.tool_calls)]
            message = {"content": self.text, "reasoning_content": self.reasoning, "tool_calls": calls}
            choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": self.finish_reason}
            return Raw({"model": self.model, "choices": [choice], "usage": usage}, delay=self.delay)
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": piece} for piece in self._pieces(self.reasoning)]
        deltas += [{"content": piece} for piece in self._pieces(self.text)]
        for index, (name, arguments) in enumerate(self.tool_calls):
            deltas.append({"tool_calls": [self._call(index, name, "")]})
            deltas += [
                {"tool_calls": [{"index": index, "function": {"arguments": p}}]} for p in self._pieces(arguments)
            ]
        chunks = [*map(chunk, deltas), chunk({}, self.finish_reason), {"choices": [], "usage": usage}]
        return stream(b"".join(event(each | {"model": self.model}) for each in chunks) + DONE, delay=self.delay)

    def _pieces(self, text):
        return [text[start : start + self.piece] for start in range(0, len(text), self.piece)]

    @staticmethod
    def _call(index, name, arguments):
        function = {"name": name, "arguments": arguments}
        return {"index": index, "id": f"call_{index}", "type": "function", "function": function}


@dataclass
class Raw:
    """Exactly this. The body is a dict, bytes, or an iterable of bytes to write and of seconds to pause."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    content_type: str = "application/json"
    delay: float = 0
    hang_up: bool = False  # drop the connection instead of ending the reply


DONE = b"data: [DONE]\n\n"


def chunk(delta, finish_reason=None):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def event(data):
    return b"data: " + json.dumps(data, ensure_ascii=False).encode() + b"\n\n"


def stream(*pieces, **options):
    return Raw(pieces, content_type="text/event-stream", **options)


def error(status, message="it failed", code=None, headers=None, **more):
    return Raw({"error": {"message": message, "code": code} | more}, status, headers or {})


class Service:
    """With `on_probe=None`, probes go to the callback like any call."""

    def __init__(self, reply=lambda call: "ok", *, on_probe="ok", tls=None):
        self.reply = reply
        self.on_probe = on_probe
        self.calls = []
        self.probes = []
        self.most_at_once = 0
        self._at_once = 0
        self._attempts = {}
        self._tls = tls

    def target(self, **options):
        return {"provider": "openai", "base_url": self.url, "model": "mock"} | options

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if self._thread.is_alive():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _start(self):
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls, backlog=1024).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}/v1"

    async def _handle(self, request):
        body = json.loads(await request.content.read())
        asked = json.dumps(body.get("messages"))
        self._attempts[asked] = self._attempts.get(asked, 0) + 1
        headers = {name.lower(): value for name, value in request.headers.items()}
        call = Call(body, headers, request.raw_path, self._attempts[asked])
        is_probe = body.get("messages") == [{"role": "user", "content": PROBE}]
        (self.probes if is_probe else self.calls).append(call)
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            reply = self.on_probe if is_probe and self.on_probe is not None else self.reply(call)
            reply = await reply if inspect.isawaitable(reply) else reply
            reply = Reply(reply) if isinstance(reply, str) else reply
            reply = reply.raw(body.get("stream")) if isinstance(reply, Reply) else reply
            await asyncio.sleep(reply.delay)
        finally:
            self._at_once -= 1
        return await self._send(request, reply)

    @staticmethod
    async def _send(request, raw):
        body = json.dumps(raw.body).encode() if isinstance(raw.body, dict) else raw.body
        response = web.StreamResponse(status=raw.status, headers={"Content-Type": raw.content_type} | raw.headers)
        try:
            await response.prepare(request)
            for piece in [body] if isinstance(body, bytes) else body:
                await (response.write(piece) if isinstance(piece, bytes) else asyncio.sleep(piece))
            if raw.hang_up:
                request.transport.close()
        except ConnectionError:
            pass  # the client has had enough
        return response


@dataclass
class Visit:
    method: str
    path: str  # as it was sent, with the query
    query: dict
    headers: dict  # names in lower case
    data: bytes

    @property
    def body(self):
        return json.loads(self.data)


class App(Service):
    """Any other server. The callback takes a `Visit`, and returns a `Raw` or a dict to send as JSON."""

    def __init__(self, reply, *, on_probe=None, tls=None):
        super().__init__(reply, on_probe=on_probe or Raw(status=405), tls=tls)

    async def _handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        visit = Visit(request.method, request.raw_path, dict(request.query), headers, await request.content.read())
        is_probe = visit.method == "OPTIONS" or request.path.endswith("/parameters")
        (self.probes if is_probe else self.calls).append(visit)
        reply = self.on_probe if is_probe else self.reply(visit)
        return await self._send(request, reply if isinstance(reply, Raw) else Raw(reply))


def named_event(name, data):
    return f"event: {name}\n".encode() + event(data)
