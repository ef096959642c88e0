"""Which workers live, and the limits that they share. Times are the database's, so no clocks need agree."""

from math import ceil

from sqlalchemy import ColumnElement, Connection, Double, case, delete, func, literal_column, select, update

from gaugeline.db.schema import claims, jobs, paces, schedules, workers
from gaugeline.db.store import Queries
from gaugeline.jobs.models import OPEN

_NOW = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400)",
    "postgresql": "CAST(extract(epoch FROM clock_timestamp()) AS float8)",
}


def _now(connection: Connection) -> ColumnElement[float]:
    return literal_column(_NOW[connection.dialect.name], Double[float]())


class WorkerQueries(Queries):
    """Of all workspaces."""

    def wanted_in(self) -> list[str]:
        """The workspaces that have an open job or a schedule."""
        query = select(jobs.c.workspace).where(jobs.c.state.in_(OPEN)).union(select(schedules.c.workspace))
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def beat(self, worker: str) -> bool:
        """False if it was taken for dead, or has not joined."""
        statement = update(workers).where(workers.c.id == worker, workers.c.beat > 0)
        with self._database.writing() as connection:
            return connection.execute(statement.values(beat=_now(connection))).rowcount == 1

    def join(self, worker: str) -> bool:
        """False while its former work is still being taken over."""
        with self._database.writing() as connection:
            statement = self._database.insert(workers).values(id=worker, beat=_now(connection))
            return connection.scalar(statement.on_conflict_do_nothing().returning(workers.c.id)) is not None

    def leave(self, worker: str) -> None:
        with self._database.writing() as connection:
            connection.execute(update(workers).where(workers.c.id == worker).values(beat=0))

    def silence(self) -> dict[str, float | None]:
        """Seconds since each worker's last beat; None for one that has left."""
        with self._database.reading() as connection:
            rows = connection.execute(select(workers.c.id, workers.c.beat, _now(connection)))
            return {worker: now - beat if beat else None for worker, beat, now in rows}

    def forget(self, worker: str) -> None:
        """Once its work has been taken over."""
        with self._database.writing() as connection:
            if connection.execute(delete(workers).where(workers.c.id == worker, workers.c.beat == 0)).rowcount:
                connection.execute(delete(claims).where(claims.c.worker == worker))

    def spend(self, pace: str, seconds: float, burst: float) -> float:
        """Takes `seconds` of an allowance that saves up at most `burst`. Gives the time until they are covered."""
        with self._database.writing() as connection:
            return self._spend(connection, pace, seconds, burst)

    def claim(self, service: str, worker: str, limit: int, wanted: int, in_use: int) -> int:
        """The worker's fair part of `limit`, as far as others have let go of it. What is `in_use` stays its own."""
        with self._database.writing() as connection:
            self._spend(connection, service, 0, 0)  # that row's lock makes claims take turns
            of_others = select(func.count(), func.sum(claims.c.wanted), func.sum(claims.c.held))
            others, they_want, they_hold = connection.execute(
                of_others.where(claims.c.service == service, claims.c.worker != worker)
            ).one()
            fair = max(ceil(limit / (others + 1)), limit - (they_want or 0))
            granted: int = max(min(wanted, fair, limit - (they_hold or 0)), 0)
            if wanted or in_use:
                values = {"wanted": wanted, "held": max(granted, in_use)}
                statement = self._database.insert(claims).values(service=service, worker=worker, **values)
                connection.execute(statement.on_conflict_do_update(index_elements=["service", "worker"], set_=values))
            else:
                connection.execute(delete(claims).where(claims.c.service == service, claims.c.worker == worker))
            return granted

    def _spend(self, connection: Connection, pace: str, seconds: float, burst: float) -> float:
        now = _now(connection)
        start = case((paces.c.spent_until > now - burst, paces.c.spent_until), else_=now - burst)
        statement = self._database.insert(paces).values(name=pace, spent_until=now - burst + seconds)
        statement = statement.on_conflict_do_update(index_elements=["name"], set_={"spent_until": start + seconds})
        return float(connection.execute(statement.returning(paces.c.spent_until - now)).scalar_one())
