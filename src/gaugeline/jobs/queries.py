"""The SQL for jobs and schedules."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import ColumnElement, delete, func, insert, select, update

from gaugeline.db.schema import OPEN_JOB_STATES, jobs, schedules
from gaugeline.db.store import Queries, Store
from gaugeline.jobs.models import Job, Schedule, StoredSuite

_ON_TRACES = ""  # stored as the suite's name of a job on traces


class JobQueries(Queries):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._in_workspace = jobs.c.workspace == store.workspace

    def add(self, job: Job, submitted: StoredSuite) -> None:
        row = {"workspace": self._workspace, "id": job.id, "created_at": job.created_at}
        row["suite"] = _ON_TRACES if job.order.on_traces else job.suite
        self._database.write(insert(jobs).values(**row, **_columns(job), submitted=submitted.model_dump_json()))

    @contextmanager
    def editing(self, job_id: str) -> Iterator[Job]:
        """Lock a job, yield it, and store the changes that the block makes to it."""
        with self._database.writing() as connection:
            body = connection.execute(select(jobs.c.body).where(self._with_id(job_id)).with_for_update()).scalar_one()
            yield (job := Job.model_validate_json(body))
            connection.execute(update(jobs).where(self._with_id(job_id)).values(**_columns(job)))

    def save_result(self, job_id: str, result: str | None) -> None:
        self._database.write(update(jobs).where(self._with_id(job_id)).values(result=result))

    def result(self, job_id: str) -> str | None:
        with self._database.reading() as connection:
            result: str | None = connection.scalar(select(jobs.c.result).where(self._with_id(job_id)))
        return result

    def submitted(self, job_id: str) -> StoredSuite:
        with self._database.reading() as connection:
            query = select(jobs.c.submitted).where(self._with_id(job_id))
            return StoredSuite.model_validate_json(connection.execute(query).scalar_one())

    def get(self, job_id: str) -> Job | None:
        return next(iter(self._find(jobs.c.id == job_id)), None)

    def newest(self, prefix: str = "", limit: int | None = None, offset: int = 0) -> list[Job]:
        return self._find(jobs.c.id.startswith(prefix, autoescape=True), limit, offset)

    def open(self) -> list[Job]:
        return self._find(jobs.c.state.in_(OPEN_JOB_STATES))

    def newest_of_each_suite(self) -> list[Job]:
        """Return each suite's newest job, leaving out the jobs on traces."""
        makes_runs = self._in_workspace & (jobs.c.suite != _ON_TRACES)
        times = select(func.max(jobs.c.created_at)).where(makes_runs).group_by(jobs.c.suite)
        return self._find(jobs.c.created_at.in_(times))

    def workspaces_with_work(self) -> list[str]:
        """Return every workspace, not only this one, that has an open job or a schedule."""
        query = select(jobs.c.workspace).where(jobs.c.state.in_(OPEN_JOB_STATES)).union(select(schedules.c.workspace))
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def count(self) -> int:
        return int(self._database.read_value(select(func.count()).where(self._in_workspace)))

    def _with_id(self, job_id: str) -> ColumnElement[bool]:
        return self._in_workspace & (jobs.c.id == job_id)

    def _find(self, condition: ColumnElement[bool], limit: int | None = None, offset: int = 0) -> list[Job]:
        query = select(jobs.c.body).where(self._in_workspace, condition).order_by(jobs.c.created_at.desc())
        with self._database.reading() as connection:
            return list(map(Job.model_validate_json, connection.scalars(query.limit(limit).offset(offset))))


def _columns(job: Job) -> dict[str, str]:
    return {"state": job.state, "body": job.model_dump_json()}


class ScheduleQueries(Queries):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._in_workspace = schedules.c.workspace == store.workspace

    def put(self, schedule: Schedule, submitted: StoredSuite) -> None:
        values = {"body": schedule.model_dump_json(), "submitted": submitted.model_dump_json()}
        statement = self._database.insert(schedules).values(workspace=self._workspace, name=schedule.name, **values)
        self._database.write(statement.on_conflict_do_update(index_elements=["workspace", "name"], set_=values))

    def remove(self, name: str) -> None:
        self._database.write(delete(schedules).where(self._in_workspace, schedules.c.name == name))

    def all(self) -> dict[str, Schedule]:
        query = select(schedules.c.name, schedules.c.body).where(self._in_workspace).order_by(schedules.c.name)
        return {name: Schedule.model_validate_json(body) for name, body in self._database.read(query)}

    def submitted(self, name: str) -> StoredSuite:
        query = select(schedules.c.submitted).where(self._in_workspace, schedules.c.name == name)
        return StoredSuite.model_validate_json(self._database.read(query).scalar_one())
