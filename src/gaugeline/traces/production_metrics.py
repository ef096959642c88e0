"""Which of a suite's metrics can score production, where there is no reference and no one says what to decline."""

import inspect
import re
from contextlib import suppress

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, Problems, suggest
from gaugeline.core.jsonio import digest
from gaugeline.core.plugins import load_function
from gaugeline.core.suite import MetricSpec, Suite, TargetSpec
from gaugeline.db.store import Store
from gaugeline.runs.preflight import complete_suite
from gaugeline.runs.validation import tasks_of_metrics
from gaugeline.scorers.builtin.refusal import Refusal
from gaugeline.scorers.scoring import Metric, Scoring
from gaugeline.targets.budget import Budget
from gaugeline.traces.production_models import Sampling

# All that a trace can tell of its question.
_FULLEST = Case({"id": "0", "input": "?", "context": ["."], "history": [{"role": "user", "content": "?"}]})
_FIELDS = ("kind", "task", "source", "service", "name", "model")
_EXPECTATION = re.compile(r"""[."'](references?|expected_calls)\b""")


def for_production(suite: Suite) -> Suite:
    """Without its targets, prompts, cases and gate."""
    tree = {name: task.model_copy(update={"dataset": [], "prompt": None}) for name, task in suite.task_tree.items()}
    targets = {"production": TargetSpec(provider="recorded")}
    return suite.model_copy(update={"targets": targets, "dataset": [], "prompt": None, "gate": None, "task_tree": tree})


def reads_reference(metric: MetricSpec, suite: Suite) -> bool:
    """Whether it is a user's function whose source names the reference."""
    if metric.scorer == "python":
        with suppress(OSError, TypeError):  # it has no source to read
            function = load_function(str(metric.options.get("function")), suite.folder.absolute())
            return bool(_EXPECTATION.search(inspect.getsource(function.call)))
    return False


class ProductionMetrics:
    """Raises InputError if none is left."""

    def __init__(self, suite: Suite, sampling: Sampling, store: Store) -> None:
        problems = Problems()
        with problems.caught():
            sampling.check()
        if sampling.task is not None and sampling.task not in suite.task_tree:
            problems.add(
                InputError(f"the suite has no task {sampling.task!r}", hint=suggest(sampling.task, suite.task_tree))
            )
        self.suite, self.sampling = complete_suite(suite, store, problems), sampling
        self.scoring = Scoring(self.suite, problems)
        problems.raise_any()
        self._tasks = tasks_of_metrics(self.suite, self.scoring)
        self.left_out = {name: why for name, each in self.scoring.metrics.items() if (why := self._lack(name, each))}
        kept = {name: each for name, each in self.scoring.metrics.items() if name not in self.left_out}
        if not kept:
            causes = "".join(f"\n  {name}: {why}" for name, why in self.left_out.items())
            hint = (
                "Add one that needs no reference, such as `citations`, `json` or a judge with the rubric `relevance`."
            )
            raise InputError(
                f"no metric of the suite can score production{causes}", hint=hint, where=suite.at("metrics")
            )
        self.callers = {name: each for metric in kept.values() for name, each in metric.scorer.callers().items()}
        # Which traces a metric scores, and what its judge is shown, decide its trend as much as its options do.
        self.signatures = {
            name: digest([each.signature, each.spec.where, self._tasks[name], each.scorer.waits and sampling.mask])[:16]
            for name, each in kept.items()
        }
        self.refusals = {name: each.scorer for name, each in kept.items() if isinstance(each.scorer, Refusal)}

    def ready(self, budget: Budget | None, *, needs_keys: bool = True) -> None:
        """Raises InputError if a judge cannot be called, or not within the budget."""
        for judge in self.callers.values() if needs_keys else ():
            judge.check_keys()
        if budget:
            budget.check({f"judge {name!r}": judge for name, judge in self.callers.items()})

    def applying(self, case: Case, answer: Answer) -> tuple[str, ...]:
        """A declined request counts as `kind: negative` for `where`, and meets no metric that requires an answer."""
        declined = not all(each.score(case, answer).passed for each in self.refusals.values() or [Refusal()])
        seen, tree = Case(case.fields | {"kind": "negative" if declined else "positive"}), self.suite.task_tree
        names: list[str] = []
        unanswered = set(self.refusals if declined else ())
        for name, metric in self.scoring.wanted(seen):
            if unanswered.intersection(metric.spec.requires):
                unanswered.add(name)
            elif name in self.signatures and metric.scorer.applies(case):
                names += [name] if case.task or len(self._tasks[name]) == len(tree) else []
        return tuple(names)

    def _lack(self, name: str, metric: Metric) -> str | None:
        spec = metric.spec
        if spec.scorer == "pairwise":
            return "needs another answer to compare with"
        if not metric.scorer.applies(_FULLEST):
            return f"needs {metric.scorer.needs}"
        if reads_reference(spec, self.suite):
            return "needs a reference"
        if column := next((each for each in spec.where if each not in _FIELDS), None):
            return f"needs the column {column!r}"
        if "kind" in spec.where and not Case({"kind": "positive"}).matches({"kind": spec.where["kind"]}):
            return "needs to know which requests must be declined"
        if self.suite.task_tree and not self._tasks[name]:
            return "belongs to no task"
        return None
