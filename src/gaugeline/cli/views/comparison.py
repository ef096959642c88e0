"""A candidate against its baseline. The verdict comes last, where the eye rests when a command ends."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gaugeline.analysis.shapes import Comparison, Difference
from gaugeline.cli.views.parts import MAX_ROWS, add_row, counted, plain, table, top_reasons
from gaugeline.reports import numbers
from gaugeline.reports.sampling import causes, causes_of_case, spread_changes, worst

MAX_CASES = 5
_COLOURS = {"pass": "green", "review": "yellow", "block": "red"}


def show_comparison(console: Console, comparison: Comparison) -> None:
    console.print(plain(f"Candidate {comparison.candidate} against baseline {comparison.base}", "bold"))
    console.print()
    console.print(_differences(comparison))
    console.print()
    _show_cases(console, comparison)
    console.print()
    verdict = comparison.verdict
    console.print(Text(f"Verdict: {verdict.upper()}", f"bold {_COLOURS[verdict]}"))
    rules = Table.grid(padding=(0, 2))
    rules.add_column(no_wrap=True)
    rules.add_column(overflow="fold")
    for outcome in sorted(comparison.rules, key=lambda outcome: -list(_COLOURS).index(outcome.verdict)):
        why = Text("\n").join([plain(outcome.rule, "bold"), plain(outcome.why)])
        add_row(rules, Text(f"  {outcome.verdict}", _COLOURS[outcome.verdict]), why)
    console.print(rules)


def _differences(comparison: Comparison) -> Table:
    rows = table("", "baseline", "candidate", "change", "95% interval", "cases")
    add_row(rows, "overall", *_cells(comparison.overall), style="bold")
    for name, task in worst(comparison.tasks, "delta", MAX_ROWS):
        add_row(rows, f"task {name}", *_cells(task))
    if len(comparison.tasks) > MAX_ROWS:
        add_row(rows, f"and {len(comparison.tasks) - MAX_ROWS:,} more tasks", style="dim")
    for name, metric in comparison.metrics.items():
        add_row(rows, f"metric {name}", *_cells(metric))
    for name, label in (("latency_mean_ms", "mean latency"), ("latency_p95_ms", "P95 latency"), ("cost", "cost")):
        if (used := comparison.usage.get(name)) and (used.base, used.candidate) != (None, None):
            values = (numbers.usage(name, value, None) for value in (used.base, used.candidate))
            add_row(rows, label, *values, numbers.usage_change(name, used.delta, None), "", f"{used.cases:,}")
    return rows


def _cells(difference: Difference) -> list[str | Text]:
    return [
        numbers.score(difference.base),
        numbers.score(difference.candidate),
        Text(
            numbers.points(difference.delta),
            {"better": "green", "worse": "red", "unclear": ""}[numbers.trend(difference)],
        ),
        numbers.points_interval(difference.low, difference.high),
        f"{difference.cases:,}",
    ]


def _show_cases(console: Console, comparison: Comparison) -> None:
    paired = counted(comparison.paired, "paired case")
    console.print(plain(f"{paired}: {comparison.regressed:,} regressed, {comparison.improved:,} improved"))
    if comparison.worsened:
        console.print(
            plain(f"{counted(len(comparison.worsened), 'case')} that did not pass before lost another metric")
        )
    unpaired = {"added": comparison.added, "removed": comparison.removed, "changed": comparison.changed}
    if parts := [f"{len(ids):,} {word}" for word, ids in unpaired.items() if ids]:
        console.print(plain(f"Cases left out of the differences: {', '.join(parts)}", "yellow"))
    for name, task in sorted(comparison.tasks.items(), key=lambda item: -item[1].regressed)[:MAX_CASES]:
        if task.regressed:
            console.print(plain(f"  {name}: {task.regressed:,} regressed ({top_reasons(causes(task.reasons))})"))
    if not comparison.regressions:
        return
    console.print()
    cases = table("regressed case", last="why it fails now")
    for change in spread_changes(comparison.regressions, MAX_CASES):
        codes = causes_of_case(change.reasons)
        reasons = (f"{metric}: {code}" for metric, code in change.reasons.items() if code in codes)
        add_row(cases, change.case_id, ", ".join(reasons))
    if comparison.regressed > MAX_CASES:
        add_row(cases, f"and {comparison.regressed - MAX_CASES:,} more", style="dim")
    console.print(cases)
