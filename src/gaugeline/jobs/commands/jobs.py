"""The commands of the queue. With a server they work there, and otherwise on the store at hand."""

import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

from cyclopts import Parameter

from gaugeline.core.errors import Stopped, counted
from gaugeline.evaluation.terminal import exit_code
from gaugeline.ui.output import AllowHttp, AsJson, ServerUrl, say, show_error, show_json, show_table, terminal, warn

if TYPE_CHECKING:
    from gaugeline.jobs.models import Order
    from gaugeline.jobs.remote import RemoteJobs
    from gaugeline.jobs.service.jobs import JobDetails, JobInfo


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
    verbs = verbs_at(server, allow_http)
    return follow(verbs, verbs.submit(suite, order_of(name=name, **asdict(ordering))), wait, json)


def list_jobs(
    *, limit: int = 20, server: ServerUrl = None, allow_http: AllowHttp = False, json: AsJson = False
) -> None:
    """List the newest jobs.

    Parameters
    ----------
    limit
        How many: 20 by default.
    """
    found = verbs_at(server, allow_http).list_jobs(limit=limit)
    if json:
        show_json(found)
        return
    rows = (
        (
            job.id,
            work_of(job.suite, job.order),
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
    verbs = verbs_at(server, allow_http)
    return follow(verbs, verbs.show_job(job), wait, json)


def cancel(job: JobId, /, *, server: ServerUrl = None, allow_http: AllowHttp = False, json: AsJson = False) -> None:
    """Stop a job. What was answered stays stored."""
    _show(verbs_at(server, allow_http).cancel_job(job), json)


def retry(
    job: JobId, /, *, wait: Wait = False, server: ServerUrl = None, allow_http: AllowHttp = False, json: AsJson = False
) -> int:
    """Queue a job again, to finish its runs and retry their errors."""
    verbs = verbs_at(server, allow_http)
    return follow(verbs, verbs.retry_job(job), wait, json)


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
    from gaugeline.jobs.service.jobs import work
    from gaugeline.ui.logs import json_logs

    with json_logs(), suppress(KeyboardInterrupt):
        work(concurrency=concurrency, dead_after=dead_after, ready=lambda name: say(f"Worker {name} is ready"))


def on_server(server: str | None, allow_http: bool) -> "RemoteJobs | None":
    if not (server or os.environ.get("GAUGELINE_SERVER")):
        return None
    from gaugeline.auth.remote import Remote
    from gaugeline.jobs.remote import RemoteJobs

    return RemoteJobs(Remote(server, allow_http=allow_http))


def verbs_at(server: str | None, allow_http: bool) -> "RemoteJobs":
    from gaugeline.jobs.service import jobs as at_hand

    return on_server(server, allow_http) or cast("RemoteJobs", at_hand)


def order_of(**options: object) -> "Order":
    """What was not typed keeps its default."""
    from gaugeline.jobs.models import Order

    return Order.model_validate({name: value for name, value in options.items() if value is not None})


def follow(verbs: "RemoteJobs", job: "JobDetails", wait: bool, as_json: bool) -> int:
    from gaugeline.evaluation.models import Runs

    warn(job.warnings)
    if job.state == "queued" and not job.workers:
        say("Waiting for a worker. `gaugeline serve` starts its own now, and `gaugeline worker` adds one.", aside=True)
    server = verbs.options if hasattr(verbs, "options") else ""
    if not wait:
        _show(job, as_json, server)
        return 0
    say(f"Waiting for job {job.id}", aside=True)
    try:
        job = verbs.wait_for_job(job.id)
    except KeyboardInterrupt:
        raise Stopped(
            "interrupted", hint=f"The job goes on. `gaugeline jobs cancel {job.id}{server}` stops it."
        ) from None
    _show(job, as_json, server)
    code = exit_code(Runs(runs=job.runs))
    if job.state != "done":
        hint = f"What was answered is stored. To go on: `gaugeline jobs retry {job.id}{server}`."
        show_error(Stopped(f"job {job.id} {'failed' if job.state == 'failed' else 'was cancelled'}", hint=hint))
        return code or Stopped.exit_code
    return code


def _show(job: "JobDetails", as_json: bool, server: str = "") -> None:
    if as_json:
        show_json(job)
        return
    if job.runs:
        from gaugeline.reports.terminal import show_runs

        show_runs(terminal(), job.runs, server=server)
    if job.scored:
        from gaugeline.traces.terminal_production import show_scored

        show_scored(job.scored)
    if job.flowed:
        say(f"Added {counted(len(job.flowed.added), 'case')} to {job.flowed.dataset or job.suite}")
    answers = "" if job.order.on_traces else f", {job.answered:,} of {job.answers:,} answers"
    say(f"Job {job.id} of {work_of(job.suite, job.order)}: {_state(job)}{answers}")
    if job.error:
        say(job.error)


def work_of(suite: str, order: "Order") -> str:
    return suite + (" (traces score)" if order.score else " (traces to-cases)" if order.to_cases else "")


def _state(job: "JobInfo") -> str:
    return f"paused until {job.paused_until:%H:%M %z}" if job.paused_until else job.state
