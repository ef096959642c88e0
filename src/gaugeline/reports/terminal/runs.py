"""One run in brief, or several in order of their scores."""

from math import ceil

from rich.console import Console
from rich.table import Table

from gaugeline.core.errors import counted
from gaugeline.core.jsonio import Json
from gaugeline.core.suite import OVERALL, VERDICTS
from gaugeline.reports import facts
from gaugeline.reports.facts import top_reasons
from gaugeline.reports.sampling import causes, worst
from gaugeline.reports.terminal.comparison import show_conclusion, show_findings
from gaugeline.reports.terminal.explanation import scores_by_name, show_breakdown, show_statistics
from gaugeline.ui import numbers
from gaugeline.ui.terminal import MAX_ROWS, add_row, argument, plain, table
from gaugeline.verdicts.models import Figure, RunSummary

MAX_CLASSES = 8
MAX_TROUBLED = 10  # runs whose troubles are spelled out


def show_runs(console: Console, summaries: list[RunSummary], *, server: str = "") -> None:
    """Verdicts come first and are repeated last. Between them stand the runs' own figures.

    The worst verdict, which is the exit code's, opens the output and ends it.
    """
    comparisons = [summary.comparison for summary in summaries if summary.comparison]
    comparisons.sort(key=lambda each: (each.may_ship, -VERDICTS.index(each.verdict)))
    for comparison in comparisons:
        show_findings(console, comparison)
    runs = [summary for summary in summaries if not summary.anchor] or summaries
    if len(runs) == 1:
        _show_run(console, runs[0])
    elif runs:
        _show_several(console, runs)
    for anchor in (summary for summary in summaries if summary not in runs):
        console.print(plain(f"anchor {_title(anchor)}: {' '.join(_figure(anchor.overall))}"))
        _show_warnings(console, anchor, "anchor: ")
    for comparison in reversed(comparisons):
        console.print()
        show_conclusion(console, comparison, server=server)


def _show_run(console: Console, run: RunSummary) -> None:
    console.print(plain(f"Run {run.name} ({run.id})" if run.name else f"Run {run.id}", "bold"))
    size = counted(run.cases, "case") + (f" × {run.repeats} repeats" if run.repeats > 1 else "")
    console.print(plain(f"suite {run.suite} · target {run.target} · {', '.join(run.datasets)} · {size}", "dim"))
    console.print()
    scores = table("", "score", "95% interval", "cases", last="top failure reasons")
    add_row(scores, "overall", *_figure(run.overall), _cases(run.scored, run.cases), style="bold")
    if run.calibrated and OVERALL in run.calibrated.scores:
        add_row(scores, "  calibrated", *_figure(run.calibrated.scores[OVERALL]))
    if tagged := run.contamination:
        add_row(scores, "  uncontaminated", *_figure(tagged.without), f"{tagged.others:,}")
    if steady := run.consistency:
        add_row(scores, f"  pass@{steady.k}", *_figure(steady.pass_at_k), f"{steady.cases:,}")
        flaky = f"{steady.flaky:,} flaky" if steady.flaky else ""
        add_row(scores, f"  all {steady.k} pass", *_figure(steady.all_k_pass), f"{steady.cases:,}", flaky)
    for name, task in worst(run.tasks, "score", MAX_ROWS):
        add_row(
            scores,
            f"task {name}",
            *_figure(task),
            _cases(task.scored, task.cases),
            top_reasons(causes(task.reasons), 2),
        )
    if len(run.tasks) > MAX_ROWS:
        add_row(scores, f"and {len(run.tasks) - MAX_ROWS:,} more tasks", style="dim")
    for name, metric in run.metrics.items():
        cases = _cases(metric.scored, metric.of)
        add_row(scores, f"metric {name}", *_figure(metric), cases, top_reasons(metric.reasons, 2))
        for detail, value in metric.details.items():
            add_row(scores, f"  {detail}", numbers.score(value), style="dim")
    console.print(scores)
    console.print()
    for name, metric in run.metrics.items():
        if "classes" in metric.tables:
            console.print(_classes(name, metric.tables))
            console.print()
    if not run.comparison:  # else they stand beside the verdict
        console.print(plain("Run statistics", "bold"))
        show_statistics(console, facts.run_statistics(run))
    _show_usage(console, run)
    _show_warnings(console, run)


def _classes(metric: str, tables: Json) -> Table:
    """The weakest classes of a `label` metric, each with what it was most often taken for."""
    rows = table(f"{metric}: class", "precision", "recall", "F1", "cases", last="taken for")
    classes = sorted(tables["classes"].items(), key=lambda item: item[1]["f1"])
    for label, figures in classes[:MAX_CLASSES]:
        given = tables.get("confusion", {}).get(label, {})
        wrong = {
            each or "(none)": ceil(given[each]) for each in sorted(given, key=given.get, reverse=True) if each != label
        }
        shares = (numbers.score(figures[name]) for name in ("precision", "recall", "f1"))
        add_row(rows, label, *shares, numbers.count(figures["cases"]), top_reasons(wrong, 2))
    if len(classes) > MAX_CLASSES:
        add_row(rows, f"and {len(classes) - MAX_CLASSES:,} better ones", style="dim")
    return rows


def _show_several(console: Console, runs: list[RunSummary]) -> None:
    ranked = sorted(runs, key=lambda run: 1 if run.overall.score is None else -run.overall.score)
    ranking = table("run", "overall", "95% interval", "cases", "errors", "P95", "cost")
    for place, run in enumerate(ranked, 1):
        latency, cost = numbers.duration(run.usage.latency_p95_ms), numbers.money(run.usage.cost, run.usage.currency)
        add_row(
            ranking,
            f"{place}. {_title(run)}",
            *_figure(run.overall),
            _cases(run.scored, run.cases),
            f"{run.errors:,}",
            latency,
            cost,
        )
    console.print(ranking)
    console.print()
    calibrated = [run.calibrated and run.calibrated.scores.get(OVERALL) for run in ranked]
    uncontaminated = [run.contamination and run.contamination.without for run in ranked]
    scores = {
        word: [each.score if each else None for each in overall]
        for word, overall in (("calibrated", calibrated), ("uncontaminated", uncontaminated))
        if any(overall)
    }
    scores |= scores_by_name("task", [run.tasks for run in ranked])
    scores |= scores_by_name("metric", [run.metrics for run in ranked])
    show_breakdown(console, [f"{place}." for place in range(1, len(ranked) + 1)], scores)
    troubled = [(run, said) for run in ranked if (said := _troubles(run))]
    if len(troubled) > MAX_TROUBLED:
        troubled.sort(key=lambda each: (each[0].status == "complete", -each[0].errors - each[0].unscored))
    for run, said in troubled[:MAX_TROUBLED]:
        console.print(plain(f"{_title(run)}: {said}", "yellow"))
    if rest := troubled[MAX_TROUBLED:]:
        console.print(plain(f"And {counted(len(rest), 'more run')}: `gaugeline runs show RUN` has each.", "yellow"))
    batch = (runs[0].name or "").rpartition("/")[0]
    named = argument(batch) if batch else " ".join(run.id for run in runs)
    console.print(plain(f"To see which differ beyond noise: gaugeline compare {named}", "dim"), soft_wrap=True)


def _troubles(run: RunSummary) -> str:
    """What went wrong in one of several runs, unless that already stands beside its verdict."""
    counts = [f"{each.line}." for each in facts.run_statistics(run) if each.troubling and each.name != "errors"]
    return "" if run.comparison else " ".join([*map(str, facts.run_caveats(run)), *counts])


def _title(run: RunSummary) -> str:
    return run.name or f"{run.target} ({run.id})"


def _figure(figure: Figure) -> tuple[str, str]:
    return numbers.score(figure.score), numbers.score_interval(figure.low, figure.high)


def _cases(scored: int, of: int) -> str:
    return f"{scored:,}" if scored == of else f"{scored:,} of {of:,}"


def _show_usage(console: Console, run: RunSummary) -> None:
    """What the run statistics leave out: the target's load and tokens, and all that the judges used."""
    for prefix, usage in (("", run.usage), ("judges: ", run.judge_usage)):
        parts = [counted(usage.calls, "call")] if prefix and usage.calls else []
        if prefix and usage.latency_mean_ms is not None:
            mean, slow = numbers.duration(usage.latency_mean_ms), numbers.duration(usage.latency_p95_ms)
            parts.append(f"latency {mean} mean, {slow} P95")
        if usage.concurrency:
            parts.append(f"latency was measured at concurrency {usage.concurrency:,}")
        if usage.input_tokens is not None or usage.output_tokens is not None:
            parts.append(f"tokens {numbers.count(usage.input_tokens)} in, {numbers.count(usage.output_tokens)} out")
        if prefix and usage.cost is not None:
            parts.append(f"cost {numbers.money(usage.cost, usage.currency)}")
        if parts:
            console.print(plain(prefix + " · ".join(parts)))


def _show_warnings(console: Console, run: RunSummary, prefix: str = "") -> None:
    for caveat in () if run.comparison else facts.run_caveats(run):
        console.print(plain(f"{prefix}{caveat}", "yellow"))
