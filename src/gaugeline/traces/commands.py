"""The `gaugeline traces` commands."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from gaugeline.core.errors import Stopped, counted
from gaugeline.core.parameters import command_options
from gaugeline.jobs.commands import MaxCost, remote_service
from gaugeline.traces.options import DATASET_HELP, Backflow, ImportOptions, PeriodLength, Sampling, TraceFilter
from gaugeline.ui.commands import CommandGroup
from gaugeline.ui.output import AllowHttp, AsJson, Map, ServerUrl, echo, parse_map, show_json, warn


def list_(
    *,
    filters: TraceFilter | None = None,
    limit: int = 20,
    before: str | None = None,
    search_masked: bool = False,
    json: AsJson = False,
) -> None:
    """List the newest traces, with personal data masked.

    Args:
        limit: Show at most this many. By default 20.
        before: Continue after an earlier list, which prints the value to give.
        search_masked: Let --text and --session match masked values too, such as a phone number. The audit log records
            this.
    """
    from gaugeline.traces import service, terminal

    result = service.list_traces(filters and filters.checked(), before=before, limit=limit, search_masked=search_masked)
    show_json(result) if json else terminal.show_list(result, filtered=filters is not None)


def show(trace: str, /, *, reveal: bool = False, json: AsJson = False) -> None:
    """Show a trace's question, answer, spans, feedback and scores, with personal data masked.

    Args:
        trace: The trace's id.
        reveal: Show the personal data too. The audit log records this.
    """
    from gaugeline.traces import service, terminal

    (show_json if json else terminal.show_trace)(service.show_trace(trace, reveal=reveal))


@command_options
def import_(file: Path, /, *, options: ImportOptions, map: Map = None, json: AsJson = False) -> None:
    """Import a log, a Langfuse export or a file of OTLP JSON as traces. Importing it again adds nothing.

    Args:
        file: A JSONL, JSON, CSV or Excel file. A text file may be compressed as .gz.
    """
    from gaugeline.traces import service, terminal

    result = service.import_traces(file, options=options, map=parse_map(map))
    warn(result.warnings)
    show_json(result) if json else terminal.show_import(result)


def feedback(
    trace: str,
    /,
    *,
    thumb: Literal["up", "down"] | None = None,
    score: float | None = None,
    comment: str = "",
    reference: str | None = None,
    by: str | None = None,
    json: AsJson = False,
) -> None:
    """Rate a trace's answer.

    Args:
        trace: The trace's id.
        score: A score from 0 to 1.
        comment: Without a thumb or a score, it counts as a complaint.
        reference: The right answer.
        by: Who gives the feedback. By default, you.
    """
    from gaugeline.traces import service

    result = service.trace_feedback(trace, thumb=thumb, score=score, comment=comment, reference=reference, by=by)
    show_json(result) if json else echo(f"Trace {result.id} is rated {result.rating}")


def delete(trace: str, /, *, json: AsJson = False) -> None:
    """Delete a trace, with its feedback and scores. Cases made from it stay.

    Args:
        trace: The trace's id.
    """
    from gaugeline.traces import service

    result = service.delete_trace(trace)
    show_json(result) if json else echo(f"Deleted trace {result.id}")


def expiry(days: int | None = None, /, *, json: AsJson = False) -> None:
    """Show or set how long traces are kept after they arrive. Cases made from them never expire.

    Args:
        days: The number of days. 0 keeps them for ever.
    """
    from gaugeline.traces import service

    result = service.trace_expiry(days)
    if json:
        show_json(result)
    else:
        echo(f"Traces are kept for {counted(result.days, 'day') + ' after they arrive' if result.days else 'ever'}")


def to_cases(
    *traces: str,
    dataset: Annotated[str, Parameter(help=DATASET_HELP)],
    options: Backflow | None = None,
    reference: str | None = None,
    json: AsJson = False,
) -> None:
    """Add traces to a dataset as masked cases: by default those rated bad, failed by a metric, or with an error.

    Args:
        traces: Take only the traces with these ids.
        reference: The right answer, for a single trace.
    """
    from gaugeline.traces import service, terminal

    result = service.traces_to_cases(options=options, dataset=dataset, traces=traces, reference=reference)
    warn(result.warnings)
    show_json(result) if json else terminal.show_backflow(result)


def coverage(
    *,
    dataset: list[str],
    since: str | None = None,
    until: str | None = None,
    service: str | None = None,
    json: AsJson = False,
) -> None:
    """Show the kinds of real questions that a dataset does not cover.

    Args:
        dataset: A stored dataset, or a file of cases. Give several to look at them together.
        since: Only traces from this time on, such as 24h, 7d or 2027-01-02. At most the newest 5,000 are read.
        until: Only traces before this time.
        service: Only traces of this application.
    """
    from gaugeline.traces.service import trace_coverage
    from gaugeline.traces.terminal import show_coverage

    result = trace_coverage(dataset, since=since, until=until, service=service)
    show_json(result) if json else show_coverage(result)


def score(
    suite: Path,
    /,
    *,
    sampling: Sampling | None = None,
    max_cost: MaxCost = None,
    server: ServerUrl = None,
    allow_http: AllowHttp = False,
    json: AsJson = False,
) -> int:
    """Score a random sample of traces with the suite's metrics that need no reference.

    Args:
        suite: The suite's YAML file. Its judges are called, and none of its targets.
    """
    if remote := remote_service(server, allow_http):
        from gaugeline.jobs.options import Order
        from gaugeline.jobs.terminal import follow_job

        job = remote.submit(suite, Order(score=sampling or Sampling(), max_cost=max_cost))
        return follow_job(remote, job, wait=True, as_json=json)
    from gaugeline.traces import service, terminal

    scored = service.score_traces(suite, sampling, max_cost=max_cost)
    show_json(scored) if json else terminal.show_scoring(scored)
    if scored.failure:
        hint = "The scores so far are stored, and are not paid for again."
        raise Stopped("{cause}", code="scoring_failed", cause=scored.failure, hint=hint)
    return 0


def trend(
    series: str = "",
    /,
    *,
    metric: str = "",
    by: PeriodLength = "day",
    last: int = 30,
    server: ServerUrl = None,
    allow_http: AllowHttp = False,
    json: AsJson = False,
) -> None:
    """Show production scores over time, and any alerts about drops.

    Args:
        series: The suite's name, as `traces score` prints it. By default the one that scored last.
        metric: Show only this metric.
        by: The length of a period: a day by default.
        last: How many periods to show: 30 by default.
    """
    from gaugeline.traces import service, terminal

    found = (remote_service(server, allow_http) or service).trace_trend(series, metric=metric, by=by, last=last)
    show_json(found) if json else terminal.show_trend(found)


TRACES = CommandGroup(
    "Search and score production, and make cases of it.",
    list=list_,
    show=show,
    import_=import_,
    feedback=feedback,
    delete=delete,
    expiry=expiry,
    to_cases=to_cases,
    coverage=coverage,
    score=score,
    trend=trend,
)
