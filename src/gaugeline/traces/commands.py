"""The `gaugeline traces` commands."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gaugeline.core.errors import Stopped, counted
from gaugeline.core.parameters import command_options
from gaugeline.jobs.commands import DEFAULT, Destination, MaxCost
from gaugeline.jobs.options import Order
from gaugeline.jobs.terminal import follow_job
from gaugeline.traces.options import (
    DATASET_HELP,
    Backflow,
    CoverageOptions,
    FeedbackOptions,
    ImportOptions,
    Sampling,
    TraceFilter,
    TrendOptions,
)
from gaugeline.ui.commands import CommandGroup
from gaugeline.ui.output import AsJson, Map, echo, parse_map, show_json, warn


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


@command_options
def feedback(trace: str, /, *, options: FeedbackOptions, json: AsJson = False) -> None:
    """Rate a trace's answer.

    Args:
        trace: The trace's id.
    """
    from gaugeline.traces import service

    result = service.trace_feedback(trace, options=options)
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
    period = f"{counted(result.days, 'day')} after they arrive" if result.days else "ever"
    show_json(result) if json else echo(f"Traces are kept for {period}")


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


@command_options
def coverage(*, dataset: list[str], options: CoverageOptions, json: AsJson = False) -> None:
    """Show the kinds of real questions that a dataset does not cover.

    Args:
        dataset: A stored dataset, or a file of cases. Give several to look at them together.
    """
    from gaugeline.traces import service, terminal

    result = service.trace_coverage(dataset, options=options)
    show_json(result) if json else terminal.show_coverage(result)


def score(
    suite: Path,
    /,
    *,
    sampling: Sampling | None = None,
    max_cost: MaxCost = None,
    to: Destination = DEFAULT,
    json: AsJson = False,
) -> int:
    """Score a random sample of traces with the suite's metrics that need no reference.

    Args:
        suite: The suite's YAML file. Its judges are called, and none of its targets.
    """
    if remote := to.remote():
        job = remote.submit(suite, Order(score=sampling or Sampling(), max_cost=max_cost))
        return follow_job(remote, job, wait=True, as_json=json)
    from gaugeline.traces import service, terminal

    scored = service.score_traces(suite, sampling, max_cost=max_cost)
    show_json(scored) if json else terminal.show_scoring(scored)
    if scored.failure:
        hint = "The scores so far are stored, and are not paid for again."
        raise Stopped("{cause}", code="scoring_failed", cause=scored.failure, hint=hint)
    return 0


@command_options
def trend(series: str = "", /, *, options: TrendOptions, to: Destination = DEFAULT, json: AsJson = False) -> None:
    """Show production scores over time, and any alerts about drops.

    Args:
        series: The suite's name, as `traces score` prints it. By default the one that scored last.
    """
    from gaugeline.traces import service, terminal

    found = (to.remote() or service).trace_trend(series, options=options)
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
