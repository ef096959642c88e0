"""The verbs that find production traces, add to them, and say how long they stay."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from threading import Event, Thread
from typing import Literal

from gaugeline.auth.queries.workspaces import WorkspaceQueries
from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.errors import InputError, NotFound, Stopped, suggest
from gaugeline.core.jsonio import storable
from gaugeline.core.options import as_list
from gaugeline.core.paths import expanded
from gaugeline.core.suite_file import load_suite
from gaugeline.core.times import DateOrder, zone_named
from gaugeline.datasets.sources import open_reference
from gaugeline.db.store import Store
from gaugeline.runs.resources import with_resources
from gaugeline.targets.budget import Budget
from gaugeline.targets.registry import with_registered_judges
from gaugeline.traces import batches, search
from gaugeline.traces.backflow import run_backflow, time_window
from gaugeline.traces.batches import Batch
from gaugeline.traces.coverage import measure_coverage
from gaugeline.traces.formats.logs import FileFormat
from gaugeline.traces.importing import import_file
from gaugeline.traces.masked_view import masked_summary, masked_trace, with_credentials_redacted
from gaugeline.traces.masking import Masker
from gaugeline.traces.models import (
    Backflow,
    BackflowResult,
    Coverage,
    Feedback,
    ImportedTraces,
    PeriodLength,
    Sampling,
    Trace,
    TraceChoices,
    TraceExpiry,
    TraceFilter,
    TraceId,
    TracePage,
    TraceSummary,
)
from gaugeline.traces.production import ProductionMetrics, ProductionScoring, ScoringResult, for_production
from gaugeline.traces.queries import ProductionQueries, TraceQueries
from gaugeline.traces.trends import Period, ProductionTrend, period_summaries

MAX_LIMIT = 1000
MAX_DAYS = 36_500
MAX_FEEDBACK = 100_000  # characters
_CURSOR = re.compile(r"(-?[0-9]{1,18})_([0-9]{1,18})")


def list_traces(
    filter: TraceFilter | None = None,
    *,
    before: str | None = None,
    limit: int = 50,
    search_masked: bool = False,
    workspace: Workspace | None = None,
) -> TracePage:
    """Lists traces, newest first, with personal data masked.

    With `search_masked`, the filter also matches the masked values. That is for admins, and is on the audit log.
    """
    if search_masked:
        with authorize(workspace, Permission.ADMIN, "trace.search") as place:
            place.store.database.check_writable()  # or the audit log could not have it
    with authorize(workspace, Permission.READ) as place:
        if not 1 <= limit <= MAX_LIMIT:
            raise InputError(f"--limit must be from 1 to {MAX_LIMIT:,}")
        if not (cursor := _CURSOR.fullmatch(before or "")) and before:
            raise InputError("`before` must be the `next` of an earlier page")
        position = (int(cursor[1]), int(cursor[2])) if cursor else None
        found = search.search_traces(place.store, filter or TraceFilter(), position, limit + 1, hidden=search_masked)
        lines = [(at, masked_summary(trace)) for at, trace in islice(found, limit + 1)]
        following = "{}_{}".format(*lines[limit - 1][0]) if len(lines) > limit else None
        return TracePage(traces=[line for _, line in lines[:limit]], next=following)


def trace_choices(*, workspace: Workspace | None = None) -> TraceChoices:
    with authorize(workspace, Permission.READ) as workspace:
        values = TraceQueries.of(workspace.store).values
        names = [each for each in values("name") if Masker()(each) == each]
        return TraceChoices(services=values("service"), names=names, models=values("model"))


def show_trace(trace_id: str, *, reveal: bool = False, workspace: Workspace | None = None) -> Trace:
    """Returns a trace with personal data masked. An admin can `reveal` that data, which is on the audit log."""
    if reveal:
        with authorize(workspace, Permission.ADMIN, "trace.reveal", trace_id) as place:
            place.store.database.check_writable()  # or the audit log could not have it
            return with_credentials_redacted(find_trace(place.store, trace_id))
    with authorize(workspace, Permission.READ, "trace.read", trace_id) as place:
        return masked_trace(find_trace(place.store, trace_id))


def ingest(decode: Callable[[], Batch], *, workspace: Workspace | None = None) -> Batch:
    """What a tracing SDK reports. All that was not rejected is stored when this returns."""
    with authorize(workspace, Permission.TRACE) as workspace:
        batch = decode()
        if batch.arrivals:
            TraceQueries.of(workspace.store).add(batch.arrivals)
        return batch


def add_feedback(trace_id: str, feedback: Feedback, *, workspace: Workspace | None = None) -> TraceId:
    """From the application. The trace may come later.

    The same feedback is kept once, and the reply tells nothing of the trace.
    """
    with authorize(workspace, Permission.TRACE) as workspace:
        if not (feedback.thumb or feedback.score is not None or feedback.comment.strip() or feedback.reference):
            raise InputError("feedback needs a `thumb`, a `score`, a `comment` or a `reference`")
        if sum(map(len, (feedback.comment, feedback.reference or "", feedback.label, feedback.by))) > MAX_FEEDBACK:
            raise InputError(f"feedback is limited to {MAX_FEEDBACK:,} characters")
        batches.add_traces(workspace.store, {}, {trace_id: [feedback]})
        return TraceId(id=batches.normalize_trace_id(trace_id))


def delete_trace(trace_id: str, *, workspace: Workspace | None = None) -> TraceId:
    """With its feedback and scores. Cases that were made from it stay."""
    with authorize(workspace, Permission.EDIT, "trace.delete", trace_id) as workspace:
        if not TraceQueries.of(workspace.store).delete(stored_id := batches.normalize_trace_id(trace_id)):
            raise _missing(trace_id)
        return TraceId(id=stored_id)


def trace_expiry(days: int | None = None, *, workspace: Workspace | None = None) -> TraceExpiry:
    """Shows how long this workspace keeps traces, or with `days` sets it."""
    if days is None:
        with authorize(workspace, Permission.READ) as place:
            return TraceExpiry(days=TraceQueries.of(place.store).days_kept())
    with authorize(workspace, Permission.ADMIN, "trace.expiry", f"{days} days") as place:
        if not 0 <= days <= MAX_DAYS:
            raise InputError(f"traces are kept for 1 to {MAX_DAYS:,} days, or with 0 for ever")
        TraceQueries.of(place.store).keep_for(days)
        return TraceExpiry(days=days)


def find_trace(store: Store, trace_id: str) -> Trace:
    if not (trace := search.get_trace(store, trace_id)):
        raise _missing(trace_id)
    return trace


def _missing(trace_id: str) -> NotFound:
    return NotFound(f"there is no trace {trace_id[:200]!r}", hint="It may have expired, or not have arrived yet.")


_SCALE = re.compile(r"(-?\d{1,4}(?:\.\d+)?) ?(?:[-–~～]|\.\.) ?(-?\d{1,4}(?:\.\d+)?)")


def import_traces(
    file: str | Path,
    *,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    service: str = "",
    timezone: str | None = None,
    dates: DateOrder | None = None,
    scale: str | None = None,
    workspace: Workspace | None = None,
) -> ImportedTraces:
    """From a log, a Langfuse export or OTLP JSON. The same file again adds nothing."""
    path = expanded(file)
    with authorize(workspace, Permission.EDIT, "trace.import", path.name) as workspace:
        ends = _SCALE.fullmatch((scale or "0-1").strip())
        if not ends or float(ends[1]) >= float(ends[2]):
            raise InputError(f"--scale takes the worst and the best score, such as 1-5, not {scale!r}")
        zone = zone_named(timezone) if timezone else None
        spelling = FileFormat(map or {}, zone, dates, (float(ends[1]), float(ends[2])), service)
        return import_file(workspace.store, path, spelling, sheet)


def trace_feedback(
    trace_id: str,
    *,
    thumb: Literal["up", "down"] | None = None,
    score: float | None = None,
    comment: str = "",
    reference: str | None = None,
    by: str | None = None,
    workspace: Workspace | None = None,
) -> TraceSummary:
    """Feedback in one's own name, on a trace that is there."""
    with authorize(workspace, Permission.EDIT, "trace.feedback", trace_id) as workspace:
        if thumb not in ("up", "down", None) or not 0 <= (score or 0) <= 1:
            raise InputError("--thumb is up or down, and --score must be from 0 to 1")
        find_trace(workspace.store, trace_id)
        said = Feedback(thumb=thumb, score=score, comment=comment, reference=reference, by=workspace.acting_as(by))
        add_feedback(trace_id, said, workspace=workspace)
        return masked_summary(find_trace(workspace.store, trace_id))


def traces_to_cases(dataset: str, *, workspace: Workspace | None = None, **options: object) -> BackflowResult:
    """Appends traces to a dataset as masked cases. The options are the fields of `core.backflow.Backflow`."""
    wanted = Backflow.of({"dataset": dataset} | options)
    with authorize(workspace, Permission.EDIT, "dataset.backflow", dataset) as workspace:
        authorize_unmasking(workspace, wanted)
        return run_backflow(workspace.store, wanted, author=workspace.actor)


def authorize_unmasking(workspace: Workspace, options: Backflow | Sampling | None) -> None:
    """Turning masking off reveals traces, to a dataset's readers or to a judge. It is for admins, and is audited."""
    if options and not options.mask:
        where = f"in the dataset {options.dataset}" if isinstance(options, Backflow) else "to judges"
        with authorize(workspace, Permission.ADMIN, "trace.reveal", where):
            pass


def trace_coverage(
    dataset: str | Path | Sequence[str | Path],
    *,
    since: str | None = None,
    until: str | None = None,
    service: str | None = None,
    workspace: Workspace | None = None,
) -> Coverage:
    """The kinds of question in the newest traces that a dataset, or several together, do not cover."""
    names = [storable(str(each)) for each in as_list(dataset)]
    with authorize(workspace, Permission.READ, "dataset.read", *names) as workspace, ExitStack() as files:
        if not names:
            raise InputError("name a dataset")
        parts = [files.enter_context(open_reference(name, workspace.store)) for name in names]
        cases = (case for part in parts for case in part.cases())
        return measure_coverage(workspace.store, cases, time_window(since, until, service)).model_copy(
            update={"datasets": names}
        )


def trace_exists(trace_id: str, *, workspace: Workspace | None = None) -> bool:
    with authorize(workspace, Permission.READ) as workspace:
        return bool(TraceQueries.of(workspace.store).known([trace_id]))


MAX_PERIODS = 400
_STEPS = {"hour": timedelta(hours=1), "day": timedelta(days=1), "week": timedelta(weeks=1)}


def score_traces(
    suite: str | Path,
    sampling: Sampling | None = None,
    *,
    max_cost: float | None = None,
    workspace: Workspace | None = None,
) -> ScoringResult:
    """Scores a random sample of the traces that are not yet scored. It calls judges, and no target."""
    sampling = sampling or Sampling()
    with authorize(workspace, Permission.EDIT, "trace.score") as place:
        if (store := place.store).served:
            raise InputError("the server reads no suite from its own files")
        authorize_unmasking(place, sampling)
        loaded = with_registered_judges(for_production(load_suite(expanded(suite))), store)
        metrics, budget = ProductionMetrics(loaded, sampling, store), Budget(max_cost)
        metrics.ready(budget)
        store.note_access(sampling.series(loaded.name))
        return with_resources(
            store, [loaded], None, lambda resources: ProductionScoring(metrics, resources).score(), budget
        )


def trace_trend(
    series: str = "", *, metric: str = "", by: PeriodLength = "day", last: int = 30, workspace: Workspace | None = None
) -> ProductionTrend:
    """Of the `last` periods, by this computer's time zone. By default of the series that was scored last."""
    if not 1 <= last <= MAX_PERIODS:
        raise InputError(f"a trend has from 1 to {MAX_PERIODS} periods")
    now = datetime.now().astimezone()
    start = now.replace(hour=now.hour if by == "hour" else 0, minute=0, second=0, microsecond=0)
    start -= timedelta(days=now.weekday() if by == "week" else 0) + (last - 1) * _STEPS[by]
    with authorize(workspace, Permission.READ) as place:
        gauges = ProductionQueries.of(place.store).gauges()
        known = list(dict.fromkeys(each.series for each in gauges))
        if series and series not in known:
            raise NotFound(f"no trace was scored by {series!r}", hint=suggest(series, known))
        series = series or next(iter(known), "")
        names = list(dict.fromkeys(each.metric for each in gauges if each.series == series))
        if metric and metric not in names:
            raise NotFound(f"no trace was scored on {metric!r}", hint=suggest(metric, names))
        metrics: dict[str, list[Period]] = {name: [] for name in names if metric in ("", name)}
        for gauge in reversed(gauges):
            if gauge.series == series and gauge.metric in metrics:
                metrics[gauge.metric] += period_summaries(place.store, gauge, start, _STEPS[by])
        alerts = ProductionQueries.of(place.store).alerts(series)
        return ProductionTrend(
            series=series,
            metrics={name: sorted(found, key=lambda each: each.since) for name, found in metrics.items()},
            alerts=[each for each in alerts if each.until >= start and each.metric in metrics],
            all_series=sorted(known),
            all_metrics=names,
        )


EXPIRY_INTERVAL_SECONDS = 60
EXPIRY_PAUSE_SECONDS = 0.05  # between batches, so that other writers get their turn


@contextmanager
def expiry_thread(store: Store) -> Iterator[None]:
    """In every workspace."""
    ended = Event()
    Thread(target=_expire_until, args=(store, ended), name="expiring", daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _expire_until(store: Store, ended: Event) -> None:
    while not ended.is_set():
        try:
            for name in WorkspaceQueries.of(store).all():
                traces = TraceQueries.of(Store(store.database, name))
                while traces.expire_some() and not ended.wait(EXPIRY_PAUSE_SECONDS):
                    pass
        except Stopped:  # the store is away, which requests report
            pass
        except Exception:
            logging.getLogger("gaugeline").exception("deleting old traces failed")
        ended.wait(EXPIRY_INTERVAL_SECONDS)
