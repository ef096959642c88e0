"""The verbs that search the audit."""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import BaseModel

from gaugeline.auth.queries.audit_log import AuditLogQueries, EventFilter
from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Event, Permission
from gaugeline.core.errors import InputError


class EventPage(BaseModel, defer_build=True):
    total: int
    events: list[Event]  # newest first


def search_audit(
    wanted: EventFilter | None = None,
    *,
    everywhere: bool = False,
    offset: int = 0,
    limit: int = 50,
    workspace: Workspace | None = None,
) -> EventPage:
    """This workspace's events. `everywhere` adds the other workspaces', sign-ins and changes to accounts."""
    if limit < 1:
        raise InputError("--limit must be at least 1")
    with authorize(workspace, Permission.SERVER if everywhere else Permission.ADMIN, "audit.read") as workspace:
        wanted, trail = _within(workspace, wanted, everywhere), AuditLogQueries.of(workspace.store)
        return EventPage(total=trail.count(wanted), events=list(trail.newest(wanted, offset, limit)))


def every_event(wanted: EventFilter, *, everywhere: bool, workspace: Workspace) -> Iterator[Event]:
    with authorize(workspace, Permission.SERVER if everywhere else Permission.ADMIN, "audit.export") as workspace:
        return AuditLogQueries.of(workspace.store).newest(_within(workspace, wanted, everywhere))


def _within(workspace: Workspace, wanted: EventFilter | None, everywhere: bool) -> EventFilter:
    return replace(wanted or EventFilter(), workspace=None if everywhere else workspace.store.workspace)
