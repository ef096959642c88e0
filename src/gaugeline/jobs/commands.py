"""The commands of the queue. With a server they work there, and otherwise on the store at hand."""

from contextlib import suppress
from cyclopts import App
from cyclopts import Parameter
from dataclasses import asdict
from dataclasses import dataclass
from gaugeline.core.errors import Stopped
from gaugeline.core.errors import counted
from gaugeline.evaluation.terminal import exit_code
from gaugeline.traces.commands import Draw
from gaugeline.traces.commands import Taking
from gaugeline.traces.commands import USUAL
from gaugeline.ui.output import AllowHttp
from gaugeline.ui.output import AsJson
from gaugeline.ui.output import ServerUrl
from gaugeline.ui.output import say
from gaugeline.ui.output import show_error
from gaugeline.ui.output import show_json
from gaugeline.ui.output import show_table
from gaugeline.ui.output import terminal
from gaugeline.ui.output import warn
from pathlib import Path
from typing import Annotated
from typing import Literal
from typing import TYPE_CHECKING
from typing import cast
import os

if TYPE_CHECKING:
    from gaugeline.jobs.models import Order
    from gaugeline.jobs.remote import RemoteJobs
    from gaugeline.jobs.service import JobDetails, JobInfo, ScheduleInfo


Window = Annotated[str | None, Parameter(help="Work only between these times of day, as in 22:00-06:00.")]
Zone = Annotated[str | None, Parameter(help="Of the times given, such as Asia/Shanghai. By default this computer's.")]
Wait = Annotated[bool, Parameter(help="Wait for its end. The exit code is then that of `run`.")]
MaxCost = Annotated[float | None, Parameter(help="Stop once the job has spent this much, on all workers together.")]
JobId = Annotated[str, Parameter(help="A job's id or its beginning, or `latest`.")]


@Parameter(name="*", group="How to run it")
@dataclass(frozen=True, kw_only=True)
class Ordering:
    """The options of `submit` and `schedule add`.

    Parameters
    ----------
    target
        Run only this target. May be repeated.
    tier
        Ask a fair sample: quick, core, full, or one of the suite's `tiers`.
    against
        The baseline run, in the server's store.
    stop_early
        With --against: stop once the verdict is settled. One worker then asks.
    priority
        Workers take the more urgent work first. By default normal, and on a schedule low.
    """

    target: list[str] | None = None
    tier: str | None = None
    against: str | None = None
    stop_early: bool = False
    max_cost: MaxCost = None
    priority: Literal["high", "normal", "low"] | None = None
    window: Window = None
    timezone: Zone = None


PLAINLY = Ordering()


def submit(
    suite: Path,
    /,
    *,
    name: str | None = None,
    ordering: Ordering = PLAINLY,
    wait: Wait = False,
    server: ServerUrl = None,
    allow_http: AllowHttp = False,
    json: AsJson = False,
) -> int:
    """Upload a suite with its cases, for workers to run.

    Parameters
    ----------
    suite
        The suite's YAML file. Its targets and judges are registered ones.
    name
        A name for the run. With several targets, the runs are NAME/TARGET.
    """
    verbs = job_service(server, allow_http)
    return follow_job(verbs, verbs.submit(suite, order_of(name=name, **asdict(ordering))), wait, json)


def list_jobs(
    *, limit: int = 20, server: ServerUrl = None, allow_http: AllowHttp = False, json: AsJson = False
) -> None:
    """List the newest jobs.

    Parameters
    ----------
    limit
        How many: 20 by default.
    """
    found = job_service(server, allow_http).list_jobs(limit=limit)
    if json:
        show_json(found)
        return
    rows = (
        (
            job.id,
            job_title(job.suite, job.order),
            job.order.name or "",
            _state(job),
            "" if job.order.on_traces else f"{job.answered:,}/{job.answers:,}",
            job.verdict or "",
            job.by,
        )
        for job in found.jobs
    )
    show_table(("job", "suite", "name", "state", "answers", "verdict", "by"), rows, empty="No jobs yet.")


def show(
    job: JobId, /, *, wait: Wait = False, server: ServerUrl = None, allow_http: AllowHttp = False, json: AsJson = False
) -> int:
    """Show how far a job is, or its results."""
    verbs = job_service(server, allow_http)
    return follow_job(verbs, verbs.show_job(job), wait, json)


def cancel(job: JobId, /, *, server: ServerUrl = None, allow_http: AllowHttp = False, json: AsJson = False) -> None:
    """Stop a job. What was answered stays stored."""
    show_job_details(job_service(server, allow_http).cancel_job(job), json)


def retry(
    job: JobId, /, *, wait: Wait = False, server: ServerUrl = None, allow_http: AllowHttp = False, json: AsJson = False
) -> int:
    """Queue a job again, to finish its runs and retry their errors."""
    verbs = job_service(server, allow_http)
    return follow_job(verbs, verbs.retry_job(job), wait, json)


def worker(*, concurrency: int | None = None, dead_after: float = 20) -> None:
    """Work on submitted runs, until Ctrl-C.

    Start as many as you like on the store at GAUGELINE_DB.

    Parameters
    ----------
    concurrency
        The most calls that this worker has in flight to one service.
    dead_after
        Seconds of silence after which a worker's share is taken over: 20 by default. Give all workers the same.
    """
    from gaugeline.jobs.service import work
    from gaugeline.ui.logs import json_logs

    with json_logs(), suppress(KeyboardInterrupt):
        work(concurrency=concurrency, dead_after=dead_after, ready=lambda name: say(f"Worker {name} is ready"))


def remote_service(server: str | None, allow_http: bool) -> "RemoteJobs | None":
    if not (server or os.environ.get("GAUGELINE_SERVER")):
        return None
    from gaugeline.auth.remote import Remote
    from gaugeline.jobs.remote import RemoteJobs

    return RemoteJobs(Remote(server, allow_http=allow_http))


def job_service(server: str | None, allow_http: bool) -> "RemoteJobs":
    from gaugeline.jobs import service as at_hand

    return remote_service(server, allow_http) or cast("RemoteJobs", at_hand)


def order_of(**options: object) -> "Order":
    """What was not typed keeps its default."""
    from gaugeline.jobs.models import Order

    return Order.model_validate({name: value for name, value in options.items() if value is not None})


def follow_job(verbs: "RemoteJobs", job: "JobDetails", wait: bool, as_json: bool) -> int:
    from gaugeline.evaluation.models import Runs

    warn(job.warnings)
    if job.state == "queued" and not job.workers:
        say("Waiting for a worker. `gaugeline serve` starts its own now, and `gaugeline worker` adds one.", aside=True)
    server = verbs.options if hasattr(verbs, "options") else ""
    if not wait:
        show_job_details(job, as_json, server)
        return 0
    say(f"Waiting for job {job.id}", aside=True)
    try:
        job = verbs.wait_for_job(job.id)
    except KeyboardInterrupt:
        raise Stopped(
            "interrupted", hint=f"The job goes on. `gaugeline jobs cancel {job.id}{server}` stops it."
        ) from None
    show_job_details(job, as_json, server)
    code = exit_code(Runs(runs=job.runs))
    if job.state != "done":
        hint = f"What was answered is stored. To go on: `gaugeline jobs retry {job.id}{server}`."
        show_error(Stopped(f"job {job.id} {'failed' if job.state == 'failed' else 'was cancelled'}", hint=hint))
        return code or Stopped.exit_code
    return code


def show_job_details(job: "JobDetails", as_json: bool, server: str = "") -> None:
    if as_json:
        show_json(job)
        return
    if job.runs:
        from gaugeline.reports.terminal import show_runs

        show_runs(terminal(), job.runs, server=server)
    if job.scored:
        from gaugeline.traces.terminal import show_scoring

        show_scoring(job.scored)
    if job.flowed:
        say(f"Added {counted(len(job.flowed.added), 'case')} to {job.flowed.dataset or job.suite}")
    answers = "" if job.order.on_traces else f", {job.answered:,} of {job.answers:,} answers"
    say(f"Job {job.id} of {job_title(job.suite, job.order)}: {_state(job)}{answers}")
    if job.error:
        say(job.error)


def job_title(suite: str, order: "Order") -> str:
    return suite + (" (traces score)" if order.score else " (traces to-cases)" if order.to_cases else "")


def _state(job: "JobInfo") -> str:
    return f"paused until {job.paused_until:%H:%M %z}" if job.paused_until else job.state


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
    _show_added(job_service(server, allow_http).add_schedule(suite, order, name=name, cron=cron), json)


def list_schedules(*, server: ServerUrl = None, allow_http: AllowHttp = False, json: AsJson = False) -> None:
    """List the schedules, and when each is next due."""
    found = job_service(server, allow_http).list_schedules()
    if json:
        show_json(found)
        return
    rows = (
        (
            each.name,
            job_title(each.suite, each.order),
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
    removed = job_service(server, allow_http).remove_schedule(name)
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
    _show_added(job_service(server, allow_http).add_schedule(suite, order, name=name, cron=cron), json)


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
    _show_added(job_service(server, allow_http).add_schedule(None, order, name=name, cron=cron), json)


def _show_added(added: "ScheduleInfo", as_json: bool) -> None:
    show_json(added) if as_json else say(f"Schedule {added.name} is next due at {added.next:%Y-%m-%d %H:%M %z}")


def _commands(kind: Literal["target", "judge"]) -> App:
    app = App(name=kind, help=f"The {kind}s that submitted suites may name.")

    @app.command(sort_key=0)
    def add(name: str, file: Path, /, *, json: AsJson = False) -> None:
        """Register one, or replace it. Run this on the server's store.

        Parameters
        ----------
        name
            What suites call it.
        file
            A YAML file of its settings, as in a suite.
        """
        from gaugeline.jobs.service import register

        entry = register(kind, name, file)
        show_json(entry) if json else say(f"Registered {kind} {entry.name}")

    @app.command(name="list", sort_key=1)
    def list_them(*, server: ServerUrl = None, allow_http: AllowHttp = False, json: AsJson = False) -> None:
        """List them, with their limits."""
        from gaugeline.jobs import service

        found = (remote_service(server, allow_http) or service).list_registered(kind)
        rows = (
            (each.name, each.provider, each.model or "", " ".join(f"{key}={to}" for key, to in each.limits.items()))
            for each in found.entries
        )
        show_json(found) if json else show_table((kind, "provider", "model", "limits"), rows, empty="None yet.")

    @app.command(sort_key=2)
    def remove(name: str, /, *, json: AsJson = False) -> None:
        """Remove one. Queued jobs that name it fail."""
        from gaugeline.jobs.service import unregister

        entry = unregister(kind, name)
        show_json(entry) if json else say(f"Removed {kind} {entry.name}")

    return app


target, judge = _commands("target"), _commands("judge")
