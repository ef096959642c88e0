"""Names that point at runs."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from sqlalchemy import Connection, Select, insert, select

from gaugeline.core.run import Baseline, Run
from gaugeline.store.database import Database
from gaugeline.store.schema import baselines, runs


class Baselines:
    def __init__(self, database: Database, workspace: str) -> None:
        self._database = database
        self._workspace = workspace
        columns = (baselines.c[name] for name in Baseline.model_fields)
        self._all = select(*columns).where(baselines.c.workspace == workspace)

    def set(self, name: str, run: Run, by: str) -> Baseline:
        baseline = Baseline(name=name, run=run.id, run_name=run.name, set_by=by, set_at=datetime.now(UTC))
        with self._database.writing() as connection:
            self._insert(connection, baseline, imported=False)
        return baseline

    def merge(self, connection: Connection, history: Iterable[Baseline]) -> None:
        """Adds the settings from another store that this one lacks."""
        known = {(each.name, each.run, each.set_at) for each in _read(connection, self._all)}
        for each in history:
            if (each.name, each.run, each.set_at) not in known:
                self._insert(connection, each, imported=True)

    def history(self) -> list[Baseline]:
        """Every setting of every baseline, oldest first. The store may lack the runs of imported ones."""
        with self._database.reading() as connection:
            return _read(connection, self._all.order_by(baselines.c.set_at, baselines.c.key))

    def ever(self, run_ids: Collection[str]) -> frozenset[str]:
        """Those of the runs that a name has pointed at."""
        query = select(baselines.c.run).where(baselines.c.workspace == self._workspace, baselines.c.run.in_(run_ids))
        with self._database.reading() as connection:
            return frozenset(connection.scalars(query))

    def current(self) -> dict[str, Baseline]:
        """An import never moves a name that was set here."""
        held = self._all.where(baselines.c.run.in_(select(runs.c.id).where(runs.c.workspace == self._workspace)))
        with self._database.reading() as connection:
            settings = _read(connection, held.order_by(~baselines.c.imported, baselines.c.set_at, baselines.c.key))
        return {baseline.name: baseline for baseline in settings}

    def _insert(self, connection: Connection, baseline: Baseline, *, imported: bool) -> None:
        row = baseline.model_dump() | {"set_at": baseline.set_at.astimezone(UTC)}
        connection.execute(insert(baselines).values(**row, workspace=self._workspace, imported=imported))


def _read(connection: Connection, query: Select[*tuple[object, ...]]) -> list[Baseline]:
    return [Baseline.model_validate(dict(row)) for row in connection.execute(query).mappings()]
