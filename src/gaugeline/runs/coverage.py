"""Which metrics apply to which cases, and what is left unmeasured."""

from collections import Counter, defaultdict

from gaugeline.core.case import TRACE_ID, Case
from gaugeline.core.errors import InputError, Problems, counted, suggest
from gaugeline.core.suite import Suite
from gaugeline.datasets.parsing.names import how_to_map
from gaugeline.scorers.scoring import Scoring


def tasks_of_metrics(suite: Suite, scoring: Scoring) -> dict[str, list[str]]:
    used = {task: scoring.with_requirements(set(suite.metric_weights(task))) for task in suite.task_tree}
    return {name: [task for task, names in used.items() if name in names] for name in scoring.metrics}


class Coverage:
    def __init__(self, suite: Suite, scoring: Scoring) -> None:
        self._suite, self._scoring = suite, scoring
        self._tasks = tasks_of_metrics(suite, scoring)
        self._lacking: Counter[str] = Counter()
        self._surprising: dict[str, bool] = defaultdict(bool)  # a case that must be declined needs no reference
        self._unmeasured = self._unchecked = 0
        self._shared: dict[tuple[str, ...], tuple[str, ...]] = {}  # so that cases hold one tuple between them
        self.metrics_of_task: dict[str | None, set[str]] = defaultdict(set)

    def add(self, case: Case) -> tuple[str, ...]:
        """Gives the metrics that apply. Raises InputError for a case that cannot be scored."""
        tree, metrics = self._suite.task_tree, self._suite.metrics
        # A complaint that names no task must not stop the suite: it gets the metrics that all tasks share.
        is_apart = bool(tree) and not case.task and TRACE_ID in case
        if tree and case.task not in tree and not is_apart:
            cause = f"the task {case.task!r} is not in the task tree" if case.task else "the case names no task"
            raise InputError(cause, hint=suggest(case.task or "", tree))
        for name in case.fields.get("metrics", ()):
            if name not in metrics:
                raise InputError(f"the case names {name!r}, which is no metric", hint=suggest(name, metrics))
        names = []
        for name, metric in self._scoring.wanted(case):
            if is_apart and 0 < len(self._tasks[name]) < len(tree) and not metric.scorer.in_every_task:
                continue
            if metric.scorer.applies(case):
                metric.scorer.check(case)
                names.append(name)
            else:
                self._lacking[name] += 1
                self._surprising[name] |= case.kind != "negative" and (
                    bool(case.parent) or not metric.scorer.needs_parent
                )
        self.metrics_of_task[case.task].update(names)
        self._unmeasured += not names
        if names and "checks" in case.fields and not case.parent:  # a variant copies its parent's
            self._unchecked += not _checks_are_applied(case, {metrics[name].scorer for name in names})
        return self._shared.setdefault(tuple(names), tuple(names))

    def review(self, problems: Problems) -> list[str]:
        """After the last case. Gives the warnings."""
        suite, warnings = self._suite, []
        used = set().union(*self.metrics_of_task.values())
        for name, metric in self._scoring.metrics.items():
            lacking = self._lacking[name]
            lack = f"{counted(lacking, 'case')} {'lacks' if lacking == 1 else 'lack'} {metric.scorer.needs}"
            if name not in used and not metric.scorer.in_every_task:
                cause = lack if lacking else "its `where`, the task tree or the cases' `metrics` rule all out"
                unmapped = lacking and "reference" in metric.scorer.needs
                hint = f"If a column holds it, name that: {how_to_map('reference', 'COLUMN')}." if unmapped else None
                error = InputError(f"metric {name!r} applies to no case: {cause}", hint=hint)
                problems.add(error, suite.at("metrics", name))
            elif self._surprising[name]:
                warnings.append(f"metric {name!r} does not apply everywhere: {lack}")
        for task, spec in suite.task_tree.items():
            if task not in self.metrics_of_task:
                warnings.append(f"task {task!r} has no cases, so it and the overall score will be missing")
                continue
            for name in sorted(used.intersection(spec.capabilities) - self.metrics_of_task[task]):
                error = InputError(f"metric {name!r} applies to no case of the task {task!r}")
                problems.add(error, suite.at("task_tree", task, "capabilities", name))
        if self._unmeasured:
            warnings.append(f"no metric applies to {counted(self._unmeasured, 'case')}: asked, but not scored")
        if self._unchecked:
            cases = counted(self._unchecked, "case")
            warnings.append(f"no metric applies the `checks` of {cases}: add one with `scorer: instructions`")
        return warnings


def _checks_are_applied(case: Case, scorers: set[str]) -> bool:
    if "length" in scorers:
        from gaugeline.scorers.checks import kinds, reading  # their patterns are slow to compile

        if all(isinstance(check, kinds.Length) for check in reading.read_checks(case.checks)):
            return True
    return not scorers.isdisjoint(("instructions", "generated_checks", "recurrence", "judge", "pairwise", "python"))
