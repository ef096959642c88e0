"""Checks a package as `run` checks a suite, and stores what the workers will need."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from gaugeline.core.errors import InputError, InputErrors, Location, Problems
from gaugeline.core.jsonio import digest_bytes
from gaugeline.core.run import HELD_BY_JOB, SUBMITTED, Run, Selection
from gaugeline.core.scorer_files import read_scorer_files
from gaugeline.core.suite import DatasetSource
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.store import Store
from gaugeline.evaluation.service.running import gated_targets, runs_by_target, target_names
from gaugeline.jobs.allowlist import allowed, check_case
from gaugeline.jobs.models import Job, Order, Submitted
from gaugeline.jobs.queries import JobQueries
from gaugeline.jobs.suite_package import SuitePackage
from gaugeline.runs.lookup import available_run_name, check_run_name
from gaugeline.runs.preflight import Preflight, Scope, complete_suite
from gaugeline.runs.preparation import create_runs, new_run_id
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.runs.resources import called_providers
from gaugeline.targets.budget import Budget
from gaugeline.targets.prompts import pin_prompts
from gaugeline.traces.backflow import check_backflow
from gaugeline.traces.production_metrics import ProductionMetrics, for_production
from gaugeline.traces.production_models import Sampling


@dataclass(frozen=True)
class Accepted:
    store: Store
    package: SuitePackage
    order: Order
    name: str  # of the suite, or of the dataset that traces go to
    checked: Preflight | None = None  # None for a job on traces
    bases: dict[str, Run] = field(default_factory=dict)  # by target

    def keep(self) -> Submitted:
        """An uploaded file of cases becomes the version that it is now. A stored dataset's bare name rolls on."""
        if self.order.to_cases:
            return Submitted(suite={}, files={})
        suite = self.package.suite()
        versions = iter([dataset.save() for dataset in self.checked.datasets] if self.checked else [])
        for sources in (suite.dataset, *(task.dataset for task in suite.task_tree.values())):
            for index, (source, version) in enumerate(zip(sources, versions, strict=False)):
                sources[index] = DatasetSource(name=f"{version.name}@{version.number}") if source.file else source
        files = read_scorer_files(suite)
        with self.store.database.writing() as connection:
            BlobQueries.of(self.store).add(connection, {digest_bytes(data): data for data in files.values()})
        digests = {name: digest_bytes(data) for name, data in files.items()}
        return Submitted(suite=suite.model_dump(mode="json", exclude_unset=True), files=digests)

    def record(self, job: Job) -> Job:
        """Stores the job with its runs, which it holds from now on."""
        submitted = self.keep()
        known = {"suite_path": SUBMITTED, "commit": self.package.label.commit}
        runs = create_runs(self.store, self.checked, self.order.name, {}) if self.checked else []
        self.store.note_runs(runs)
        for run in runs:
            if base := self.bases.get(run.target):
                job.bases[run.id] = run.against = base.id
            RunQueries.of(self.store).update(run.model_copy(update=known))
            job.run_ids.append(run.id)
            job.answers += run.cases * run.repeats
        JobQueries.of(self.store).add(job, submitted)
        for run in runs:
            RunQueries.of(self.store).hand_over(run, None, HELD_BY_JOB + job.id)
        return job


def new_job(suite: str, order: Order, by: str) -> Job:
    return Job(id=new_run_id(), suite=suite, order=order, by=by, created_at=datetime.now(UTC))


@contextmanager
def accepted(store: Store, package: SuitePackage, order: Order, *, scheduled: bool = False) -> Iterator[Accepted]:
    """Raises InputError with nothing stored. Needs no key: only workers do.

    A schedule must fire whatever baselines exist, so its runs take another name if a baseline has theirs.
    """
    store = copy(store)
    store.served = True  # also where the sender has the store at hand
    with ExitStack() as files, _named_as_sent(package):
        if order.on_traces:
            yield Accepted(store, package, order, _checked_on_traces(store, package, order))
            return
        problems = Problems()
        suite = allowed(package.suite(), package.files, store)
        suite = complete_suite(pin_prompts(suite, store, problems), store, problems)
        with problems.caught():
            order.check()
        names = target_names(suite, order.target, problems)
        if order.name and (scheduled or order.name == order.against):
            order = order.model_copy(update={"name": available_run_name(store, order.name, names)})
        with problems.caught():
            check_run_name(store, order.name, names)
        bases = runs_by_target(store, order.against, gated_targets(suite, names), problems)
        scope = Scope(names, Selection(tier=order.tier), needs_keys=False, check=check_case)
        checked = Preflight(suite, scope, store, problems, files)
        problems.raise_any()
        Budget(order.max_cost).check(called_providers(checked.targets.values(), checked.scoring))
        yield Accepted(store, package, order, suite.name, checked, bases)


def production_metrics(store: Store, package: SuitePackage, sampling: Sampling) -> ProductionMetrics:
    return ProductionMetrics(allowed(for_production(package.suite()), package.files, store), sampling, store)


def _checked_on_traces(store: Store, package: SuitePackage, order: Order) -> str:
    """Gives the job's name."""
    order.check()
    if order.to_cases:
        check_backflow(order.to_cases)
        return order.to_cases.dataset
    assert order.score
    metrics = production_metrics(store, package, order.score)
    metrics.ready(Budget(order.max_cost), needs_keys=False)
    return metrics.suite.name


@contextmanager
def _named_as_sent(package: SuitePackage) -> Iterator[None]:
    """Takes our temporary folder out of the places of faults."""
    try:
        yield
    except InputError as error:
        for each in error.errors if isinstance(error, InputErrors) else [error]:
            if each.where and Path(each.where.path).parent == package.folder:
                each.where = Location(Path(each.where.path).name, each.where.line)
        raise (InputErrors(error.errors, error.left_out) if isinstance(error, InputErrors) else error) from None
