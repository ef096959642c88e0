"""The commands that look at, import and rate traces."""

from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

from gaugeline.core.errors import InputError, Stopped, counted
from gaugeline.jobs.commands import MaxCost, follow_job, remote_service
from gaugeline.ui.options import AllowHttp, Map, ServerUrl, Sheet, parse_map
from gaugeline.ui.output import AsJson, say, show_json, show_table, warn

if TYPE_CHECKING:
    from gaugeline.traces.models import Sampling, TraceFilter


@Parameter(name="*", group="Which traces")
@dataclass(frozen=True, kw_only=True)
class Filters:
    """A trace must meet every condition that is given.

    Parameters
    ----------
    since
        Such as 2h, 7d, yesterday, 2027-01-02 or '2027/1/2 09:00', in this computer's zone.
    until
        Before this time.
    service
        The application's name.
    trace_name
        The name of the trace's first span.
    model
        The model that answered.
    session
        A conversation's id.
    failed
        Only those with an error.
    rating
        What their feedback comes to.
    failed_metric
        Only those that failed this metric, or `any`.
    text
        Words in the question or answer.
    """

    since: str | None = None
    until: str | None = None
    service: str | None = None
    trace_name: str | None = None
    model: str | None = None
    session: str | None = None
    failed: bool | None = None
    rating: Literal["good", "bad"] | None = None
    failed_metric: str | None = None
    text: str | None = None

    def parsed(self) -> "TraceFilter":
        from gaugeline.core.times import typed_time
        from gaugeline.traces.models import TraceFilter

        given = asdict(self)
        given["name"] = given.pop("trace_name")
        since, until = (None if text is None else typed_time(text) for text in (self.since, self.until))
        if since and until and since >= until:
            raise InputError(f"--since {self.since} is not before --until {self.until}")
        return TraceFilter(**given | {"since": since, "until": until})


EVERY_TRACE = Filters()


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
    from gaugeline.traces import service as traces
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
    from gaugeline.traces import service as traces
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
    from gaugeline.traces.service import import_traces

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
    from gaugeline.traces.service import trace_feedback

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
    from gaugeline.traces import service as traces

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
    from gaugeline.traces import service as traces

    result = traces.trace_expiry(days)
    if json:
        show_json(result)
    else:
        say(f"Traces stay for {counted(result.days, 'day') + ' after they arrive' if result.days else 'ever'}")


_GUARDS = {
    "reference": "with a reference, for the suite's metrics that read one",
    "checks": "must meet your checks",
    "refusal": "must not be declined again (remove any that were rightly declined)",
    "answer": "must not get the same answer again (a reference or a judge catches more)",
    "empty": "must not get an empty answer again",
    "error": "must not end in an error again",
}
_SHOWN = 10


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Taking:
    """Which traces become cases, and how.

    Parameters
    ----------
    dataset
        The dataset to append to. It is made if there is none.
    rating
        Take the traces with this rating.
    failed_metric
        Take those that failed this metric, or `any`.
    failed
        Take those with an error.
    novel
        Take examples of each kind of question that the dataset does not cover.
    known
        With --novel: another stored dataset whose cases count as covered.
    since
        Such as 24h, 7d or 2027-01-02.
    until
        Before this time.
    service
        Only this application's traces.
    limit
        The most cases to add. By default 200.
    task
        The task of new cases whose traces name none.
    check
        A check for each new case, such as 'must contain "refund"'.
    keep
        A value not to mask, such as your own address.
    no_mask
        Keep personal data and keys in the cases.
    """

    dataset: str
    rating: Literal["bad", "good"] | None = None
    failed_metric: str | None = None
    failed: bool = False
    novel: bool = False
    known: list[str] | None = None
    since: str | None = None
    until: str | None = None
    service: str | None = None
    limit: int = 200
    task: str | None = None
    check: list[str] | None = None
    keep: list[str] | None = None
    no_mask: bool = False

    def options(self) -> dict[str, Any]:
        given = asdict(self)
        given |= {"checks": given.pop("check"), "mask": not given.pop("no_mask")}
        return {name: value for name, value in given.items() if value is not None}


def to_cases(*traces: str, taking: Taking, reference: str | None = None, json: AsJson = False) -> None:
    """Append traces to a dataset as masked cases: by default those rated bad, failed by a metric, or with an error.

    Parameters
    ----------
    traces
        Take just these traces.
    reference
        The right answer, for one trace.
    """
    from gaugeline.traces.service import traces_to_cases

    result = traces_to_cases(traces=traces, reference=reference, **taking.options())
    warn(result.warnings)
    if json:
        show_json(result)
        return
    if result.added:
        say(f"Added {counted(len(result.added), 'case')} to {result.dataset}")
    else:
        say("No new cases." if result.duplicates or result.unusable else "No trace is selected.")
    for guard, count in Counter(guard for case in result.added for guard in case.guards).most_common():
        say(f"  {count:,} {_GUARDS[guard]}")
    if result.unchecked:
        ids = ", ".join(result.unchecked[:_SHOWN]) + (", …" if len(result.unchecked) > _SHOWN else "")
        say(f"  {len(result.unchecked):,} unchecked, with nothing to fail an answer by; add a reference to {ids}")
    if result.duplicates:
        say(f"Skipped {counted(result.duplicates, 'duplicate')}.")
    if result.unusable:
        say(f"Skipped {counted(result.unusable, 'trace')} with no question: does the application record content?")
    if result.left:
        say("More are waiting. Run it again, or raise --limit.")


def coverage(
    *,
    dataset: list[str],
    since: str | None = None,
    until: str | None = None,
    service: str | None = None,
    json: AsJson = False,
) -> None:
    """Show the kinds of real questions that a dataset does not cover.

    Parameters
    ----------
    dataset
        A stored dataset, or a file of cases. Give several to look at them together.
    since
        Such as 24h, 7d or 2027-01-02. At most the newest 5,000 traces are looked at.
    until
        Before this time.
    service
        Only this application's traces.
    """
    from gaugeline.traces.service import trace_coverage

    result = trace_coverage(dataset, since=since, until=until, service=service)
    if json:
        show_json(result)
        return
    if not result.traces:
        say("There is no trace with a question.")
        return
    say(f"{result.uncovered:.1f}% of {counted(result.traces, 'trace')} are not covered by {', '.join(dataset)}.")
    for gap in result.gaps[:_SHOWN]:
        rated = f", {gap.bad:,} rated bad" if gap.bad else ""
        say(f"\n{gap.share:.1f}%  {', '.join(gap.words) or 'others'}  ({counted(gap.traces, 'trace')}{rated})")
        for example in gap.examples:
            say(f"  {' '.join(example.question.split())}")
    if len(result.gaps) > _SHOWN:
        say(f"\n--json has {counted(len(result.gaps) - _SHOWN, 'more group')}.")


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
        from gaugeline.traces.models import Sampling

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
    if remote := remote_service(server, allow_http):
        from gaugeline.jobs.models import Order

        return follow_job(remote, remote.submit(suite, Order(score=draw.parsed(), max_cost=max_cost)), True, json)
    from gaugeline.traces.service import score_traces
    from gaugeline.traces.terminal import show_scoring

    scored = score_traces(suite, draw.parsed(), max_cost=max_cost)
    show_json(scored) if json else show_scoring(scored)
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
    from gaugeline.traces import service as production
    from gaugeline.traces.terminal import SCORE_HEADERS, score_cells, show_alerts

    found = (remote_service(server, allow_http) or production).trace_trend(series, metric=metric, by=by, last=last)
    if json:
        show_json(found)
        return
    rows = (
        (name, f"{each.since.astimezone():%Y-%m-%d %H:%M}", *score_cells(each), each.signature[:8])
        for name, periods in found.metrics.items()
        for each in periods
    )
    empty = "No scores in that time. `gaugeline traces score SUITE` gives some."
    show_table(("metric", "from", *SCORE_HEADERS, "signature"), rows, empty=empty)
    show_alerts(found.alerts)
