"""What each service is sent, how that is signed, and what its reply means."""

import hmac
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlencode

from gaugeline.core.jsonio import Json, dumps
from gaugeline.integrations.models import ChannelKind

LINE_BYTES = 900
FACT_BYTES = 16_000

# Even in a plain text message, chat clients read mentions, tags, links and bare addresses.
_LOOK_ALIKES = str.maketrans("<>@[]", "＜＞＠［］")
_DOT_OF_A_HOST = re.compile(r"(?<=\w)\.(?=[A-Za-z]{2}|\d+\.\d+\.\d)")
_UNSEEN = re.compile("[\\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]+")


@dataclass(frozen=True)
class Message:
    id: str
    event: str
    workspace: str
    title: str
    lines: list[str]
    link: str | None
    facts: Json

    def fitted(self, limit: int) -> list[str]:
        """The title and as many lines as fit in `limit` bytes with the link."""
        room = limit - len(f"\n…\n{self.link or ''}".encode())
        kept: list[str] = []
        for line in map(_inert, [f"Gaugeline · {self.title}", *self.lines]):
            room -= len(line.encode()) + 1
            if room < 0:
                return [*kept, "…"]
            kept.append(line)
        return kept

    def text(self, limit: int) -> str:
        return "\n".join(filter(None, [*self.fitted(limit), self.link]))


@dataclass(frozen=True)
class Post:
    body: Json
    query: str = ""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Format:
    post: Callable[[Message, str, int], Post]  # from a message, the secret or "", and the Unix time
    signed: bool
    code: str | None = None  # the key of the reply that is 0 on success; such a service fails with HTTP 200
    meanings: Mapping[int, str] = field(default_factory=dict)
    passing: tuple[int, ...] = ()  # codes after which it is worth trying again
    accepted: bytes | None = None  # or else the whole reply on success


def _inert(text: str) -> str:
    line = _UNSEEN.sub(" ", text[:LINE_BYTES]).strip().translate(_LOOK_ALIKES).replace("://", "：//")
    data = _DOT_OF_A_HOST.sub("\u2024", line).encode()
    cut = len(data) > LINE_BYTES or len(text) > LINE_BYTES
    return data[:LINE_BYTES].decode(errors="ignore") + "…" * cut


def _signature(key: bytes, text: str) -> str:
    return b64encode(hmac.digest(key, text.encode(), "sha256")).decode()


def webhook_signature(secret: str, message_id: str, now: int, body: str) -> str:
    """As Standard Webhooks has it, so that its libraries can check it."""
    key = b64decode(secret.removeprefix("whsec_") + "==") if secret.startswith("whsec_") else secret.encode()
    return "v1," + _signature(key, f"{message_id}.{now}.{body}")


def _webhook(message: Message, secret: str, now: int) -> Post:
    title, *lines = message.fitted(16_000)
    facts = {name: fact for name, fact in message.facts.items() if len(dumps(fact).encode()) <= FACT_BYTES}
    body = vars(message) | {"title": title, "lines": lines, "facts": facts}
    headers = {"webhook-id": message.id, "webhook-timestamp": str(now)}
    if secret:
        headers["webhook-signature"] = webhook_signature(secret, message.id, now, dumps(body))
    return Post(body, headers=headers)


def _feishu(message: Message, secret: str, now: int) -> Post:
    signed = {"timestamp": str(now), "sign": _signature(f"{now}\n{secret}".encode(), "")} if secret else {}
    # Its 20 KB are of the whole body, in which a quotation mark takes two bytes.
    return Post(signed | {"msg_type": "text", "content": {"text": message.text(8_000)}})


def _dingtalk(message: Message, secret: str, now: int) -> Post:
    signed = {"timestamp": now * 1000, "sign": _signature(secret.encode(), f"{now * 1000}\n{secret}")}
    return Post({"msgtype": "text", "text": {"content": message.text(4_000)}}, urlencode(signed) if secret else "")


def _wecom(message: Message, secret: str, now: int) -> Post:
    return Post({"msgtype": "text", "text": {"content": message.text(2_048)}})


def _slack(message: Message, secret: str, now: int) -> Post:
    text = "\n".join([*message.fitted(4_000), *([f"<{message.link}>"] if message.link else [])])
    return Post({"text": text.replace("&", "&amp;"), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False})


_TOO_MANY = "too many messages"
_KEYWORD = "the bot wants a keyword; let it be Gaugeline"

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
        passing=(11232,),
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
        passing=(-1,),
    ),
    "wecom": Format(
        _wecom,
        signed=False,
        code="errcode",
        meanings={93000: "the key in the address is wrong", 45009: _TOO_MANY},
        passing=(-1, 45009),
    ),
    "slack": Format(_slack, signed=False, accepted=b"ok"),
}
