"""The verbs that set runs side by side: compare, gate and report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from gaugeline.analysis.explanation_shapes import Ranking
from gaugeline.analysis.narrowing import narrowed
from gaugeline.analysis.pairing import pair
from gaugeline.analysis.shapes import Comparison
from gaugeline.api.registry import by_registered_judges, refuse_unregistered
from gaugeline.api.workspace import Need, Workspace, opened
from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.options import as_conditions
from gaugeline.core.paths import expanded
from gaugeline.core.rule import Rule
from gaugeline.core.run import Run
from gaugeline.core.suite import Suite
from gaugeline.core.suite_file import load_suite
from gaugeline.pipelines.comparing import check_drift, compare_runs, compare_scored, score_alike
from gaugeline.pipelines.drift import baseline_signatures
from gaugeline.pipelines.ranking import rank_runs
from gaugeline.pipelines.recording import summary_of
from gaugeline.pipelines.releasing import announce
from gaugeline.reports import Subject, check_report_path, write_report
from gaugeline.runner.names import check_columns, check_gate
from gaugeline.runner.progress import Watcher
from gaugeline.store import Store
from gaugeline.store.finding import RunRef, find_run, find_runs
from gaugeline.targets.budget import Budget, Spent

RANKING_FORMATS = (".html", ".json")


def compare(
    *runs: RunRef,
    by: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    score: bool = True,
    watcher: Watcher | None = None,
    workspace: Workspace | None = None,
) -> Comparison | Ranking:
    """Of two runs: where the second got better or worse than the first, why, and the verdict of its rules.

    More runs, or one name that stands for several targets, are ranked. `by` names fields to slice two runs by, and
    `where` keeps only some cases. With `score=False`, runs that were scored differently are refused, not scored again.
    """
    fields = [by] if isinstance(by, str) else list(by)
    wanted = as_conditions(where)
    with opened(workspace, Need.READ, "run.compare") as place:
        store = place.store
        found = [run for reference in runs for run in find_runs(store, reference)]
        if len(found) < 2:
            raise InputError("compare needs two runs or more", hint="For one, use `gaugeline runs show RUN`.")
        problems = Problems()
        check_columns([("--by", fields, None), ("--where", wanted, None)], found[-1].columns, problems)
        problems.raise_any()
        if len(runs) == len(found) == 2:
            base, candidate = found
            whole = compare_runs(store, base, candidate, watcher, score=score)
            of_base = baseline_signatures(base, candidate, whole.signatures)
            return narrowed(store, base, candidate, whole, of_base, fields, wanted) if fields or wanted else whole
        if fields:
            raise InputError(
                "--by slices a comparison of two runs", hint="To rank on one slice, use --where FIELD=VALUE."
            )
        return rank_runs(store, found, wanted, watcher, score=score)


def gate(
    base: RunRef,
    candidate: RunRef,
    *,
    suite: str | Path | None = None,
    max_cost: float | None = None,
    max_tokens: int | None = None,
    watcher: Watcher | None = None,
    workspace: Workspace | None = None,
) -> Comparison:
    """As `compare`, with the rules of `suite` if one is given. The verdict is kept as a release record.

    `max_cost` and `max_tokens` cap what judges are paid to score stored answers again.
    """
    budget = None if max_cost is None and max_tokens is None else Budget(max_cost, max_tokens)
    with opened(workspace, Need.EDIT, "release.gate") as place:
        old, new = find_run(place.store, base), find_run(place.store, candidate)
        try:
            comparison = decide(place.store, old, new, suite, watcher, budget)
        except Spent as spent:
            spent.hint = "There is no verdict yet. What was judged is stored, and the same command goes on from there."
            raise
        announce(place.store, old, new, comparison)
        return comparison


def decide(
    store: Store,
    base: Run,
    candidate: Run,
    suite: str | Path | None,
    watcher: Watcher | None,
    budget: Budget | None = None,
    *,
    rejudge: bool = True,
) -> Comparison:
    """The gate itself, for a verb that has its permission."""
    own = load_suite(expanded(suite)) if suite else None
    rules = _rules_of(own, store, candidate) if own else None
    pairing = pair(store, base, candidate)
    if rejudge:
        try:
            refuse_unregistered(store, candidate, "judge")
        except InputError:
            pass  # drift stays unchecked, and the verdict says so
        else:
            check_drift(store, base, candidate, pairing, watcher, own, budget)
    signatures = by_registered_judges(
        store, lambda score: score_alike(store, base, candidate, pairing, watcher, own, budget, score=score)
    )
    return compare_scored(store, base, candidate, pairing, signatures, rules)


def report(
    run: RunRef,
    out: str | Path,
    *,
    against: RunRef | None = None,
    language: str | None = None,
    score: bool = True,
    watcher: Watcher | None = None,
    workspace: Workspace | None = None,
) -> Path:
    """Writes a report in the format that the file's suffix names. A name for several targets ranks them."""
    path = expanded(out)
    check_report_path(path)
    with opened(workspace, Need.READ, "run.export") as place:
        store = place.store
        found = find_runs(store, run) if against is None else [find_run(store, run)]
        candidate = found[-1]
        subject = Subject(store, candidate, summary_of(store, candidate))
        if len(found) > 1:
            if path.suffix.lower() not in RANKING_FORMATS:
                problem = f"a ranking of {len(found)} runs is written as {' or '.join(RANKING_FORMATS)}"
                hint = f"For this format, name one run: {', '.join(each.label for each in found)}."
                raise InputError(problem, where=Location(path), hint=hint)
            subject.ranking = rank_runs(store, found, {}, watcher, score=score)
        if against is not None:
            subject.base = find_run(store, against)
            subject.base_summary = summary_of(store, subject.base)
            subject.summary.comparison = compare_runs(store, subject.base, candidate, watcher, score=score)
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
