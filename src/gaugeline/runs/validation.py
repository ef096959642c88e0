"""The checks of preflight: unknown names and columns, metrics that apply to no case, and columns that are not sent."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from gaugeline.core.case import FIELDS, TRACE_ID, Case
from gaugeline.core.errors import InputError, Location, Problems, counted, suggest
from gaugeline.core.jsonio import Json
from gaugeline.core.run import Selection
from gaugeline.core.suite import OVERALL, RATES, USAGE_FIGURES, Rule, Suite
from gaugeline.datasets.parsing import names as column_names
from gaugeline.lib.tables.cells import parse_structure
from gaugeline.runs.rules import check_rules
from gaugeline.runs.target import Prompts, Target
from gaugeline.scorers.defaults import built_in_metrics
from gaugeline.scorers.scoring import Scoring

ColumnUse = tuple[str, Iterable[str], Location | None]  # the reader, its columns, its place in the suite


def check_names(suite: Suite, problems: Problems) -> None:
    """Check that the suite's metrics, tasks and weights are consistent."""
    if not suite.metrics:
        hint = "Add one, as in `metrics: {correct: {scorer: contains}}`."
        problems.add(InputError("the suite has no metrics", hint=hint), suite.at("metrics"))
    # A metric may have the name of a rate, which 0.1.0 allowed. A rule then means the metric.
    for name in suite.metrics.keys() & {OVERALL, *USAGE_FIGURES}.difference(RATES):
        error = InputError(f"a metric cannot be named {name!r}: rules use that name for another figure")
        problems.add(error, suite.at("metrics", name))
    for name, task in suite.task_tree.items():
        for capability in (each for each in task.capabilities if each not in suite.metrics):
            error = InputError(f"task {name!r} has the capability {capability!r}, which is no metric")
            error.hint = suggest(capability, [*suite.metrics, *built_in_metrics()])
            problems.add(error, suite.at("task_tree", name, "capabilities", capability))
    for each in suite.task_tree or [None]:
        if suite.metrics and not any(suite.metric_weights(each).values()):
            where = suite.at("task_tree", each, "capabilities") if each else suite.at("metrics")
            problems.add(InputError("at least one metric needs a weight above 0"), where)
    if sum(target.anchor for target in suite.targets.values()) > 1:
        problems.add(InputError("only one target can be the anchor"), suite.at("targets"))
    if suite.task_tree and not any(task.weight for task in suite.task_tree.values()):
        problems.add(InputError("at least one task needs a weight above 0"), suite.at("task_tree"))


def check_gate(
    suite: Suite, rules: list[Rule], columns: Collection[str], tasks: Iterable[str | None], problems: Problems
) -> None:
    """Check the gate rules against the suite, and against the columns and tasks that the cases have."""
    check_rules(suite, rules, problems, set(filter(None, tasks)))
    uses = [("the rule", rule.where, suite.at("gate", index, "where")) for index, rule in enumerate(rules)]
    check_columns(uses, columns, problems)


def columns_used(
    suite: Suite, prompts: Prompts, targets: Iterable[Target], scoring: Scoring, selection: Selection
) -> Iterator[ColumnUse]:
    """Yield every use of columns by the targets, prompts, metrics and the case filter."""
    for target in targets:
        own = target.provider.answer_columns() | (target.provider.columns() or set())
        yield f"target {target.name!r}", own, suite.at("targets", target.name)
        for template in target.templates:
            yield "the prompt", template.required_variables, prompts.places[template.source]
    for name, metric in scoring.metrics.items():
        yield f"metric {name!r}", metric.required_columns, suite.at("metrics", name)
        yield f"metric {name!r}", metric.spec.where, suite.at("metrics", name, "where")
    yield "--where", selection.where, None


def check_columns(uses: Iterable[ColumnUse], columns: Collection[str], problems: Problems) -> set[str]:
    """Report each column that is used but missing from the cases, and return the missing names."""
    known = [*columns, *(name for name in FIELDS if name not in columns)]
    unknown = set()
    for user, names, where in uses:
        for name in sorted(set(names).difference(known)):
            unknown.add(name)
            hint = suggest(name, known)
            if "reference" in columns and column_names.fold(name) in (
                *column_names.LIKELY_ANSWER_NAMES,
                *column_names.POSSIBLE_ANSWER_NAMES,
            ):
                keeping = column_names.how_to_map("reference")
                hint = f"If the import read {name!r} as the reference, import the file again with {keeping}. {hint}"
            problems.add(InputError(f"{user} reads {name!r}, but the cases have no such column", hint=hint), where)
    return unknown


def tasks_of_metrics(suite: Suite, scoring: Scoring) -> dict[str, list[str]]:
    """Return the tasks in which each metric is scored."""
    used = {task: scoring.with_requirements(set(suite.metric_weights(task))) for task in suite.task_tree}
    return {name: [task for task, names in used.items() if name in names] for name in scoring.metrics}


class Coverage:
    """Tracks which metrics apply to which cases, to report what would be left unmeasured."""

    def __init__(self, suite: Suite, scoring: Scoring) -> None:
        self._suite, self._scoring = suite, scoring
        self._tasks = tasks_of_metrics(suite, scoring)
        self._not_applicable: Counter[str] = Counter()
        self._unexpected: dict[str, bool] = defaultdict(bool)  # a case that must be declined needs no reference
        self._unmeasured = self._unchecked = 0
        self._shared: dict[tuple[str, ...], tuple[str, ...]] = {}  # one tuple for all cases with the same metrics
        self.metrics_of_task: dict[str | None, set[str]] = defaultdict(set)

    def add(self, case: Case) -> tuple[str, ...]:
        """Return the metrics that apply to the case. Raise InputError if it cannot be scored."""
        tree, metrics = self._suite.task_tree, self._suite.metrics
        # A case made from a trace may name no task. It then gets the metrics that all tasks share.
        without_task = bool(tree) and not case.task and TRACE_ID in case
        if tree and case.task not in tree and not without_task:
            cause = f"the task {case.task!r} is not in the task tree" if case.task else "the case names no task"
            raise InputError(cause, hint=suggest(case.task or "", tree))
        for name in case.fields.get("metrics", ()):
            if name not in metrics:
                raise InputError(f"the case names {name!r}, which is no metric", hint=suggest(name, metrics))
        names = []
        for name, metric in self._scoring.metrics_for(case):
            if without_task and 0 < len(self._tasks[name]) < len(tree) and not metric.is_automatic:
                continue
            if metric.scorer.applies(case):
                metric.scorer.check(case)
                names.append(name)
            else:
                self._not_applicable[name] += 1
                self._unexpected[name] |= case.kind != "negative" and (bool(case.parent) or not metric.needs_parent)
        self.metrics_of_task[case.task].update(names)
        self._unmeasured += not names
        if names and "checks" in case.fields and not case.parent:  # a variant copies its parent's
            self._unchecked += not _checks_are_applied(case, {metrics[name].scorer for name in names})
        return self._shared.setdefault(tuple(names), tuple(names))

    def review(self, problems: Problems) -> list[str]:
        """Report unused metrics to `problems` and return warnings. Call this after the last case."""
        suite, warnings = self._suite, []
        used = set().union(*self.metrics_of_task.values())
        for name, metric in self._scoring.metrics.items():
            lacking = self._not_applicable[name]
            lack = f"{counted(lacking, 'case')} {'lacks' if lacking == 1 else 'lack'} {metric.scorer.needs}"
            if name not in used and not metric.is_automatic:
                cause = lack if lacking else "its `where`, the task tree or the cases' `metrics` rule all out"
                unmapped = lacking and "reference" in metric.scorer.needs
                hint = (
                    f"If a column holds it, name that: {column_names.how_to_map('reference', 'COLUMN')}."
                    if unmapped
                    else None
                )
                error = InputError(f"metric {name!r} applies to no case: {cause}", hint=hint)
                problems.add(error, suite.at("metrics", name))
            elif self._unexpected[name]:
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
        from gaugeline.scorers import checks

        if all(isinstance(check, checks.Length) for check in checks.parse_checks(case.checks)):
            return True
    return not scorers.isdisjoint(("instructions", "generated_checks", "recurrence", "judge", "pairwise", "python"))


CASES_CHECKED = 200  # for each target, of those that have such a column
WORDS_CHECKED = 50  # of each cell

_QUESTION_COLUMN_NAMES = {
    *column_names.OPTIONS_NAMES,
    *column_names.PASSAGE_NAMES,
    *column_names.LONG_PASSAGE_NAMES,
    *column_names.QUESTION_PART_NAMES,
}


class UnsentColumns:
    """Finds columns that look like part of the question but are not sent to a target.

    It searches the request for each column's text, so it does not matter how a prompt or provider inserts it.
    """

    def __init__(self) -> None:
        self._checked: Counter[str] = Counter()
        self._unsent: dict[str, dict[str, None]] = defaultdict(dict)  # by target
        self._repeated: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, target: Target, case: Case, request: Json) -> None:
        if self._checked[target.name] == CASES_CHECKED or not (columns := _question_columns(tuple(case.fields))):
            return
        self._checked[target.name] += 1
        # A recorded target is sent nothing, and a function is given the whole case.
        if target.provider.answer_columns() or (asked := target.columns()) is None:
            return
        sent = "\n".join(_texts(request))
        for column in columns:
            if column not in asked:
                if not _appears_in(case[column], sent):
                    self._unsent[target.name][column] = None
            elif (
                "input" in asked
                and column_names.fold(column) in column_names.OPTIONS_NAMES
                and _appears_in(case[column], case.input)
            ):
                self._repeated[target.name][column] = None

    def warnings(self) -> list[str]:
        unsent = [
            f"target {target!r} is not sent {', '.join(map(repr, columns))}, which may be part of the question; "
            f"to send a column, name it in the prompt or the request, as in {{{{ {next(iter(columns))} }}}}"
            for target, columns in self._unsent.items()
        ]
        return unsent + [
            f"target {target!r} is sent the options twice: the input holds them, and its template adds {column!r}"
            for target, columns in self._repeated.items()
            for column in columns
        ]


@lru_cache(256)
def _question_columns(columns: tuple[str, ...]) -> list[str]:
    options = [column for series in column_names.choice_column_groups(columns) for column in series]
    return [column for column in columns if column in options or column_names.fold(column) in _QUESTION_COLUMN_NAMES]


def _appears_in(cell: Any, text: str) -> bool:
    words = (word[0] for part in _texts(parse_structure(cell)) for word in re.finditer(r"\w+", part))
    return all(word in text for word in islice(words, WORDS_CHECKED))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        scored = isinstance(value, dict) and all(isinstance(item, int | float) for item in value.values())
        for item in value.values() if isinstance(value, dict) and not scored else value:
            yield from _texts(item)
    elif value is not None:
        yield str(value)
