"""Scoring what the application said in production: which traces, and what it tells of a fall."""

from pydantic import BaseModel

from gaugeline.core.errors import InputError
from gaugeline.core.run import UtcTime

MAX_SAMPLE = 100_000
SINCE = "7d"


class Sampling(BaseModel, defer_build=True, extra="forbid"):
    """No condition is about quality, such as a rating: that would bend the trend."""

    sample: int = 100
    since: str | None = None  # such as 24h, counted back from each scoring
    service: str | None = None
    trace_name: str | None = None
    task: str | None = None  # of traces that name none
    mask: bool = True

    def check(self) -> None:
        from gaugeline.lib.times import typed_time

        if not 1 <= self.sample <= MAX_SAMPLE:
            raise InputError(f"--sample must be from 1 to {MAX_SAMPLE:,}")
        typed_time(self.since or SINCE)

    def series(self, suite: str) -> str:
        """Scores of different parts of the traffic make different trends."""
        return "/".join(filter(None, (suite, self.service, self.trace_name, self.task)))


class Alert(BaseModel, defer_build=True):
    """A metric was lower on the traces from `since` to `until` than on earlier ones. Scores are from 0 to 100."""

    id: str
    series: str
    metric: str
    signature: str
    at: UtcTime
    since: UtcTime
    until: UtcTime
    before: float
    score: float
    earlier: int  # traces
    traces: int
    p: float  # one-sided, before any correction
    settled_ms: int  # the next fall is looked for only among traces after this Unix time
