"""The verbs that set runs side by side: compare, gate and report."""

from pathlib import Path

from gaugeline.analysis.shapes import Comparison
from gaugeline.api.workspace import Workspace, opened
from gaugeline.core.errors import Problems
from gaugeline.core.rule import Rule
from gaugeline.core.run import Run
from gaugeline.core.suite import Suite
from gaugeline.core.suite_file import load_suite
from gaugeline.pipelines.comparing import compare_runs
from gaugeline.pipelines.recording import summary_of
from gaugeline.reports import Subject, check_report_path, write_report
from gaugeline.runner.names import check_gate
from gaugeline.runner.progress import Watcher
from gaugeline.store import Store
from gaugeline.store.finding import RunRef, find_run


def compare(
    base: RunRef, candidate: RunRef, *, watcher: Watcher | None = None, workspace: Workspace | None = None
) -> Comparison:
    """Where the candidate got better or worse than the baseline, and the verdict of its rules."""
    with opened(workspace) as place:
        return compare_runs(place.store, find_run(place.store, base), find_run(place.store, candidate), None, watcher)


def gate(
    base: RunRef,
    candidate: RunRef,
    *,
    suite: str | Path | None = None,
    watcher: Watcher | None = None,
    workspace: Workspace | None = None,
) -> Comparison:
    """As `compare`, with the rules of `suite` if one is given. The verdict is kept as a release record."""
    with opened(workspace) as place:
        old, new = find_run(place.store, base), find_run(place.store, candidate)
        loaded = load_suite(Path(suite)) if suite else None
        rules = _rules_of(loaded, place.store, new) if loaded else None
        return compare_runs(place.store, old, new, rules, watcher, record=True, own_suite=loaded)


def report(
    run: RunRef,
    out: str | Path,
    *,
    against: RunRef | None = None,
    language: str | None = None,
    watcher: Watcher | None = None,
    workspace: Workspace | None = None,
) -> Path:
    """Writes a report in the format that the file's suffix names."""
    path = Path(out)
    check_report_path(path)
    with opened(workspace) as place:
        store = place.store
        candidate = find_run(store, run)
        subject = Subject(store, candidate, summary_of(store, candidate))
        if against is not None:
            subject.base = find_run(store, against)
            subject.base_summary = summary_of(store, subject.base)
            subject.summary.comparison = compare_runs(store, subject.base, candidate, None, watcher)
        write_report(subject, path, language)
    return path


def _rules_of(suite: Suite, store: Store, candidate: Run) -> list[Rule]:
    """A suite's rules, checked against what the candidate measured."""
    problems = Problems()
    rules = suite.rules if suite.gate is None else suite.gate
    measured = suite.model_copy(update={"metrics": candidate.suite.metrics, "task_tree": candidate.suite.task_tree})
    check_gate(measured, rules, candidate.columns, {case.task for case in store.runs.plan(candidate)}, problems)
    problems.raise_any()
    return rules
