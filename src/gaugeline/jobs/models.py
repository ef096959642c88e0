"""Work for the queue: what was submitted, when it may run, and how far it is."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from math import inf
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from gaugeline.core.errors import InputError, nearest
from gaugeline.core.jsonio import Json
from gaugeline.core.options import explain
from gaugeline.traces.models import Backflow, Sampling

State = Literal["queued", "running", "done", "failed", "cancelled"]
Priority = Literal["high", "normal", "low"]


_WINDOW = re.compile(r"\s*(\d{1,2})(?:[:：](\d\d))?\s*[-–—~～至到]\s*(\d{1,2})(?:[:：](\d\d))?\s*")


class StoredSuite(BaseModel, defer_build=True):
    """A suite that can be run again: its cases are stored datasets, and its other files are blobs."""

    suite: Json
    files: dict[str, str]  # the blob of each name


def _local_timezone() -> str:
    """Whoever types 22:00 means their own clock."""
    from tzlocal import get_localzone_name

    with suppress(LookupError):  # the system's settings contradict each other
        return get_localzone_name() or "UTC"
    return "UTC"


class Order(BaseModel, defer_build=True, extra="forbid"):
    """How to run a suite. With `score` or `to_cases`, the job works on traces instead and makes no run."""

    target: list[str] = Field(default_factory=list)
    tier: str | None = None
    name: str | None = None
    against: str | None = None
    stop_early: bool = False
    max_cost: float | None = None
    score: Sampling | None = None
    to_cases: Backflow | None = None
    priority: Priority = "normal"
    window: str | None = None  # such as 22:00-06:00
    timezone: str = Field(default_factory=_local_timezone)

    @property
    def on_traces(self) -> bool:
        return bool(self.score or self.to_cases)

    def check(self) -> None:
        from zoneinfo import available_timezones

        if self.max_cost is not None and not 0 < self.max_cost < inf:
            raise InputError(f"--max-cost should be a number above 0, not {self.max_cost:g}")
        if self.on_traces and (self.target or self.tier or self.against or (self.score and self.to_cases)):
            raise InputError("a job on traces either scores them or makes cases, and takes no target, tier or baseline")
        if self.stop_early and self.against is None:
            raise InputError("--stop-early needs --against: it stops once the verdict is settled")
        if self.timezone != "UTC" and self.timezone not in (zones := available_timezones()):
            cities = {zone.rpartition("/")[2]: zone for zone in sorted(zones)} | {"Beijing": "Asia/Shanghai"}
            city = nearest(self.timezone.rpartition("/")[2], cities)
            hint = f"Did you mean {cities[city]!r}?" if city else "Name it as in Asia/Shanghai."
            raise InputError(f"{self.timezone[:80]!r} is no time zone", hint=hint)
        self.closed_until(datetime.now(UTC))

    def closed_until(self, now: datetime) -> datetime | None:
        """When the window next opens. None while it is open."""
        if not self.window:
            return None
        from zoneinfo import ZoneInfo

        opens, closes = _parse_window(self.window)
        local = now.astimezone(ZoneInfo(self.timezone))
        if opens <= local.time() < closes if opens < closes else not closes <= local.time() < opens:
            return None
        day = local.date() + timedelta(days=local.time() >= opens)
        return datetime.combine(day, opens, local.tzinfo)


def _parse_window(window: str) -> tuple[time, time]:
    match = _WINDOW.fullmatch(window)
    ends = [(int(match[group]), int(match[group + 1] or 0)) for group in (1, 3)] if match else []
    times = [time(hour % 24, minute) for hour, minute in ends if (hour, minute) <= (24, 0) and minute < 60]
    if len(set(times)) != 2:
        raise InputError(f"the window {window[:80]!r} is not two different times", hint="Write it as in 22:00-06:00.")
    return times[0], times[1]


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


def parse_order(given: str | Json) -> Order:
    try:
        return Order.model_validate_json(given) if isinstance(given, str) else Order.model_validate(given)
    except ValidationError as error:
        raise explain(error.errors()[0], Order, "the order") from None
