"""TODO: say what this module is for."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel

from gaugeline.core.jsonio import Json
from gaugeline.core.run import CaseRecord, Run
from gaugeline.core.suite import Prompt, PromptVersion


class Offered(BaseModel, defer_build=True):
    target: str
    run: str  # the id of the run whose settings it has
    provider: str
    model: str | None
    ignores: list[str]  # the templates that never reach it


class Outcome(BaseModel, defer_build=True):
    """Of one case on one target."""

    case: str
    target: str
    answer: Json
    scores: dict[str, Json]
    request: Json


class Spent(BaseModel, defer_build=True):
    by: str | None  # a target, or None for the judges
    calls: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None  # None if any part of it is unknown
    currency: str | None


class Try(BaseModel, defer_build=True):
    id: str
    run: str  # whose cases and scorers it used
    suite: str
    system: str | None
    user: str | None
    cases: list[str]
    targets: list[Offered]
    outcomes: list[Outcome]
    spent: list[Spent]
    changed_metrics: list[str]  # whose rubric, code or files differ from the run's, so their scores do not compare
    author: str
    at: datetime


class TryList(BaseModel, defer_build=True):
    total: int
    tries: list[Try]  # newest first


@dataclass(frozen=True)
class Playground:
    run: Run
    prompt: Prompt  # what the run sent for the first chosen case
    chosen: list[CaseRecord]
    others: list[CaseRecord]  # worth adding
    targets: list[Offered]


class PromptInfo(PromptVersion, frozen=True):
    prompt: str  # NAME@NUMBER


class SavedPrompt(PromptInfo, frozen=True):
    new: bool  # false if the name had these templates already
    newest: str  # what the bare name means now


class PromptList(BaseModel, defer_build=True):
    prompts: list[PromptInfo]  # by name, oldest first


class PromptDiff(BaseModel, defer_build=True):
    before: PromptInfo
    after: PromptInfo
    changed: dict[str, str]  # a unified diff of each template that differs
