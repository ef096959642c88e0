"""Work for the queue: what was submitted, when it may run, and how far it is."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from gaugeline.core.jsonio import Json
from gaugeline.jobs.options import Order

State = Literal["queued", "running", "done", "failed", "cancelled"]


class StoredSuite(BaseModel, defer_build=True):
    """A suite that can be run again: its cases are stored datasets, and its other files are blobs."""

    suite: Json
    files: dict[str, str]  # the blob of each name


class Job(BaseModel, defer_build=True):
    id: str
    suite: str
    order: Order
    by: str
    created_at: datetime
    schedule: str | None = None
    state: State = "queued"
    attempt: int = 1
    run_ids: list[str] = Field(default_factory=list)  # one for each target
    bases: dict[str, str] = Field(default_factory=dict)  # by run id, the id of its baseline
    stops: dict[str, str] = Field(default_factory=dict)  # by run id, why it could not go on
    answers: int = 0  # that the runs need
    gaps: int = 0  # failed answers and missing scores, when it last finished
    spent: float = 0  # of `max_cost`, in this attempt
    held: float = 0  # for calls in flight
    error: str | None = None
    verdict: str | None = None  # the worst


class Schedule(BaseModel, defer_build=True):
    name: str
    suite: str
    cron: str
    order: Order
    by: str
    created_at: datetime
    by_account: bool = False  # else by the store's owner, who cannot lose the right
    stopped: bool = False  # since its author lost the right
