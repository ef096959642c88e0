"""A saved prompt: two templates under a name and a number, which never change."""

import re
from datetime import datetime

from pydantic import BaseModel

PROMPT_ROLES = ("system", "user")
PROMPT_NAME = re.compile(r"\w[\w.-]{0,99}")
PROMPT_REFERENCE = re.compile(rf"{PROMPT_NAME.pattern}(@\w+)?")


class PromptVersion(BaseModel, frozen=True, defer_build=True):
    name: str
    number: int  # counted from 1 within the name
    digest: str  # of the two templates
    system: str | None
    user: str | None
    created_at: datetime
    author: str = ""
    note: str = ""

    def __str__(self) -> str:
        return f"{self.name}@{self.number}"
