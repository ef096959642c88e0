"""One run in brief, or several ranked."""

from itertools import islice

from rich.console import Console

from gaugeline.analysis.shapes import Figure, RunSummary
from gaugeline.cli.views.comparison import show_comparison
from gaugeline.cli.views.parts import MAX_ROWS, add_row, counted, plain, table, top_reasons
from gaugeline.reports import numbers
from gaugeline.reports.sampling import causes, worst


def show_runs(console: Console, summaries: list[RunSummary]) -> None:
    if len(summaries) == 1:
        _show_run(console, summaries[0])
    elif summaries:
        _show_ranking(console, summaries)
    for summary in summaries:
        if summary.comparison:
            console.print()
            show_comparison(console, summary.comparison)


def _show_run(console: Console, run: RunSummary) -> None:
    console.print(plain(f"Run {run.name} ({run.id})" if run.name else f"Run {run.id}", "bold"))
    size = counted(run.cases, "case") + (f" × {run.repeats} repeats" if run.repeats > 1 else "")
    console.print(plain(f"suite {run.suite} · target {run.target} · {', '.join(run.datasets)} · {size}", "dim"))
    console.print()
    scores = table("", "score", "95% interval", "cases", last="top failure reasons")
    add_row(scores, "overall", *_figure(run.overall), _cases(run.scored, run.cases), style="bold")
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
    _show_usage(console, run)
    _show_warnings(console, run)


def _show_ranking(console: Console, runs: list[RunSummary]) -> None:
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
    parts = table("", *(f"{place}." for place in range(1, len(ranked) + 1)))
    for word, figures in (("task", [run.tasks for run in ranked]), ("metric", [run.metrics for run in ranked])):
        for name in islice(dict.fromkeys(name for each in figures for name in each), MAX_ROWS):
            add_row(parts, f"{word} {name}", *(numbers.score(each.get(name, Figure()).score) for each in figures))
    console.print(parts)
    for run in ranked:
        _show_warnings(console, run, f"{_title(run)}: ")


def _title(run: RunSummary) -> str:
    return run.name or f"{run.target} ({run.id})"


def _figure(figure: Figure) -> tuple[str, str]:
    return numbers.score(figure.score), numbers.score_interval(figure.low, figure.high)


def _cases(scored: int, of: int) -> str:
    return f"{scored:,}" if scored == of else f"{scored:,} of {of:,}"


def _show_usage(console: Console, run: RunSummary) -> None:
    for prefix, usage in (("", run.usage), ("judges: ", run.judge_usage)):
        parts = []
        if usage.latency_mean_ms is not None:
            mean, slow = numbers.duration(usage.latency_mean_ms), numbers.duration(usage.latency_p95_ms)
            parts.append(f"latency {mean} mean, {slow} P95")
        if usage.input_tokens is not None or usage.output_tokens is not None:
            parts.append(f"tokens {numbers.count(usage.input_tokens)} in, {numbers.count(usage.output_tokens)} out")
        if usage.cost is not None:
            parts.append(f"cost {numbers.money(usage.cost, usage.currency)}")
        if parts:
            console.print(plain(prefix + " · ".join(parts)))


def _show_warnings(console: Console, run: RunSummary, prefix: str = "") -> None:
    warnings = []
    if run.status != "complete":
        warnings.append(
            f"The run is {run.status.replace('_', ' ')}" + (f": {run.stop_reason}" if run.stop_reason else ".")
        )
    if run.selection.partial:
        warnings.append("Only a part of the suite's cases was asked.")
    if run.errors:
        warnings.append(
            f"{counted(run.errors, 'error')} in {counted(run.answers, 'answer')}: {top_reasons(run.error_reasons)}"
        )
    if run.unscored:
        warnings.append(f"{counted(run.unscored, 'score')} could not be given.")
    if run.usage.unmetered:
        warnings.append(f"{counted(run.usage.unmetered, 'answer')} reported no usage, so totals are too low.")
    for warning in warnings:
        console.print(plain(prefix + warning, "yellow"))
