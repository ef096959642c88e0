"""SQL for baselines, which are names that point at runs. Every change adds a row, so the history is complete."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, Insert, insert, select

from gaugeline.core.run import Baseline, Run
from gaugeline.db.schema import baselines, runs
from gaugeline.db.store import Queries, Store

REMOVED = ""  # in place of a run's id, in the row that records the removal of a name


class BaselineQueries(Queries):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        columns = (baselines.c[name] for name in Baseline.model_fields)
        self._all = select(*columns).where(baselines.c.workspace == store.workspace)

    def set(self, name: str, run: Run | None, by: str) -> Baseline:
        """Point the baseline at a run. None removes it."""
        run_id, run_name = (run.id, run.name) if run else (REMOVED, None)
        baseline = Baseline(name=name, run=run_id, run_name=run_name, set_by=by, set_at=datetime.now(UTC))
        self._database.write(self._insert(baseline, imported=False))
        return baseline

    def merge(self, connection: Connection, history: Iterable[Baseline]) -> None:
        """Add the history rows from another store that this one does not have."""
        stored = map(Baseline.model_validate, connection.execute(self._all).mappings())
        known = {(each.name, each.run, each.set_at) for each in stored}
        for each in history:
            if (each.name, each.run, each.set_at) not in known:
                connection.execute(self._insert(each, imported=True))

    def history(self) -> list[Baseline]:
        """Return every setting of every baseline, oldest first. Imported ones may point at absent runs."""
        return self._oldest_first(baselines.c.run != REMOVED)

    def removals(self, names: Collection[str]) -> list[Baseline]:
        """Return each removal of one of the names, oldest first."""
        return self._oldest_first((baselines.c.run == REMOVED) & baselines.c.name.in_(names))

    def ever(self, run_ids: Collection[str]) -> frozenset[str]:
        """Return those of the runs that have ever been a baseline."""
        query = select(baselines.c.run).where(baselines.c.workspace == self._workspace, baselines.c.run.in_(run_ids))
        return frozenset(self._database.read(query).scalars())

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
        rows = self._database.read(self._all.where(wanted).order_by(baselines.c.set_at, baselines.c.key))
        return [Baseline.model_validate(row) for row in rows.mappings()]

    def _insert(self, baseline: Baseline, *, imported: bool) -> Insert:
        row = baseline.model_dump() | {"set_at": baseline.set_at.astimezone(UTC)}
        return insert(baselines).values(**row, workspace=self._workspace, imported=imported)
