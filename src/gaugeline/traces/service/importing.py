"""The verbs by which a person, and not the application, adds traces and feedback."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.errors import InputError
from gaugeline.core.files import expanded
from gaugeline.lib.times import DateOrder, zone_named
from gaugeline.traces.importing import ImportedTraces, import_file
from gaugeline.traces.logs import Spelling
from gaugeline.traces.masked_view import masked_summary
from gaugeline.traces.models import Feedback, TraceSummary
from gaugeline.traces.service.traces import add_feedback, find_trace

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
        spelling = Spelling(map or {}, zone, dates, (float(ends[1]), float(ends[2])), service)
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
