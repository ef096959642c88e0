"""Checks that whatever a suite names exists: metrics, tasks, fields and columns."""

from collections.abc import Collection, Iterable, Iterator

from gaugeline.core.case import FIELDS
from gaugeline.core.errors import InputError, Location, Problems, suggest
from gaugeline.core.run import Selection
from gaugeline.core.suite import OVERALL, RATES, USAGE_FIGURES, Rule, Suite
from gaugeline.datasets.parsing.names import LIKELY_ANSWER_NAMES, POSSIBLE_ANSWER_NAMES, fold, how_to_map
from gaugeline.runs.rules import check_rules
from gaugeline.runs.target import Prompts, Target
from gaugeline.scorers.completing import built_in_metrics
from gaugeline.scorers.scoring import Scoring

Use = tuple[str, Iterable[str], Location | None]  # who reads which columns, and where the suite says so


def check_names(suite: Suite, problems: Problems) -> None:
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
            place = suite.at("task_tree", each, "capabilities") if each else suite.at("metrics")
            problems.add(InputError("at least one metric needs a weight above 0"), place)
    if sum(target.anchor for target in suite.targets.values()) > 1:
        problems.add(InputError("only one target can be the anchor"), suite.at("targets"))
    if suite.task_tree and not any(task.weight for task in suite.task_tree.values()):
        problems.add(InputError("at least one task needs a weight above 0"), suite.at("task_tree"))


def check_gate(
    suite: Suite, rules: list[Rule], columns: Collection[str], tasks: Iterable[str | None], problems: Problems
) -> None:
    """`columns` and `tasks` are those that the cases have."""
    check_rules(suite, rules, problems, set(filter(None, tasks)))
    uses = [("the rule", rule.where, suite.at("gate", index, "where")) for index, rule in enumerate(rules)]
    check_columns(uses, columns, problems)


def columns_used(
    suite: Suite, prompts: Prompts, targets: Iterable[Target], scoring: Scoring, selection: Selection
) -> Iterator[Use]:
    for target in targets:
        own = target.provider.answer_columns() | (target.provider.columns() or set())
        yield f"target {target.name!r}", own, suite.at("targets", target.name)
        for template in target.templates:
            yield "the prompt", template.required_variables, prompts.places[template.source]
    for name, metric in scoring.metrics.items():
        yield f"metric {name!r}", metric.scorer.columns() or (), suite.at("metrics", name)
        yield f"metric {name!r}", metric.spec.where, suite.at("metrics", name, "where")
    yield "--where", selection.where, None


def check_columns(uses: Iterable[Use], columns: Collection[str], problems: Problems) -> set[str]:
    """Gives the names that were not found."""
    known = [*columns, *(name for name in FIELDS if name not in columns)]
    unknown = set()
    for user, names, place in uses:
        for name in sorted(set(names).difference(known)):
            unknown.add(name)
            hint = suggest(name, known)
            if "reference" in columns and fold(name) in (*LIKELY_ANSWER_NAMES, *POSSIBLE_ANSWER_NAMES):
                keeping = how_to_map("reference")
                hint = f"If the import read {name!r} as the reference, import the file again with {keeping}. {hint}"
            problems.add(InputError(f"{user} reads {name!r}, but the cases have no such column", hint=hint), place)
    return unknown
