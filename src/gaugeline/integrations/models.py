"""Something that a team wants to hear of at once, and where they want to hear it."""

from typing import Literal, get_args

from pydantic import BaseModel, Field

from gaugeline.core.errors import InputError, suggest
from gaugeline.core.jsonio import Json
from gaugeline.core.suite import VERDICTS

NoticeEvent = Literal["verdict", "job_failed", "alert", "test"]
ChannelKind = Literal["webhook", "feishu", "dingtalk", "wecom", "slack"]

CHANNEL_KINDS: tuple[ChannelKind, ...] = get_args(ChannelKind)
TOPICS = (*VERDICTS, "job_failed", "alert")


class Notice(BaseModel, defer_build=True):
    """All of it is plain text, and none of it comes from a case or an answer."""

    event: NoticeEvent
    title: str
    lines: list[str] = Field(default_factory=list)
    zh_title: str | None = None
    zh_lines: list[str] | None = None
    page: str | None = None  # the path of the dashboard's page about it
    facts: Json = Field(default_factory=dict)  # for a program behind a plain webhook

    @property
    def topic(self) -> str:
        return str(self.facts["verdict"]) if self.event == "verdict" else self.event


class Channel(BaseModel, defer_build=True):
    """Its address and its secret are named by variable: either lets anyone post."""

    name: str
    kind: ChannelKind
    url_env: str
    secret_env: str | None = None
    on: list[str] = Field(default_factory=lambda: list(TOPICS))
    language: Literal["en", "zh"] = "en"


def topics(wanted: str) -> list[str]:
    """From words such as `review, block`. `verdict` stands for all three, and no word for everything."""
    words = wanted.lower().replace(",", " ").replace("，", " ").split()
    for word in words:
        if word not in (known := (*TOPICS, "verdict")):
            hint = suggest(word, known) or f"There are: {', '.join(known)}."
            raise InputError(f"there is no notice of {word[:40]!r}", hint=hint)
    return [each for each in TOPICS if not words or each in words or (each in VERDICTS and "verdict" in words)]
