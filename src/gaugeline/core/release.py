"""The record of what was decided about a candidate, and by whom."""

from pydantic import BaseModel

from gaugeline.core.rule import Verdict
from gaugeline.core.run import UtcTime


class Decision(BaseModel, defer_build=True):
    id: str
    base: str  # run ids
    candidate: str
    binding: str  # a digest of both runs, the answers that they held, and the rules
    verdict: Verdict  # as the rules gave it
    at: UtcTime


class Signoff(Decision):
    """A person's word that the candidate may ship, whatever the verdict."""

    by: str
    reason: str
    rollback: str
    actor: str  # the account that recorded it


class Finding(BaseModel, defer_build=True):
    rule: str
    verdict: Verdict
    why: str


class Release(Decision):
    """One verdict of the gate."""

    suite: str
    base_name: str | None
    candidate_name: str | None
    commit: str | None
    delta: float | None  # of `overall`, with its 95% interval
    low: float | None
    high: float | None
    rejudged: bool
    rules: list[Finding]
    signoff: Signoff | None = None  # filled in when it is read
