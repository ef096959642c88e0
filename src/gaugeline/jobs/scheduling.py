"""Compute when a schedule is due, and submit its job."""

from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from croniter import CroniterError, croniter

from gaugeline.auth.models import Event, Outcome, Signers, permissions_of
from gaugeline.auth.queries import AuditLogQueries, UserQueries
from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import digest
from gaugeline.core.permissions import Permission
from gaugeline.db.store import Store
from gaugeline.jobs.models import Job, Schedule
from gaugeline.jobs.queries import JobQueries, ScheduleQueries
from gaugeline.jobs.queueing import notify_failure
from gaugeline.jobs.submission import new_job, validated_submission
from gaugeline.jobs.suite_package import open_stored


def _cron_times(cron: str, timezone: str, start: datetime) -> croniter:
    return croniter(cron, start.astimezone(ZoneInfo(timezone)), second_at_beginning=True)


def next_due(cron: str, timezone: str, after: datetime) -> datetime:
    """Return the first time after `after` that matches the cron expression."""
    try:
        due: datetime = _cron_times(cron, timezone, after).get_next(datetime)
    except CroniterError:
        hint = 'Give the minute, hour, day, month and weekday: "0 2 * * *" is 02:00 each day.'
        message = "{cron!r} is not a cron expression, or is never due"
        raise InputError(message, code="invalid_cron", cron=cron[:80], hint=hint) from None
    return due


def is_orphaned(store: Store, schedule: Schedule) -> bool:
    """Return whether the schedule's author has lost the permission to submit jobs."""
    if not schedule.by_account:
        return False
    author = UserQueries.of(store).named(schedule.by)
    return not (author and Permission.EDIT in permissions_of(author, store.workspace, Signers()))


def submit_due_job(store: Store, name: str, due: datetime) -> Job | None:
    """Submit a schedule's job for the time `due`. Calling it again returns the same job.

    Of the times that passed while no worker ran, only the last one gets a job.
    """
    schedule = ScheduleQueries.of(store).all().get(name)
    if not schedule or schedule.stopped or next_due(schedule.cron, schedule.order.timezone, due) <= datetime.now(UTC):
        return None
    job = new_job(schedule.suite, schedule.order, schedule.by)
    if (sampling := job.order.score) and not sampling.since:  # two periods, to include traces that arrived late
        times = _cron_times(schedule.cron, job.order.timezone, due)
        since = [times.get_prev(datetime) for _ in range(2)][-1].isoformat()
        job.order = replace(job.order, score=replace(sampling, since=since))
    job.id, job.schedule = digest([store.workspace, name, due.timestamp()])[:12], name
    return JobQueries.of(store).get(job.id) or _submit(store, schedule, job)


def _submit(store: Store, schedule: Schedule, job: Job) -> Job:
    submitted = ScheduleQueries.of(store).submitted(schedule.name)
    outcome: Outcome = "done"
    try:
        if is_orphaned(store, schedule):
            ScheduleQueries.of(store).put(schedule.model_copy(update={"stopped": True}), submitted)
            outcome = "refused"
            hint = "Someone who may submit jobs can add it again."
            message = "the schedule has stopped, since {by} may no longer submit here"
            raise InputError(message, code="schedule_orphaned", by=schedule.by, hint=hint)
        if earlier := [each for each in JobQueries.of(store).open() if each.schedule == schedule.name]:
            job.state = "cancelled"
            message = "skipped, since job {job} of this schedule had not ended"
            raise InputError(message, code="schedule_overlap", job=earlier[0].id)
        with (
            open_stored(store, submitted) as package,
            validated_submission(store, package, schedule.order, scheduled=True) as submission,
        ):
            submission.record(job)
    except InputError as error:  # the job is still listed, so that the missed run is visible
        job.state, job.error = "failed" if job.state == "queued" else job.state, str(error)
        outcome = "failed" if outcome == "done" else outcome
        JobQueries.of(store).add(job, submitted)
    what = {"action": "schedule.run", "subject": f"{schedule.name}, job {job.id}", "outcome": outcome}
    who = {"workspace": store.workspace, "actor": schedule.by, "via": "schedule", "address": ""}
    AuditLogQueries.of(store).add(Event.model_validate(what | who | {"at": datetime.now(UTC)}))
    notify_failure(store, job)
    return job
