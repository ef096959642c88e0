"""A candidate against its baseline. The verdict comes last, where the eye rests when a command ends."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gaugeline.analysis.shapes import Comparison, Difference
from gaugeline.cli.views.explanation import show_causes, show_layers
from gaugeline.cli.views.parts import (
    MAX_REASONS,
    MAX_ROWS,
    add_row,
    argument,
    conditions,
    grid,
    plain,
    table,
    top_reasons,
)
from gaugeline.core.errors import counted
from gaugeline.core.rule import OVERALL
from gaugeline.reports import numbers
from gaugeline.reports.sampling import causes, causes_of_case, spread_changes, worst

MAX_CASES = 5
_COLOURS = {"pass": "green", "review": "yellow", "block": "red"}


def show_comparison(
    console: Console, comparison: Comparison, *, all_slices: bool = False, suite: Path | None = None, server: str = ""
) -> None:
    """`suite` is the one whose rules were used, if not the candidate's. `server` is options for a hint."""
    explanation = comparison.explanation
    base, candidate = comparison.base_name or comparison.base, comparison.candidate_name or comparison.candidate
    console.print(plain(f"Candidate {candidate} against baseline {base}", "bold"))
    if explanation.where:
        console.print(plain(f"Only cases with {conditions(explanation.where)}. The verdict is of all cases.", "yellow"))
    console.print()
    console.print(_differences(comparison, all_slices))
    console.print()
    show_causes(console, explanation)
    _show_cases(console, comparison)
    console.print()
    if notes := list(_notes(comparison)):
        console.print(Text("\n").join(notes))
        console.print()
    _show_verdict(console, comparison, suite, server)


def _differences(comparison: Comparison, all_slices: bool) -> Table:
    explanation = comparison.explanation
    rows = table("", "baseline", "candidate", "change", "95% interval", "cases")
    add_row(rows, "overall", *_cells(comparison.overall), style="bold")
    if OVERALL in comparison.calibrated:
        add_row(rows, "  calibrated", *_cells(comparison.calibrated[OVERALL]))
    if explanation.contamination:
        add_row(rows, "  uncontaminated", *_cells(explanation.contamination.without))
    if explanation.datasets:
        add_row(rows, "  frozen set", *_cells(explanation.datasets.frozen))
        add_row(rows, "  rolling set", *_cells(explanation.datasets.rolling))
    for name, task in worst(comparison.tasks, "delta", MAX_ROWS):
        add_row(rows, f"task {name}", *_cells(task))
    if len(comparison.tasks) > MAX_ROWS:
        add_row(rows, f"and {len(comparison.tasks) - MAX_ROWS:,} more tasks", style="dim")
    for name, metric in comparison.metrics.items():
        add_row(rows, f"metric {name}", *_cells(metric))
        if name in comparison.corrected:
            add_row(rows, "  corrected by labels", *_cells(comparison.corrected[name]))
        for figure, detail in comparison.details.items():
            if figure.rpartition(".")[0] == name:  # uncoloured, as an error rate is better when it falls
                add_row(rows, f"  {figure.rpartition('.')[2]}", *map(str, _cells(detail)), style="dim")
    for field, slices in explanation.slices.items() if all_slices else ():
        for value, difference in islice(slices.values.items(), MAX_ROWS):
            add_row(rows, f"{field}={value or '(none)'}", *_cells(difference))
        if (rest := max(len(slices.values) - MAX_ROWS, 0) + slices.left_out) > 0:
            add_row(rows, f"and {rest:,} more of {field}", style="dim")
    for name, label in (("latency_mean_ms", "mean latency"), ("latency_p95_ms", "P95 latency"), ("cost", "cost")):
        if (used := comparison.usage.get(name)) and (used.base, used.candidate) != (None, None):
            values = (numbers.usage(name, value, None) for value in (used.base, used.candidate))
            label += ", if run in full" if name == "cost" and comparison.stopped_early else ""
            add_row(rows, label, *values, numbers.usage_change(name, used.delta, None), "", f"{used.cases:,}")
    return rows


def _notes(comparison: Comparison) -> Iterator[Text]:
    """How far the figures can be trusted."""
    if comparison.explanation.overfitting:
        yield plain("Overfitting: the gain is on the frozen set alone, and the rolling set lacks it.", "yellow")
    if saving := comparison.stopped_early:
        share = saving.saved / saving.planned
        yield plain(f"Stopped early after {saving.asked:,} of {saving.planned:,} answers, which saved {share:.0%}.")
    for metric, drift in comparison.judge_drift.items():
        moved = f"{numbers.points(drift.delta)} {numbers.points_interval(drift.low, drift.high)}"
        yield plain(f"The judge of {metric} moved by {moved} on the same answers.")
    if comparison.rejudged:
        yield plain("The baseline was judged again, so that is not in the change.")
    if comparison.overruled:
        yield plain(f"People's labels overruled {counted(len(comparison.overruled), 'regression')}.")
    sensitivity = comparison.sensitivity
    if sensitivity.detectable is not None:
        yield plain(f"These runs detect a drop of {numbers.score(sensitivity.detectable)} points four times in five.")
    if sensitivity.noise_review is not None and sensitivity.noise_block is not None:
        review, block = numbers.chance(sensitivity.noise_review), numbers.chance(sensitivity.noise_block)
        yield plain(f"Noise alone would give review {review} of the time, and block {block}.")
    aim = "To rule out a drop past the margin" if comparison.verdict == "pass" else "To settle it"
    ways = {"case": sensitivity.cases_needed, "repeat": sensitivity.repeats_needed}
    if needed := [counted(number, noun) for noun, number in ways.items() if number]:
        yield plain(f"{aim}: about {', or '.join(needed)}.")


def _show_verdict(console: Console, comparison: Comparison, suite: Path | None, server: str) -> None:
    verdict = comparison.verdict
    console.print(Text(f"Verdict: {verdict.upper()}", f"bold {_COLOURS[verdict]}"))
    rules = Table.grid(padding=(0, 2))
    rules.add_column(no_wrap=True)
    rules.add_column(overflow="fold")
    for outcome in sorted(comparison.rules, key=lambda outcome: -list(_COLOURS).index(outcome.verdict)):
        why = Text("\n").join([plain(outcome.rule, "bold"), plain(outcome.why)])
        add_row(rules, Text(f"  {outcome.verdict}", _COLOURS[outcome.verdict]), why)
    console.print(rules)
    if signoff := comparison.signoff:
        console.print(
            plain(f"Signed off by {signoff.by} on {signoff.at.astimezone():%Y-%m-%d %H:%M}: it may ship.", "bold")
        )
        terms = grid()
        add_row(terms, plain("  reason", "dim"), signoff.reason)
        add_row(terms, plain("  rollback", "dim"), signoff.rollback)
        console.print(terms)
    elif verdict != "pass":
        console.print(plain("To ship it all the same, on record:", "dim"))
        option = f" --suite {argument(str(suite))}" if suite else server
        command = f"gaugeline signoff {comparison.base} {comparison.candidate}{option} --by … --reason … --rollback …"
        console.print(plain(f"  {command}", "dim"), soft_wrap=True)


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
    paired = counted(comparison.overall.cases if comparison.stopped_early else comparison.paired, "paired case")
    console.print(plain(f"{paired}: {comparison.regressed:,} regressed, {comparison.improved:,} improved"))
    if comparison.worsened:
        console.print(
            plain(f"{counted(len(comparison.worsened), 'case')} that did not pass before lost another metric")
        )
    if flaky := comparison.flaky:
        ids = ", ".join(case.case_id for case in flaky[:MAX_REASONS]) + ", …" * (len(flaky) > MAX_REASONS)
        console.print(plain(f"{counted(len(flaky), 'flaky case')}, counted as neither: {ids}"))
    unpaired = {"added": comparison.added, "removed": comparison.removed, "changed": comparison.changed}
    if parts := [f"{len(ids):,} {word}" for word, ids in unpaired.items() if ids]:
        console.print(plain(f"Cases left out of the differences: {', '.join(parts)}", "yellow"))
    for name, task in sorted(comparison.tasks.items(), key=lambda item: -item[1].regressed)[:MAX_CASES]:
        if task.regressed:
            console.print(plain(f"  {name}: {task.regressed:,} regressed ({top_reasons(causes(task.reasons))})"))
    if not comparison.regressions:
        return
    console.print()
    cases = table("regressed case", last="question")
    cases.add_column("why it fails now", overflow="fold")
    for change in spread_changes(comparison.regressions, MAX_CASES):
        codes = causes_of_case(change.reasons)
        reasons = (f"{metric}: {code}" for metric, code in change.reasons.items() if code in codes)
        add_row(cases, change.case_id, change.question or "", ", ".join(reasons))
    if comparison.regressed > MAX_CASES:
        add_row(cases, f"and {comparison.regressed - MAX_CASES:,} more", style="dim")
    console.print(cases)
    console.print()
    show_layers(console, comparison.explanation)
