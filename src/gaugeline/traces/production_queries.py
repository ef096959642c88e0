"""Production's scores over time, and its alerts."""

import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, literal_column, select

from gaugeline.core.answer import Score
from gaugeline.db.schema import alerts, gauges, readings
from gaugeline.db.store import Queries
from gaugeline.traces.production_models import Alert

DONE = ""  # as a metric


class Gauge(NamedTuple):
    series: str
    metric: str
    signature: str


class ProductionQueries(Queries):
    def use(self, series: str, signatures: Mapping[str, str]) -> None:
        own = {"workspace": self._workspace, "series": series, "used_at": time.time_ns() // 10**6}
        statement = self._database.insert(gauges)
        statement = statement.on_conflict_do_update(index_elements=gauges.primary_key, set_={"used_at": own["used_at"]})
        with self._database.writing() as connection:
            connection.execute(statement, [own | {"metric": name, "signature": to} for name, to in signatures.items()])

    def gauges(self) -> list[Gauge]:
        """The one that was used last comes first."""
        query = select(gauges.c.series, gauges.c.metric, gauges.c.signature)
        query = query.where(gauges.c.workspace == self._workspace).order_by(gauges.c.used_at.desc(), gauges.c.metric)
        with self._database.reading() as connection:
            return [Gauge(*row) for row in connection.execute(query)]

    def put(self, trace: str, at: int, scores: Iterable[tuple[Gauge, Score]]) -> None:
        """A score replaces a missing one."""
        own = {"workspace": self._workspace, "trace": trace, "at": at}
        rows = [
            own | gauge._asdict() | {"value": each.value, "passed": each.passed}
            | {"reason": each.reason if each.value is None else ""}
            for gauge, each in scores
        ]  # fmt: skip
        statement = self._database.insert(readings)
        new = {name: statement.excluded[name] for name in ("value", "passed", "reason")}
        statement = statement.on_conflict_do_update(
            index_elements=readings.primary_key, set_=new, where=readings.c.value.is_(None)
        )
        if rows:
            with self._database.writing() as connection:
                connection.execute(statement, rows)

    def of_trace(self, series: str, trace: str) -> dict[Gauge, Score]:
        row = readings.c
        query = select(row.metric, row.signature, row.value, row.passed, row.reason)
        query = query.where(row.workspace == self._workspace, row.series == series, row.trace == trace)
        with self._database.reading() as connection:
            return {Gauge(series, name, signed): Score(*rest) for name, signed, *rest in connection.execute(query)}

    def traces(self, gauge: Gauge, since: int) -> set[str]:
        with self._database.reading() as connection:
            return set(connection.scalars(select(readings.c.trace).where(self._of(gauge), readings.c.at >= since)))

    def newest(self, gauge: Gauge, after: int, limit: int) -> list[tuple[int, float | None]]:
        """Time and value, oldest first."""
        query = select(readings.c.at, readings.c.value).where(self._of(gauge), readings.c.at > after)
        with self._database.reading() as connection:
            rows = connection.execute(query.order_by(readings.c.at.desc(), readings.c.trace).limit(limit))
            return [(at, value) for at, value in rows][::-1]

    def tallies(self, gauge: Gauge, start: int, step: int) -> list[tuple[int, float | None, bool | None, int]]:
        """The number of a period of `step` milliseconds from `start`, a value, whether it passed, and how often."""
        row = readings.c
        query = select((row.at - start) // step, row.value, row.passed, func.count())
        query = query.where(self._of(gauge), row.at >= start).group_by(literal_column("1"), row.value, row.passed)
        with self._database.reading() as connection:
            return [(int(period), value, passed, count) for period, value, passed, count in connection.execute(query)]

    def add_alert(self, alert: Alert) -> None:
        row = {"workspace": self._workspace, "id": alert.id, "series": alert.series, "body": alert.model_dump_json()}
        with self._database.writing() as connection:
            connection.execute(self._database.insert(alerts).values(row).on_conflict_do_nothing())

    def alerts(self, series: str) -> list[Alert]:
        """Newest first."""
        query = select(alerts.c.body).where(alerts.c.workspace == self._workspace, alerts.c.series == series)
        with self._database.reading() as connection:
            found = map(Alert.model_validate_json, connection.scalars(query))
            return sorted(found, key=lambda alert: alert.at, reverse=True)

    def _of(self, gauge: Gauge) -> ColumnElement[bool]:
        row = readings.c
        in_series = (row.workspace == self._workspace) & (row.series == gauge.series)
        return in_series & (row.metric == gauge.metric) & (row.signature == gauge.signature)
