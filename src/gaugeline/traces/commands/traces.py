"""The commands that look at, import and rate traces."""

from pathlib import Path
from typing import Literal

from gaugeline.core.errors import counted
from gaugeline.traces.commands.filters import EVERY_TRACE, Filters
from gaugeline.ui.output import AsJson, Map, Sheet, parse_map, say, show_json, warn


def list_(
    *,
    filters: Filters = EVERY_TRACE,
    limit: int = 20,
    before: str | None = None,
    search_masked: bool = False,
    json: AsJson = False,
) -> None:
    """List the newest traces, with personal data masked.

    Parameters
    ----------
    limit
        How many. By default 20.
    before
        Go on where an earlier list ended.
    search_masked
        Let --text and --session match masked values too, such as a phone number. This is on the audit log.
    """
    from gaugeline.traces.service import traces
    from gaugeline.traces.terminal import show_list

    result = traces.list_traces(filters.parsed(), before=before, limit=limit, search_masked=search_masked)
    if json:
        show_json(result)
    else:
        show_list(result, filtered=filters != EVERY_TRACE)


def show(trace: str, /, *, reveal: bool = False, json: AsJson = False) -> None:
    """Show a trace's question, answer, spans, feedback and scores, with personal data masked.

    Parameters
    ----------
    trace
        Its id.
    reveal
        Show the personal data too. This is on the audit log.
    """
    from gaugeline.traces.service import traces
    from gaugeline.traces.terminal import show_trace

    (show_json if json else show_trace)(traces.show_trace(trace, reveal=reveal))


def import_(
    file: Path,
    /,
    *,
    map: Map = None,
    sheet: Sheet = None,
    service: str = "",
    timezone: str | None = None,
    dates: Literal["dmy", "mdy", "ymd"] | None = None,
    scale: str | None = None,
    json: AsJson = False,
) -> None:
    """Store a log, a Langfuse export or a file of OTLP JSON as traces. The same file again adds nothing.

    Parameters
    ----------
    file
        JSONL, JSON, CSV or Excel. Text may be zipped as .gz.
    service
        The application's name, to filter by.
    timezone
        Of times that name none, such as Asia/Shanghai or +08:00. By default this computer's.
    dates
        The order in a date such as 01/02/2027.
    scale
        Of scores, from worst to best, such as 1-5. By default 0-1.
    """
    from gaugeline.traces.service.importing import import_traces

    result = import_traces(
        file, map=parse_map(map), sheet=sheet, service=service, timezone=timezone, dates=dates, scale=scale
    )
    warn(result.warnings)
    if json:
        show_json(result)
        return
    say(f"Read {counted(result.rows, 'row')}, {result.rated:,} with feedback: {counted(result.added, 'new trace')}")
    if result.columns:
        say("Columns: " + ", ".join(f"{field}={column}" for field, column in result.columns.items()))
    if result.days_kept:
        say(f"They stay for {counted(result.days_kept, 'day')} from now; `gaugeline traces expiry DAYS` changes that.")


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
    """Say how good a trace's answer was.

    Parameters
    ----------
    trace
        Its id.
    score
        From 0 to 1.
    comment
        Without a thumb or a score, it counts as a complaint.
    reference
        The right answer.
    by
        By default, you.
    """
    from gaugeline.traces.service.importing import trace_feedback

    result = trace_feedback(trace, thumb=thumb, score=score, comment=comment, reference=reference, by=by)
    if json:
        show_json(result)
    else:
        say(f"Trace {result.id} is rated {result.rating}")


def delete(trace: str, /, *, json: AsJson = False) -> None:
    """Delete a trace, with its feedback and scores. Cases made from it stay.

    Parameters
    ----------
    trace
        Its id.
    """
    from gaugeline.traces.service import traces

    result = traces.delete_trace(trace)
    if json:
        show_json(result)
    else:
        say(f"Deleted trace {result.id}")


def expiry(days: int | None = None, /, *, json: AsJson = False) -> None:
    """Show or set how long traces stay after they arrive. Cases made from them stay for good.

    Parameters
    ----------
    days
        0 keeps them for ever.
    """
    from gaugeline.traces.service import traces

    result = traces.trace_expiry(days)
    if json:
        show_json(result)
    else:
        say(f"Traces stay for {counted(result.days, 'day') + ' after they arrive' if result.days else 'ever'}")
