"""Jobs and schedules as they are stored. Their JSON must stay readable by later releases."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from gaugeline.core.jsonio import Json
from gaugeline.jobs.options import Order

State = Literal["queued", "running", "done", "failed", "cancelled"]


class StoredSuite(BaseModel, defer_build=True):
    """A submitted suite that can be run again. Its cases are stored datasets, and its other files are blobs."""

    suite: Json
    files: dict[str, str]  # the digest of each file's blob, by file name


class Job(BaseModel, defer_build=True):
    """One submission to the queue, and its progress."""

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
    answers: int = 0  # how many answers the runs need in all
    gaps: int = 0  # failed answers and missing scores, when it last finished
    spent: float = 0  # towards `max_cost`, in this attempt
    held: float = 0  # the cost that is reserved for calls in flight
    error: str | None = None
    verdict: str | None = None  # the worst verdict among its runs


class Schedule(BaseModel, defer_build=True):
    """A job that is submitted whenever a cron expression is due."""

    name: str
    suite: str
    cron: str
    order: Order
    by: str
    created_at: datetime
    by_account: bool = False  # False if the store's owner added it, who cannot lose the permission
    stopped: bool = False  # its author lost the permission to submit
