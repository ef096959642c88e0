"""All SQL. Each query is written once, for SQLite and PostgreSQL alike, and sees one workspace."""

from collections.abc import Iterable

from gaugeline.core.run import Run
from gaugeline.store.baselines import Baselines
from gaugeline.store.blobs import Blobs
from gaugeline.store.credentials import Credentials
from gaugeline.store.database import Database
from gaugeline.store.datasets import Datasets
from gaugeline.store.drafts import Drafts
from gaugeline.store.jobs import Jobs, Register, Schedules
from gaugeline.store.labels import Labels
from gaugeline.store.notices import Notices
from gaugeline.store.people import People
from gaugeline.store.production import Production
from gaugeline.store.prompts import Prompts
from gaugeline.store.releases import Releases
from gaugeline.store.results import Results
from gaugeline.store.runs import Runs
from gaugeline.store.traces import Traces
from gaugeline.store.trail import Trail
from gaugeline.store.tries import Tries
from gaugeline.store.uploads import Uploads
from gaugeline.store.workers import Workers
from gaugeline.store.workspaces import Workspaces

__all__ = ["Database", "Store"]


class Store:
    def __init__(self, database: Database, workspace: str = "default", *, served: bool = False) -> None:
        self.served = served  # then text comes from requests, and is never taken for the path of a file
        self.database = database
        self.workspace = workspace
        self.touched: list[str] | None = None  # during a verb, the runs and dataset versions that it has looked up
        self.blind = False  # then a run is found by its whole id alone
        # These four see the whole server.
        self.workspaces = Workspaces(database)
        self.people = People(database)
        self.credentials = Credentials(database)
        self.trail = Trail(database)
        self.blobs = Blobs(database, workspace)
        self.datasets = Datasets(database, workspace)
        self.runs = Runs(database, workspace, self.datasets)
        self.results = Results(database, self.runs, self.blobs)
        self.baselines = Baselines(database, workspace)
        self.releases = Releases(database, workspace)
        self.notices = Notices(database, workspace)
        self.prompts = Prompts(database, workspace)
        self.drafts = Drafts(database, workspace)
        self.uploads = Uploads(database, workspace)
        self.jobs = Jobs(database, workspace)
        self.schedules = Schedules(database, workspace)
        self.traces = Traces(database, workspace)
        self.production = Production(database, workspace)
        self.register = Register(database)
        self.workers = Workers(database)
        self.tries = Tries(database, workspace, self.runs)
        self.labels = Labels(database, workspace, self.runs, self.results)

    def touch(self, *names: str) -> None:
        """For the audit."""
        if self.touched is not None:
            self.touched.extend(names)

    def touch_runs(self, runs: Iterable[Run]) -> None:
        self.touch(*(f"run {run.id}" + (f" ({run.name})" if run.name else "") for run in runs))
