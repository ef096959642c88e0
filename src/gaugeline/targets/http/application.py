"""The base class for applications: a templated request, and conversations whose state either side may keep."""

from base64 import b64decode
from functools import cached_property
from typing import Any, ClassVar, Self
from urllib.parse import urlencode
from uuid import uuid4

from pydantic import model_validator

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, as_text, dumps
from gaugeline.core.keys import VARIABLE, read_variable
from gaugeline.core.messages import msg
from gaugeline.targets.conversation import script, tool_definitions
from gaugeline.targets.http.endpoint import APPLICATION, RequestTarget, Vendor
from gaugeline.targets.http.errors import safe_excerpt
from gaugeline.targets.http.provider import HttpProvider
from gaugeline.targets.http.reply_paths import PATH_MISSED
from gaugeline.targets.http.templates import CONVERSATION_ID, KEY_PREFIX, RequestTemplate
from gaugeline.targets.http.wire import (
    ReplyReader,
    ReportedError,
    build_messages,
    convert_content,
    image_part,
    images_in,
    parse,
    system_text,
    text_in,
    user_text,
)
from gaugeline.targets.models import CallError, OnError, Question
from gaugeline.targets.pricing import TYPICAL_OUTPUT_TOKENS, estimate_tokens
from gaugeline.targets.reasoning import tags_setting
from gaugeline.targets.services import Service, Services, load_images, stored_images

SESSION_ID = "session_id"
FAILURES_BEFORE_ANY_ANSWER = 10
_BUILT_IN_VARIABLES = {"prompt", "system", "messages", CONVERSATION_ID, SESSION_ID}
_TURN_FIELDS = {"input", "images", "history", "followups"}
_SENDS_HISTORY = {"history", "messages"}
_KEEPS_STATE = {CONVERSATION_ID, SESSION_ID}
_CONVERSATION_VARIABLES = _SENDS_HISTORY | _KEEPS_STATE


class _CallHistory:
    """Counts how a provider's calls have gone so far."""

    answered = False
    misread = 0
    failed = 0


class ApplicationProvider(HttpProvider):
    """Base class for applications. A request stores the templates' inputs, so each call can add its keys and ids."""

    default_vendor: ClassVar[Vendor] = APPLICATION
    probe_failure_statuses: ClassVar[tuple[int, ...]] = (407, 502, 503, 504)

    def request_parts(self) -> tuple[str, str, Any]:
        """Return the HTTP method, the URL template and the body template."""
        raise NotImplementedError

    def reader(self) -> ReplyReader:
        raise NotImplementedError

    def reply_options(self) -> Json:
        """Return the options that determine how an answer is read from a reply."""
        return {}

    async def finalize_body(self, body: Any, services: Services) -> Any:
        """Return the rendered body as it is sent. A subclass may upload images here."""
        return body

    def probe_address(self) -> RequestTarget:
        """Return the request for a probe. OPTIONS has no side effects, and any reply shows that the server is up."""
        return RequestTarget("OPTIONS", self.endpoint.path, {})

    @cached_property
    def template(self) -> RequestTemplate:
        method, url, body = self.request_parts()
        return RequestTemplate(method, url, {name: text for name, text in self.headers.items() if "{{" in text}, body)

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        _ = self.template
        return self

    @property
    def fixed_headers(self) -> dict[str, str]:
        return {name: text for name, text in self.headers.items() if "{{" not in text}

    @property
    def fixed_body(self) -> Json:
        return {"templates": [*self.request_parts(), self.headers]}

    def columns(self) -> set[str]:
        names = self.template.required | self.template.variables.intersection(self._dataset_columns)
        system = {self.system_column} if names & {"system", "messages"} else set()
        return set(names - _BUILT_IN_VARIABLES - self._key_names.keys()) | system.intersection(self._dataset_columns)

    def identity(self) -> dict[str, str]:
        _, url, body = self.request_parts()
        return {"url": url, "body": dumps(body)} | tags_setting(self.reasoning_tags)

    def request(self, question: Question) -> Json:
        case, reads = question.case, self.template.variables
        if case.images and not reads & {"images", "messages"}:
            hint = "Use {{ images }}."
            message = "the case has images, but the request has no place for them"
            raise InputError(message, code="request_lacks_images", hint=hint)
        needed = "followups" if case.followups else "history" if case.history else None
        if needed and not reads & _CONVERSATION_VARIABLES:
            hint = "Use {{ messages }}, {{ history }}, {{ conversation_id }} or {{ session_id }} in the request."
            message = "the case has {needed}, but the request cannot carry a conversation"
            raise InputError(message, code="request_lacks_conversation", needed=needed, hint=hint)
        fields = {name: value for name, value in case.fields.items() if name in reads and name not in _TURN_FIELDS}
        fields |= {"tools": tool_definitions(case.tools)} if "tools" in fields else {}
        turn = {"input": case.input, "prompt": user_text(question), "images": case.images}
        system = system_text(question, self.system_column)
        state: Json = {"fields": fields, "system": system, "history": [], "turn": turn}
        replayed = []
        if reads & _SENDS_HISTORY:
            state["history"] = case.history
        else:  # the application keeps its own, so the user's earlier messages are replayed
            replayed = [text_in(message["content"]) for message in case.history if message["role"] == "user"]
        if replayed:
            state |= {"turn": _followup(replayed[0]), "question": turn, "turns_to_question": len(replayed)}
        address, body = self._rendered(state, self._key_names)
        call = {"call": address._asdict(), "body": body, "reading": self.reply_options(), "state": state}
        request = self.destination | call
        return request | script([*replayed, case.input, *case.followups], replayed=len(replayed))

    def after_turn(self, request: Json, answer: Answer, followup: str) -> Json:
        state = request["state"]
        images = state["turn"]["images"] if "messages" in self.template.variables else []
        messages = build_messages(None, [], state["turn"]["prompt"], images)
        messages.append({"role": "assistant", "content": answer.output})
        left = state.get("turns_to_question", 0) - 1
        turn = state["question"] if left == 0 else _followup(followup)
        later = {"history": state["history"] + messages, "turn": turn, "turns_to_question": left}
        return request | {"state": state | answer.carried | later}

    def likely_usage(self, request: Json) -> tuple[int, int] | None:
        """Estimate the tokens from the body alone, as what the application adds to its model's prompt is unknown."""
        return (
            (estimate_tokens(dumps(request["body"])), TYPICAL_OUTPUT_TOKENS) if self.price or self.limits.tpm else None
        )

    def _rendered(self, state: Json, keys: dict[str, str]) -> tuple[RequestTarget, Any]:
        turn, case = state["turn"], Case(state["fields"])
        names = {"system": state["system"] or "", "history": state["history"], **turn, **keys}
        if "messages" in self.template.variables:
            names["messages"] = build_messages(state["system"], state["history"], turn["prompt"], turn["images"])
        names[CONVERSATION_ID] = state.get(CONVERSATION_ID)
        names[SESSION_ID] = case.fields.get(SESSION_ID) or state.get(SESSION_ID, "new")
        return self.template.address(case, names), self.template.body(case, names)

    @cached_property
    def _key_names(self) -> dict[str, str]:
        return {KEY_PREFIX + name: "${" + name + "}" for name in VARIABLE.findall(dumps(self.fixed_body))}

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {name: read_variable(name.removeprefix(KEY_PREFIX)).strip() for name in self._key_names}

    @cached_property
    def _history(self) -> _CallHistory:
        return _CallHistory()

    async def call(self, request: Json, service: Service, services: Services) -> Answer:
        state = request["state"]
        if SESSION_ID in self.template.variables and SESSION_ID not in state:
            state = state | {SESSION_ID: str(uuid4())}  # only now: repeats share a request, but not a conversation
        if (
            state["history"]
            and self.template.variables & _CONVERSATION_VARIABLES == {CONVERSATION_ID}
            and CONVERSATION_ID not in state
        ):
            message = msg("the application gave no conversation id, so the conversation cannot continue")
            raise CallError("no_conversation", message, OnError.FAIL)
        carried = {name: state[name] for name in _KEEPS_STATE if name in state}
        if blobs := stored_images(state["turn"]["images"] + images_in(state["history"])):
            state = _with_images(state, dict(zip(blobs, await load_images(blobs, services), strict=True)))
        try:
            address, body = self._rendered(state, self._keys)
        except InputError as error:
            raise CallError("bad_request", safe_excerpt(error.message, self.endpoint), OnError.FAIL) from None
        try:
            data = self._encoded(await self.finalize_body(body, services))
            answer = await self.send(data, self.reader(), services, streamed=None, to=address)
        except CallError as error:
            raise self._track_failure(error) from None
        self._history.answered = True
        if answer.conversation_id:
            carried[CONVERSATION_ID] = answer.conversation_id if answer.carried is None else answer.carried
        if not answer.conversation_id:
            answer.conversation_id = None if SESSION_ID in state["fields"] else state.get(SESSION_ID)
        answer.carried = carried
        return answer

    def _encoded(self, body: Any) -> bytes | None:
        if isinstance(body, dict) and "x-www-form-urlencoded" in self.endpoint.headers["content-type"]:
            return urlencode({name: as_text(value) for name, value in body.items()}, errors="replace").encode()
        return None if body is None else dumps(body).encode(errors="replace")

    def _track_failure(self, error: CallError) -> CallError:
        """Count a failure. Stop if a wrong path has failed every case so far, since each of them is paid for."""
        if error.code == PATH_MISSED:
            error.message = safe_excerpt(error.message, self.endpoint)
        if error.code == PATH_MISSED or (error.code == "not_found" and self.template.path_varies):
            self._history.misread += 1
            never_worked = self._history.misread >= FAILURES_BEFORE_ANY_ANSWER and not self._history.answered
            error.action = OnError.STOP if never_worked else OnError.FAIL
        self._history.failed += 1
        return error

    async def ping(self, service: Service, services: Services) -> Answer:
        if not self._history.answered and self._history.failed >= FAILURES_BEFORE_ANY_ANSWER:
            raise CallError("server_error", msg("its server replies, but it has answered no case"), OnError.FAIL)
        connections = self.connections(services)
        await connections.probe(self.endpoint, self.probe_address(), self.probe_limits, self.probe_failure_statuses)
        return Answer()


def _followup(text: str) -> Json:
    return {"input": text, "prompt": text, "images": []}


def _with_images(state: Json, urls: dict[str, str]) -> Json:
    def filled(message: Json) -> Json:
        content = convert_content(message["content"], "text", lambda url: image_part(urls.get(url, url)))
        return message | {"content": content}

    images = [urls.get(image, image) for image in state["turn"]["images"]]
    return state | {"history": list(map(filled, state["history"])), "turn": state["turn"] | {"images": images}}


class _FileIdReader(ReplyReader):
    def read_body(self, body: bytes) -> None:
        reply = parse(body)
        if reply.get("code"):
            raise ReportedError(reply)
        self._id = str(reply.get("data", reply)["id"])
        self.complete = self.ended = True

    def answer(self) -> Answer:
        return Answer(self._id if self.complete else "")


async def upload_image(
    target: HttpProvider, path: str, data_url: str, fields: dict[str, str], services: Services
) -> str:
    """Upload a data URL as a file and return its id, for platforms that take no inline images. Raises CallError."""
    head, _, data = data_url.partition(",")
    media_type, boundary = head.removeprefix("data:").partition(";")[0], uuid4().hex
    opening = f"--{boundary}\r\nContent-Disposition: form-data; name="
    form = "".join(f'{opening}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
    form += f'{opening}"file"; filename="image.{media_type.rpartition("/")[2]}"\r\nContent-Type: {media_type}\r\n\r\n'
    body = form.encode(errors="replace") + b64decode(data) + f"\r\n--{boundary}--\r\n".encode()
    address = RequestTarget("POST", path, {"content-type": f"multipart/form-data; boundary={boundary}"})
    return (await target.send(body, _FileIdReader(), services, streamed=False, to=address)).output
