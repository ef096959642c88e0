"""Formats, signs and posts a message for each kind of channel.

No failure quotes the channel's URL or its response, because either may contain the key.
"""

import hmac
import os
import re
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlencode

from gaugeline.core.jsonio import Json, dumps, loads
from gaugeline.integrations.models import Channel, ChannelKind
from gaugeline.lib import http
from gaugeline.lib.event_loop import DaemonExecutor

LINE_BYTES = 900
FACT_BYTES = 16_000

# Even in a plain text message, chat clients read mentions, tags, links and bare addresses.
_LOOK_ALIKES = str.maketrans("<>@[]", "＜＞＠［］")
_DOT_OF_A_HOST = re.compile(r"(?<=\w)\.(?=[A-Za-z]{2}|\d+\.\d+\.\d)")
_INVISIBLE = re.compile("[\\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]+")


@dataclass(frozen=True)
class ChatMessage:
    """A notice in one channel's language."""

    id: str
    event: str
    workspace: str
    title: str
    lines: list[str]
    link: str | None
    facts: Json

    def lines_within(self, limit: int) -> list[str]:
        """Return the title and as many lines as fit in `limit` bytes, leaving room for the link."""
        remaining = limit - len(f"\n…\n{self.link or ''}".encode())
        lines: list[str] = []
        for line in map(_defuse, [f"Gaugeline · {self.title}", *self.lines]):
            remaining -= len(line.encode()) + 1
            if remaining < 0:
                return [*lines, "…"]
            lines.append(line)
        return lines

    def text(self, limit: int) -> str:
        return "\n".join(filter(None, [*self.lines_within(limit), self.link]))


@dataclass(frozen=True)
class Post:
    """The parts of a request that depend on the kind of channel."""

    body: Json
    query: str = ""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Format:
    """How to post to one kind of channel, and how to read its response."""

    post: Callable[[ChatMessage, str, int], Post]  # takes a message, the secret or "", and the Unix time
    signed: bool
    code: str | None = None  # the response field that is 0 on success, for services that fail with HTTP 200
    meanings: Mapping[int, str] = field(default_factory=dict)
    retryable: tuple[int, ...] = ()  # error codes that are worth a retry
    success_body: bytes | None = None  # the whole response on success, for services that send no code


def _defuse(text: str) -> str:
    """Return one line of limited length, in which a chat client finds no mention, tag or link."""
    line = _INVISIBLE.sub(" ", text[:LINE_BYTES]).strip().translate(_LOOK_ALIKES).replace("://", "：//")
    data = _DOT_OF_A_HOST.sub("\u2024", line).encode()
    cut = len(data) > LINE_BYTES or len(text) > LINE_BYTES
    return data[:LINE_BYTES].decode(errors="ignore") + "…" * cut


def _signature(key: bytes, text: str) -> str:
    return b64encode(hmac.digest(key, text.encode(), "sha256")).decode()


def webhook_signature(secret: str, message_id: str, now: int, body: str) -> str:
    """Sign a message as the Standard Webhooks specification says, so that its libraries can verify it."""
    key = b64decode(secret.removeprefix("whsec_") + "==") if secret.startswith("whsec_") else secret.encode()
    return "v1," + _signature(key, f"{message_id}.{now}.{body}")


def _webhook(message: ChatMessage, secret: str, now: int) -> Post:
    title, *lines = message.lines_within(16_000)
    facts = {name: fact for name, fact in message.facts.items() if len(dumps(fact).encode()) <= FACT_BYTES}
    body = vars(message) | {"title": title, "lines": lines, "facts": facts}
    headers = {"webhook-id": message.id, "webhook-timestamp": str(now)}
    if secret:
        headers["webhook-signature"] = webhook_signature(secret, message.id, now, dumps(body))
    return Post(body, headers=headers)


def _feishu(message: ChatMessage, secret: str, now: int) -> Post:
    signed = {"timestamp": str(now), "sign": _signature(f"{now}\n{secret}".encode(), "")} if secret else {}
    # Feishu's limit of 20 KB applies to the whole JSON body, in which a quotation mark takes two bytes.
    return Post(signed | {"msg_type": "text", "content": {"text": message.text(8_000)}})


def _dingtalk(message: ChatMessage, secret: str, now: int) -> Post:
    signed = {"timestamp": now * 1000, "sign": _signature(secret.encode(), f"{now * 1000}\n{secret}")}
    return Post({"msgtype": "text", "text": {"content": message.text(4_000)}}, urlencode(signed) if secret else "")


def _wecom(message: ChatMessage, secret: str, now: int) -> Post:
    return Post({"msgtype": "text", "text": {"content": message.text(2_048)}})


def _slack(message: ChatMessage, secret: str, now: int) -> Post:
    text = "\n".join([*message.lines_within(4_000), *([f"<{message.link}>"] if message.link else [])])
    return Post({"text": text.replace("&", "&amp;"), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False})


_TOO_MANY = "too many messages"
_KEYWORD = "the bot requires a keyword, which should be Gaugeline"

FORMATS: dict[ChannelKind, Format] = {
    "webhook": Format(_webhook, signed=True),
    "feishu": Format(
        _feishu,
        signed=True,
        code="code",
        meanings={
            19021: "the secret or this machine's clock is wrong",
            19022: "the bot does not allow this machine's address",
            19024: _KEYWORD,
            11232: _TOO_MANY,
        },
        retryable=(11232,),
    ),
    "dingtalk": Format(
        _dingtalk,
        signed=True,
        code="errcode",
        meanings={
            310000: f"the secret is wrong, this machine's address is not allowed, or {_KEYWORD}",
            **dict.fromkeys((130101, 410100), f"{_TOO_MANY}, so the bot is blocked for 10 minutes"),
            **dict.fromkeys((300005, 400101), "the access token in the address is wrong"),
            400013: "the group has been disbanded",
            400102: "the bot is disabled",
            400106: "the bot is not in the group",
            **dict.fromkeys(range(430101, 430105), "DingTalk does not allow a link or some words in the message"),
        },
        retryable=(-1,),
    ),
    "wecom": Format(
        _wecom,
        signed=False,
        code="errcode",
        meanings={93000: "the key in the address is wrong", 45009: _TOO_MANY},
        retryable=(-1, 45009),
    ),
    "slack": Format(_slack, signed=False, success_body=b"ok"),
}


SEND_TIMEOUT = 5  # seconds for all attempts together
RETRY_WAITS = (0.5, 1.5)
MAX_REPLY_BYTES = 10_000


class _Rejected(Exception):
    """The channel responded, but did not accept the message."""

    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait  # the minimum seconds before a retry, or None if a retry would not help


def send_all(messages: list[tuple[Channel, ChatMessage]]) -> list[str | None]:
    """Send each message to its channel, in parallel. Return the cause of each one's failure, or None."""
    executor, deadline = DaemonExecutor(), time.monotonic() + SEND_TIMEOUT
    sending = [executor.submit(_send, channel, message, deadline) for channel, message in messages]
    done, _ = wait(sending, timeout=SEND_TIMEOUT)
    executor.shutdown(wait=False)
    return [each.result() if each in done else _too_slow() for each in sending]


def _too_slow() -> str:
    return f"no reply came within {SEND_TIMEOUT} s"


def _send(channel: Channel, message: ChatMessage, deadline: float) -> str | None:
    """Post one message, retrying until the deadline. Return the cause of the failure, or None."""
    url, secret = (os.environ.get(name or "", "").strip() for name in (channel.url_env, channel.secret_env))
    if not url or (channel.secret_env and not secret):
        return f"the environment variable {channel.secret_env if url else channel.url_env} is not set"
    waits = iter(RETRY_WAITS)
    while (remaining := deadline - time.monotonic()) > 0:
        try:
            _post(FORMATS[channel.kind], url, secret, message, remaining)
            return None
        except _Rejected as rejected:
            pause = max(next(waits, SEND_TIMEOUT), SEND_TIMEOUT if rejected.wait is None else rejected.wait)
            if time.monotonic() + pause >= deadline:
                return str(rejected)
            time.sleep(pause)
        except http.InvalidUrl:
            return f"{channel.url_env} does not hold a web address"
        except (http.HttpError, ValueError) as error:
            if time.monotonic() < deadline:
                # The text of other errors may quote the host or the secret.
                cause = error.message if type(error) is http.HttpError else type(error).__name__
                return f"it could not be delivered ({cause})"
    return _too_slow()


def _post(channel_format: Format, url: str, secret: str, message: ChatMessage, timeout: float) -> None:
    post = channel_format.post(message, secret, int(time.time()))
    if post.query:
        url += ("&" if "?" in url else "?") + post.query
    headers = post.headers | {"Content-Type": "application/json; charset=utf-8"}
    with http.request("POST", url, timeout=timeout, headers=headers, body=dumps(post.body).encode()) as response:
        reply = response.read(MAX_REPLY_BYTES) if channel_format.code or channel_format.success_body else b""
    code = _error_code(channel_format, reply)
    if response.status in (429, 503):
        retry_after = response.headers.get("Retry-After", "")
        raise _Rejected(f"HTTP {response.status}", float(retry_after) if retry_after.isdecimal() else 0)
    if code:
        meaning = f": {channel_format.meanings[code]}" if code in channel_format.meanings else ""
        raise _Rejected(f"error {code}{meaning}", 0 if code in channel_format.retryable else None)
    if response.status >= 300:
        raise _Rejected(f"HTTP {response.status}" + ", a redirect, which is not followed" * (response.status < 400))
    if (channel_format.code and code is None) or (
        channel_format.success_body and reply.strip() != channel_format.success_body
    ):
        raise _Rejected("the response is not what this kind of channel sends; check the URL")


def _error_code(channel_format: Format, reply: bytes) -> int | None:
    with suppress(ValueError, TypeError, LookupError, OverflowError, RecursionError):
        return int(loads(reply.decode())[channel_format.code])
    return None
