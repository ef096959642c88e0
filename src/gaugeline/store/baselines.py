"""Names that point at runs."""

from datetime import UTC, datetime

from sqlalchemy import insert, select

from gaugeline.core.run import Baseline, Run
from gaugeline.store.database import Database
from gaugeline.store.runs import Runs
from gaugeline.store.schema import baselines, runs


class Baselines:
    def __init__(self, database: Database, workspace: str, runs: Runs) -> None:
        self._database = database
        self._workspace = workspace
        self._runs = runs

    def set(self, name: str, run: Run, by: str) -> Baseline:
        row = {"name": name, "set_by": by, "set_at": datetime.now(UTC)}
        statement = insert(baselines).values(**row, workspace=self._workspace, run_key=self._runs.key(run))
        with self._database.writing() as connection:
            connection.execute(statement)
        return Baseline.model_validate({**row, "run": run.id, "run_name": run.name})

    def history(self) -> list[Baseline]:
        """Every setting of every baseline, oldest first."""
        columns = (baselines.c.name, runs.c.id.label("run"), runs.c.name.label("run_name"))
        query = select(*columns, baselines.c.set_by, baselines.c.set_at).select_from(baselines.join(runs))
        with self._database.reading() as connection:
            rows = connection.execute(query.where(baselines.c.workspace == self._workspace).order_by(baselines.c.key))
            return [Baseline.model_validate(dict(row)) for row in rows.mappings()]

    def current(self) -> dict[str, Baseline]:
        return {baseline.name: baseline for baseline in self.history()}
