"""Something that a team wants to hear of at once."""

from typing import Literal

from pydantic import BaseModel, Field

from gaugeline.core.jsonio import Json

NoticeEvent = Literal["verdict", "job_failed", "alert"]


class Notice(BaseModel, defer_build=True):
    event: NoticeEvent
    title: str
    lines: list[str] = Field(default_factory=list)
    page: str | None = None  # the path of the dashboard's page about it
    facts: Json = Field(default_factory=dict)  # for a program behind a plain webhook
