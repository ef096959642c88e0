"""TODO: say what this module is for."""

from typing import Annotated, Literal

from fastapi import Depends, Query

from gaugeline.core.run import Status
from gaugeline.core.suite import Verdict
from gaugeline.runs.queries.listing import RunFilter


async def _run_filter(
    q: Annotated[str, Query(description="Words that are all in the id, name, suite or target")] = "",
    suite: str = "",
    target: str = "",
    status: Literal[Status, ""] = "",
    verdict: Literal[Verdict, ""] = "",
) -> RunFilter:
    return RunFilter(q, suite, target, status or None, verdict or None)


Filtered = Annotated[RunFilter, Depends(_run_filter)]
