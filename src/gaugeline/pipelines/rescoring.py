"""Makes a new run from another's stored answers."""

from contextlib import ExitStack
from datetime import UTC, datetime

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, Problems
from gaugeline.core.jsonio import digest
from gaugeline.core.run import Run
from gaugeline.core.suite import DatasetSource, Suite
from gaugeline.pipelines.recording import columns_read, new_run_id
from gaugeline.pipelines.running import Assignment
from gaugeline.runner.planning import in_asking_order
from gaugeline.runner.preflight import Preflight, Scope
from gaugeline.runner.progress import Watcher
from gaugeline.store import Store

ASKED_FIELDS = ("input", "context", "history", "followups", "images", "tools")


def record_rescored(
    store: Store, source: Run, suite: Suite | None, name: str | None, problems: Problems, watcher: Watcher
) -> Assignment:
    """`suite` gives the metrics, tasks, rules and cases, so a mended reference counts. How it was asked is kept."""
    frozen = [each.frozen for _, each in suite.dataset_sources] if suite else source.frozen
    suite = _as_asked(suite, source) if suite else _pinned(source)
    stored = {_question(case): slot for slot, case in enumerate(store.results.cases(source))}
    old_slots: dict[tuple[int, str], int] = {}

    def was_asked(dataset: int, case: Case) -> bool:
        if (slot := stored.get(_question(case))) is not None:
            old_slots[dataset, case.id] = slot
        return slot is not None

    with ExitStack() as files:
        checked = Preflight(suite, Scope([], keeps=was_asked), store, problems, files)
        if checked.datasets and not old_slots:
            raise InputError(f"run {source.label} asked none of this suite's cases")
        problems.raise_any()
        datasets = [dataset.save() for dataset in checked.datasets]
    if left_out := source.cases - len(old_slots):
        watcher.noted(f"{left_out:,} cases of {source.label} are left out: the suite's dataset asks them otherwise")
    plan = in_asking_order(checked.cases, source.seed)
    asked_columns = None if source.columns_read is None else set(source.columns_read)
    changes = {
        "id": new_run_id(),
        "name": name,
        "created_at": datetime.now(UTC),
        "suite": suite,
        "suite_path": str(suite.path.absolute()),
        "datasets": datasets,
        "frozen": frozen,
        "cases": len(plan),
        "signatures": checked.scoring.signatures,
        "columns_read": columns_read(asked_columns, checked.scoring),
        "rejudged": {},
        "anchor": None,
        "rescored_from": source.id,
    }
    run = Run(**dict(source) | changes)
    store.runs.add(run, plan)
    store.results.copy_answers(source, run, {old_slots[case.dataset, case.case_id]: case.slot for case in plan})
    return Assignment(run, checked.scoring, target=None)


def _question(case: Case) -> str:
    return digest([case.id, *map(case.fields.get, ASKED_FIELDS)])


def _as_asked(suite: Suite, run: Run) -> Suite:
    prompts = {name: task.prompt for name, task in run.suite.task_tree.items()}
    tree = {name: task.model_copy(update={"prompt": prompts.get(name)}) for name, task in suite.task_tree.items()}
    asked = {key: getattr(run.suite, key) for key in ("targets", "prompt", "repeats")}
    return suite.model_copy(update={**asked, "task_tree": tree})


def _pinned(run: Run) -> Suite:
    """The run's own suite, on the dataset versions that it ran."""
    versions = iter([DatasetSource(name=str(version)) for version in run.datasets])
    dataset = [next(versions) for _ in run.suite.dataset]
    tree = {
        name: task.model_copy(update={"dataset": [next(versions) for _ in task.dataset]})
        for name, task in run.suite.task_tree.items()
    }
    return run.suite.model_copy(update={"dataset": dataset, "task_tree": tree})
