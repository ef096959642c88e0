"""The commands for work that is due at set times."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from gaugeline.jobs.commands.jobs import PLAINLY, MaxCost, Ordering, Window, Zone, order_of, verbs_at, work_of
from gaugeline.traces.commands.backflow import Taking
from gaugeline.traces.commands.production import USUAL, Draw
from gaugeline.ui.output import AllowHttp, AsJson, ServerUrl, say, show_json, show_table

if TYPE_CHECKING:
    from gaugeline.jobs.service.jobs import ScheduleInfo

Name = Annotated[
    str, Parameter(help="The name of the schedule and of its runs. It replaces any schedule of that name.")
]
Cron = Annotated[str, Parameter(help='Minute, hour, day, month and weekday: "0 2 * * *" is 02:00 each day.')]


def add(
    suite: Path,
    /,
    *,
    name: Name,
    cron: Cron,
    ordering: Ordering = PLAINLY,
    server: ServerUrl = None,
    allow_http: AllowHttp = False,
    json: AsJson = False,
) -> None:
    """Upload a suite with its cases, to be submitted whenever it is due.

    Parameters
    ----------
    suite
        The suite's YAML file. Its targets and judges are registered ones.
    """
    order = order_of(**asdict(ordering) | {"priority": ordering.priority or "low"})
    _show_added(verbs_at(server, allow_http).add_schedule(suite, order, name=name, cron=cron), json)


def list_schedules(*, server: ServerUrl = None, allow_http: AllowHttp = False, json: AsJson = False) -> None:
    """List the schedules, and when each is next due."""
    found = verbs_at(server, allow_http).list_schedules()
    if json:
        show_json(found)
        return
    rows = (
        (
            each.name,
            work_of(each.suite, each.order),
            each.cron,
            each.order.timezone,
            each.order.window or "",
            f"{each.next:%Y-%m-%d %H:%M %z}" if each.next else f"stopped: {each.by} lost the right to submit",
        )
        for each in found.schedules
    )
    show_table(("schedule", "suite", "cron", "time zone", "window", "next"), rows, empty="No schedules yet.")


def remove(name: str, /, *, server: ServerUrl = None, allow_http: AllowHttp = False, json: AsJson = False) -> None:
    """Remove a schedule. Its jobs so far go on."""
    removed = verbs_at(server, allow_http).remove_schedule(name)
    show_json(removed) if json else say(f"Removed schedule {removed.name}")


def score(
    suite: Path,
    /,
    *,
    name: Name,
    cron: Cron,
    timezone: Zone = None,
    window: Window = None,
    draw: Draw = USUAL,
    max_cost: MaxCost = None,
    server: ServerUrl = None,
    allow_http: AllowHttp = False,
    json: AsJson = False,
) -> None:
    """Have `traces score` done whenever it is due.

    Parameters
    ----------
    suite
        The suite's YAML file. Its judges are registered ones.
    """
    order = order_of(score=draw.parsed(), max_cost=max_cost, timezone=timezone, window=window, priority="low")
    _show_added(verbs_at(server, allow_http).add_schedule(suite, order, name=name, cron=cron), json)


def to_cases(
    *,
    name: Name,
    cron: Cron,
    timezone: Zone = None,
    taking: Taking,
    server: ServerUrl = None,
    allow_http: AllowHttp = False,
    json: AsJson = False,
) -> None:
    """Have `traces to-cases` done whenever it is due."""
    from gaugeline.traces.models import Backflow

    order = order_of(to_cases=Backflow.of(taking.options()), timezone=timezone)
    _show_added(verbs_at(server, allow_http).add_schedule(None, order, name=name, cron=cron), json)


def _show_added(added: "ScheduleInfo", as_json: bool) -> None:
    show_json(added) if as_json else say(f"Schedule {added.name} is next due at {added.next:%Y-%m-%d %H:%M %z}")
