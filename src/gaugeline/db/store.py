"""One workspace's view of the database, and the base class of every feature's queries."""

from collections.abc import Iterable
from typing import Any, Self

from gaugeline.core.run import Run
from gaugeline.db.database import Database


class Store:
    """A database and the workspace that queries are limited to."""

    def __init__(self, database: Database, workspace: str = "default", *, served: bool = False) -> None:
        self.database = database
        self.workspace = workspace
        self.served = served  # on a server, text comes from requests and is never taken for the path of a file
        self.accessed: list[str] | None = None  # the runs and datasets that the current service function looked up
        self.blind = False  # for blind reviewers, who may look up a run only by its full id
        self.queries: dict[type, Any] = {}

    def note_access(self, *names: str) -> None:
        """Remember what was looked up, for the audit log."""
        if self.accessed is not None:
            self.accessed.extend(names)

    def note_runs(self, runs: Iterable[Run]) -> None:
        self.note_access(*(f"run {run.id}" + (f" ({run.name})" if run.name else "") for run in runs))


class Queries:
    """A feature's SQL, written once for SQLite and PostgreSQL. Use it as `RunQueries.of(store).get(...)`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        self._workspace = store.workspace

    @classmethod
    def of(cls, store: Store) -> Self:
        """Return the store's one instance, so that prepared statements and cached keys are reused."""
        if cls not in store.queries:
            store.queries[cls] = cls(store)
        queries: Self = store.queries[cls]
        return queries
