"""When a schedule is due, and what it then submits."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from croniter import CroniterError, croniter

from gaugeline.core.errors import InputError
from gaugeline.core.job import Job, Schedule
from gaugeline.core.jsonio import digest
from gaugeline.jobs.accepting import accepted, new_job
from gaugeline.jobs.parcel import reopened
from gaugeline.store import Store


def next_time(cron: str, timezone: str, after: datetime) -> datetime:
    try:
        due: datetime = croniter(cron, after.astimezone(ZoneInfo(timezone)), second_at_beginning=True).get_next(
            datetime
        )
    except CroniterError:
        hint = 'Give the minute, hour, day, month and weekday: "0 2 * * *" is 02:00 each day.'
        raise InputError(f"{cron[:80]!r} is not a cron expression that comes due", hint=hint) from None
    return due


def job_due(store: Store, name: str, due: datetime) -> Job | None:
    """The same job however often it is called. Of the times that passed while no worker ran, only the last counts."""
    schedule = store.schedules.all().get(name)
    if not schedule or next_time(schedule.cron, schedule.order.timezone, due) <= datetime.now(UTC):
        return None
    job = new_job(schedule.suite, schedule.order, schedule.by)
    job.id, job.schedule = digest([store.workspace, name, due.timestamp()])[:12], name
    return store.jobs.get(job.id) or _submit(store, schedule, job)


def _submit(store: Store, schedule: Schedule, job: Job) -> Job:
    submitted = store.schedules.submitted(schedule.name)
    try:
        if earlier := [each for each in store.jobs.open() if each.schedule == schedule.name]:
            job.state = "cancelled"
            raise InputError(f"skipped, since job {earlier[0].id} of this schedule had not ended")
        with reopened(store, submitted) as parcel, accepted(store, parcel, schedule.order) as ready:
            return ready.record(job)
    except InputError as error:  # listed all the same, so that the gap is seen
        job.state, job.error = "failed" if job.state == "queued" else job.state, str(error)
        store.jobs.add(job, submitted)
        return job
