"""The verbs that check a judge against people's labels."""

from collections.abc import Sequence
from pathlib import Path

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.errors import InputError, Problems, suggest
from gaugeline.core.files import expand_user
from gaugeline.core.options import as_list
from gaugeline.core.permissions import Permission
from gaugeline.core.plugins import forget_functions
from gaugeline.core.suite_file import load_suite_leniently
from gaugeline.evaluation.cached_views import audit_view
from gaugeline.review.audit import audit
from gaugeline.review.audit_shapes import Audit
from gaugeline.review.instructions import find_metric
from gaugeline.review.judge_trial import JudgeTrial, Trial
from gaugeline.review.teaching import Taught, add_examples
from gaugeline.runs.archive.importing import find_or_import_run
from gaugeline.runs.lookup import RunRef
from gaugeline.runs.preflight import Forecast, complete_suite
from gaugeline.runs.progress import Watcher
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.runs.resources import build_budget, build_scoring, called_providers, run_with_resources


def audit_judge(run: RunRef, *, workspace: Workspace | None = None) -> Audit:
    """Holds each judged or labelled metric against the settled labels, and corrects its score. It makes no call."""
    with authorize(workspace, Permission.READ, "judge.read") as workspace:
        return audit(workspace.store, find_or_import_run(workspace.store, run))


def kept_audit(run: RunRef, *, workspace: Workspace | None = None) -> Audit | None:
    """For a page: worked out again only after a change. None, and at once, if nobody has labelled the run's suite."""
    with authorize(workspace, Permission.READ) as workspace:
        found = find_or_import_run(workspace.store, run)
        return (
            audit_view(workspace.store, found)
            if LabelQueries.of(workspace.store).labelled_runs(found.suite.name)
            else None
        )


def try_judge(
    suite: str | Path,
    *,
    metrics: str | Sequence[str] = (),
    against: RunRef | None = None,
    estimate: bool = False,
    max_cost: float | None = None,
    max_tokens: int | None = None,
    watcher: Watcher | None = None,
    workspace: Workspace | None = None,
) -> Trial:
    """Scores the gold set with the suite's judges and rubrics. With `estimate` it only says what that would cost."""
    problems = Problems()
    with authorize(workspace, Permission.SERVER, "judge.try", suite) as workspace:
        store = workspace.store
        forget_functions()
        loaded = complete_suite(load_suite_leniently(expand_user(suite), problems), store, problems)
        wanted = list(dict.fromkeys(as_list(metrics)))
        for name in (name for name in wanted if name not in loaded.metrics):
            problems.add(InputError(f"the suite has no metric {name!r}", hint=suggest(name, loaded.metrics)))
        problems.raise_any()
        scoring = build_scoring(loaded)
        budget = build_budget(called_providers([], scoring), max_cost, max_tokens)
        trial = JudgeTrial(
            store, loaded, scoring, wanted, None if against is None else find_or_import_run(store, against)
        )
        if not estimate:
            forecast = Forecast(
                suite=loaded.name, cases=0, repeats=1, metrics={}, targets={}, judges=trial.forecast, warnings=[]
            )
            (watcher or Watcher()).checked(forecast)
            run_with_resources(store, [loaded], watcher, trial.judge, budget)
        return trial.result(judged=not estimate)


def add_judge_examples(
    run: RunRef,
    *,
    metric: str,
    rubric: str | Path,
    cases: str | Sequence[str] = (),
    limit: int = 5,
    workspace: Workspace | None = None,
) -> Taught:
    """Writes answers that the judge got wrong into the rubric file: those of `cases`, or else up to `limit`."""
    if limit < 1:
        raise InputError("--limit must be at least 1")
    with authorize(workspace, Permission.SERVER, "judge.export") as workspace:
        found = find_or_import_run(workspace.store, run)
        metric = find_metric(found, metric)
        if (scorer := found.suite.metrics[metric].scorer) != "judge":
            raise InputError(f"metric {metric!r} is scored by `{scorer}`, and only `judge` is shown examples")
        named = list(dict.fromkeys(map(str, as_list(cases))))
        return add_examples(workspace.store, found, metric, expand_user(rubric), named, limit)
