"""All that can be checked before a case is sent. Nothing is stored or called here."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, Problems, suggest
from gaugeline.core.run import PlannedCase, Selection
from gaugeline.core.suite import Suite
from gaugeline.datasets.sources import OpenDataset, open_dataset
from gaugeline.runner import planning
from gaugeline.runner.names import check_columns, check_names
from gaugeline.runner.target import Prompts, Target
from gaugeline.scorers.scoring import Scoring
from gaugeline.store import Store


class TargetForecast(BaseModel, defer_build=True):
    """Tokens and cost are rough: no tokenizer is asked, and the length of answers is a guess."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    currency: str | None = None


class Forecast(BaseModel, defer_build=True):
    """What a run would do."""

    suite: str
    cases: int
    repeats: int
    metrics: dict[str, int]  # how many of the cases each applies to
    targets: dict[str, TargetForecast]
    warnings: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class Scope:
    """What to check, and which cases to keep."""

    targets: Sequence[str]
    selection: Selection = field(default_factory=Selection)
    keeps: Callable[[int, Case], bool] = lambda dataset, case: True


class Preflight:
    """Faults go to `problems`; the rest is sound only if there are none. `files` holds the datasets open."""

    def __init__(self, suite: Suite, scope: Scope, store: Store, problems: Problems, files: ExitStack) -> None:
        self.suite = suite
        self.scope = scope
        self.scoring = Scoring(suite, problems)
        self.targets: dict[str, Target] = {}
        self.datasets: list[OpenDataset] = []
        self.cases: list[PlannedCase] = []
        self._problems = problems
        self._warnings: list[str] = []
        self._totals = {name: [0.0, 0.0, 0.0, 0.0] for name in scope.targets}  # calls, tokens in and out, cost
        self._unpriced: set[str] = set()
        self._applying: Counter[tuple[str | None, tuple[str, ...]]] = Counter()  # cases by task and metrics
        self._lacking: Counter[str] = Counter()
        self._faults: dict[str, list[InputError]] = defaultdict(list)
        self._fault_counts: Counter[str] = Counter()

        prompts = Prompts(suite, problems)
        for name in scope.targets:
            with problems.caught(suite.at("targets", name)):
                self.targets[name] = Target(suite, name, prompts)
                self.targets[name].provider.check_keys()
        check_names(suite, problems)
        owners = self._open_datasets(store, files)
        if not owners:
            return
        columns = {column for dataset in self.datasets for column in dataset.columns}
        for target in self.targets.values():
            target.provider.match_columns(sorted(columns))
        if all_read := len(owners) == len(suite.dataset_sources):
            missing = check_columns(
                suite, prompts, self.targets.values(), self.scoring, scope.selection, columns, problems
            )
        else:
            missing = set()
        # A missing column was reported once; it need not fail every case as well.
        askable = [
            target
            for target in self.targets.values()
            if missing.isdisjoint(target.provider.answer_columns().union(*(t.variables for t in target.templates)))
        ]
        for index, owner in enumerate(owners):
            self._read_cases(index, owner, askable)
        self._report_faults()
        if all_read and not self._faults and not missing:
            self._check_coverage()
        self._asked = len(self.cases)
        if scope.selection.limit:
            self.cases = planning.limited(self.cases, scope.selection.limit)

    def forecast(self) -> Forecast:
        applying = Counter(name for case in self.cases for name in case.metrics)
        times = self.suite.repeats * len(self.cases) / self._asked
        targets = {}
        for name, target in self.targets.items():
            calls, input_tokens, output_tokens, cost = (total * times for total in self._totals[name])
            targets[name] = TargetForecast(
                calls=round(calls),
                input_tokens=round(input_tokens),
                output_tokens=round(output_tokens),
                cost=None if name in self._unpriced else cost,
                currency=target.provider.currency,
            )
        return Forecast(
            suite=self.suite.name,
            cases=len(self.cases),
            repeats=self.suite.repeats,
            metrics={name: applying[name] for name in self.suite.metrics},
            targets=targets,
            warnings=self._warnings,
        )

    def _open_datasets(self, store: Store, files: ExitStack) -> list[str | None]:
        """Gives the task that names each dataset, if one does."""
        if not self.suite.dataset_sources:
            hint = "Name a file, as in `dataset: cases.jsonl`."
            self._problems.add(InputError("the suite has no dataset", hint=hint), self.suite.at("dataset"))
        owners = []
        for task, source in self.suite.dataset_sources:
            with self._problems.caught(self.suite.at(*(("task_tree", task) if task else ()), "dataset")):
                self.datasets.append(files.enter_context(open_dataset(source, self.suite.folder, store)))
                owners.append(task)
                if count := self.datasets[-1].duplicates:
                    self._warnings.append(f"{self.datasets[-1].name}: {count:,} identical rows are asked only once")
        return owners

    def _read_cases(self, dataset: int, owner: str | None, targets: list[Target]) -> None:
        tree, where = self.suite.task_tree, self.scope.selection.where
        default_task = owner or (next(iter(tree)) if len(tree) == 1 else None)
        for position, case in enumerate(self.datasets[dataset].cases()):
            if default_task:
                case.fields.setdefault("task", default_task)
            try:
                self._check_names(case)
                metrics = self._applying_metrics(case)
                if (not where or case.matches(where)) and self.scope.keeps(dataset, case):
                    self.cases.append(PlannedCase(0, dataset, position, 0, case.id, case.task, case.parent, metrics))
                    for target in targets:
                        self._rehearse(target, case)
            except InputError as error:
                self._fault_counts[error.message] += 1
                if not self._faults[error.message]:
                    error.where = self.datasets[dataset].place(position)
                    self._faults[error.message].append(error)

    def _check_names(self, case: Case) -> None:
        tree = self.suite.task_tree
        if tree and case.task not in tree:
            cause = f"the task {case.task!r} is not in the task tree" if case.task else "the case names no task"
            raise InputError(cause, hint=suggest(case.task or "", tree))
        for name in case.fields.get("metrics", ()):
            if name not in self.suite.metrics:
                raise InputError(f"the case names {name!r}, which is no metric", hint=suggest(name, self.suite.metrics))

    def _applying_metrics(self, case: Case) -> tuple[str, ...]:
        names = []
        for name, metric in self.scoring.wanted(case):
            if metric.scorer.applies(case):
                metric.scorer.check(case)
                names.append(name)
            else:
                self._lacking[name] += 1
        self._applying[case.task, tuple(names)] += 1
        return tuple(names)

    def _rehearse(self, target: Target, case: Case) -> None:
        try:
            estimate = target.provider.estimate(target.request(case))
        except InputError as error:
            raise InputError(f"target {target.name!r}: {error.message}", hint=error.hint) from None
        totals = self._totals[target.name]
        totals[0] += estimate.calls
        totals[1] += estimate.input_tokens
        totals[2] += estimate.output_tokens
        if estimate.cost is None:
            self._unpriced.add(target.name)
        else:
            totals[3] += estimate.cost

    def _report_faults(self) -> None:
        for message, [error] in self._faults.items():
            if others := self._fault_counts[message] - 1:
                error.message += f" (and {others:,} more {'cases' if others > 1 else 'case'})"
            self._problems.add(error)

    def _check_coverage(self) -> None:
        suite, problems = self.suite, self._problems
        in_task: dict[str | None, set[str]] = defaultdict(set)
        for task, names in self._applying:
            in_task[task].update(names)
        used = set().union(*in_task.values())
        for name, metric in self.scoring.metrics.items():
            lack = f"{self._lacking[name]:,} cases lack {metric.scorer.needs}"
            if name not in used:
                cause = (
                    lack if self._lacking[name] else "its `where`, the task tree or the cases' `metrics` rule all out"
                )
                problems.add(InputError(f"metric {name!r} applies to no case: {cause}"), suite.at("metrics", name))
            elif self._lacking[name]:
                self._warnings.append(f"metric {name!r} skips some cases: {lack}")
        for task, spec in suite.task_tree.items():
            if task not in in_task:
                self._warnings.append(f"task {task!r} has no cases, so it and the overall score will be missing")
                continue
            for name in sorted(used.intersection(spec.capabilities) - in_task[task]):
                error = InputError(f"metric {name!r} applies to no case of the task {task!r}")
                problems.add(error, suite.at("task_tree", task, "capabilities", name))
        if unmeasured := sum(count for (_, names), count in self._applying.items() if not names):
            self._warnings.append(f"no metric applies to {unmeasured:,} cases; they are asked but not scored")
        for index, rule in enumerate(suite.gate or ()):
            if rule.task and not suite.task_tree and rule.task not in in_task:
                error = InputError(
                    f"no case has the task {rule.task!r}", hint=suggest(rule.task, filter(None, in_task))
                )
                problems.add(error, suite.at("gate", index, "task"))
        if not self.cases:
            problems.add(InputError("no case is selected", hint="Check --where and --failed-in."))
