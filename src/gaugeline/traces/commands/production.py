"""The commands that score production, and show its trend."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Parameter

from gaugeline.core.errors import Stopped
from gaugeline.jobs.commands.jobs import MaxCost, follow, on_server
from gaugeline.ui.output import AllowHttp, AsJson, ServerUrl, show_json, show_table

if TYPE_CHECKING:
    from gaugeline.traces.production_models import Sampling


@Parameter(name="*", group="Which traces")
@dataclass(frozen=True, kw_only=True)
class Draw:
    """Of the traces that the suite has not yet scored.

    Parameters
    ----------
    sample
        How many to score at most: 100 by default.
    since
        Such as 24h or 2027-01-02. By default 7 days; on a schedule, its last two periods.
    service
        Only this application's.
    trace_name
        Only those whose first span has this name.
    task
        The suite's task for traces that name none.
    no_mask
        Show judges personal data as it is.
    """

    sample: int = 100
    since: str | None = None
    service: str | None = None
    trace_name: str | None = None
    task: str | None = None
    no_mask: bool = False

    def parsed(self) -> "Sampling":
        from gaugeline.traces.production_models import Sampling

        given = asdict(self)
        return Sampling(mask=not given.pop("no_mask"), **given)


USUAL = Draw()


def score(
    suite: Path,
    /,
    *,
    draw: Draw = USUAL,
    max_cost: MaxCost = None,
    server: ServerUrl = None,
    allow_http: AllowHttp = False,
    json: AsJson = False,
) -> int:
    """Score a random sample of traces by the suite's metrics that need no reference.

    Parameters
    ----------
    suite
        The suite's YAML file. Its judges are called, and none of its targets.
    """
    if remote := on_server(server, allow_http):
        from gaugeline.jobs.models import Order

        return follow(remote, remote.submit(suite, Order(score=draw.parsed(), max_cost=max_cost)), True, json)
    from gaugeline.traces.service.production import score_traces
    from gaugeline.traces.terminal_production import show_scored

    scored = score_traces(suite, draw.parsed(), max_cost=max_cost)
    show_json(scored) if json else show_scored(scored)
    if scored.failure:
        raise Stopped(scored.failure, hint="What was scored is stored, and is not paid for again.")
    return 0


def trend(
    series: str = "",
    /,
    *,
    metric: str = "",
    by: Literal["hour", "day", "week"] = "day",
    last: int = 30,
    server: ServerUrl = None,
    allow_http: AllowHttp = False,
    json: AsJson = False,
) -> None:
    """Show production's scores over time, and the alerts.

    Parameters
    ----------
    series
        The suite's name, as `traces score` prints it. By default the one that scored last.
    metric
        Only this one.
    by
        The length of a period: a day by default.
    last
        How many periods: 30 by default.
    """
    from gaugeline.traces.service import production
    from gaugeline.traces.terminal_production import HEADERS, cells, show_alerts

    found = (on_server(server, allow_http) or production).trace_trend(series, metric=metric, by=by, last=last)
    if json:
        show_json(found)
        return
    rows = (
        (name, f"{each.since.astimezone():%Y-%m-%d %H:%M}", *cells(each), each.signature[:8])
        for name, periods in found.metrics.items()
        for each in periods
    )
    empty = "No scores in that time. `gaugeline traces score SUITE` gives some."
    show_table(("metric", "from", *HEADERS, "signature"), rows, empty=empty)
    show_alerts(found.alerts)
