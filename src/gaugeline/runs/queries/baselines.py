"""SQL for baselines, which are names that point at runs. Every change adds a row, so the history is complete."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, Select, insert, select

from gaugeline.core.run import Baseline, Run
from gaugeline.db.schema import baselines, runs
from gaugeline.db.store import Queries, Store

REMOVED = ""  # in place of a run's id, in the row that records the removal of a name


class BaselineQueries(Queries):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        columns = (baselines.c[name] for name in Baseline.model_fields)
        self._all = select(*columns).where(baselines.c.workspace == store.workspace)

    def set(self, name: str, run: Run, by: str) -> Baseline:
        baseline = Baseline(name=name, run=run.id, run_name=run.name, set_by=by, set_at=datetime.now(UTC))
        with self._database.writing() as connection:
            self._insert(connection, baseline, imported=False)
        return baseline

    def remove(self, name: str, by: str) -> Baseline:
        removal = Baseline(name=name, run=REMOVED, run_name=None, set_by=by, set_at=datetime.now(UTC))
        with self._database.writing() as connection:
            self._insert(connection, removal, imported=False)
        return removal

    def merge(self, connection: Connection, history: Iterable[Baseline]) -> None:
        """Add the history rows from another store that this one does not have."""
        known = {(each.name, each.run, each.set_at) for each in _read(connection, self._all)}
        for each in history:
            if (each.name, each.run, each.set_at) not in known:
                self._insert(connection, each, imported=True)

    def history(self) -> list[Baseline]:
        """Return every setting of every baseline, oldest first. Imported ones may point at absent runs."""
        return self._oldest_first(baselines.c.run != REMOVED)

    def removals(self, names: Collection[str]) -> list[Baseline]:
        """Return each removal of one of the names, oldest first."""
        return self._oldest_first((baselines.c.run == REMOVED) & baselines.c.name.in_(names))

    def ever(self, run_ids: Collection[str]) -> frozenset[str]:
        """Return those of the runs that have ever been a baseline."""
        query = select(baselines.c.run).where(baselines.c.workspace == self._workspace, baselines.c.run.in_(run_ids))
        with self._database.reading() as connection:
            return frozenset(connection.scalars(query))

    def current(self) -> dict[str, Baseline]:
        """Return the baselines by name. An import never overrides a local setting, removal or run name."""
        own_runs = runs.c.workspace == self._workspace
        resolvable = (baselines.c.run == REMOVED) | baselines.c.run.in_(select(runs.c.id).where(own_runs))
        query = self._all.add_columns(baselines.c.imported).where(resolvable)
        with self._database.reading() as connection:
            rows = connection.execute(query.order_by(~baselines.c.imported, baselines.c.set_at, baselines.c.key))
            newest = {row["name"]: row for row in rows.mappings()}
            imported = [name for name, row in newest.items() if row["imported"]]
            made_here = select(runs.c.name).where(own_runs, ~runs.c.imported, runs.c.name.in_(imported))
            taken = set(connection.scalars(made_here)) if imported else set()
        found = (Baseline.model_validate(dict(row)) for name, row in newest.items() if name not in taken)
        return {each.name: each for each in found if each.run != REMOVED}

    def _oldest_first(self, wanted: ColumnElement[bool]) -> list[Baseline]:
        with self._database.reading() as connection:
            return _read(connection, self._all.where(wanted).order_by(baselines.c.set_at, baselines.c.key))

    def _insert(self, connection: Connection, baseline: Baseline, *, imported: bool) -> None:
        row = baseline.model_dump() | {"set_at": baseline.set_at.astimezone(UTC)}
        connection.execute(insert(baselines).values(**row, workspace=self._workspace, imported=imported))


def _read(connection: Connection, query: Select[*tuple[object, ...]]) -> list[Baseline]:
    return [Baseline.model_validate(dict(row)) for row in connection.execute(query).mappings()]
