"""A candidate against its baseline: the verdict and its cause, the cases, the rules, and then the figures."""

from itertools import islice
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gaugeline.core.errors import counted
from gaugeline.core.suite import OVERALL
from gaugeline.reports import facts
from gaugeline.reports.sampling import causes, worst
from gaugeline.reports.terminal.explanation import show_causes, show_layers, show_statistics
from gaugeline.ui import numbers
from gaugeline.ui.terminal import MAX_REASONS, MAX_ROWS, add_row, argument, conditions, grid, plain, sentences, table
from gaugeline.verdicts.models import Comparison, Difference

MAX_CASES = 5
_COLOURS = {"pass": "green", "review": "yellow", "block": "red"}


def show_comparison(
    console: Console, comparison: Comparison, *, all_slices: bool = False, suite: Path | None = None
) -> None:
    """`suite` is the one whose rules were used, if not the candidate's."""
    show_findings(console, comparison, all_slices=all_slices)
    show_conclusion(console, comparison, suite=suite)


def show_findings(console: Console, comparison: Comparison, *, all_slices: bool = False) -> None:
    explanation, found = comparison.explanation, facts.findings(comparison, MAX_CASES)
    _show_verdict(console, comparison)
    if explanation.where:
        console.print(plain(f"Only cases with {conditions(explanation.where)}. The verdict is of all cases.", "yellow"))
    console.print()
    _show_cases(console, comparison, found)
    _show_rules(console, comparison)
    console.print(plain("Run statistics, baseline → candidate", "bold"))
    show_statistics(console, facts.statistics(comparison))
    for note in found.caveats:
        console.print(sentences(note.line, "yellow"))
    console.print()
    console.print(_differences(comparison, all_slices))
    console.print()
    show_causes(console, explanation)
    if notes := facts.sensitivity(comparison):
        console.print(*(sentences(note.line) for note in notes), "", sep="\n")


def show_conclusion(console: Console, comparison: Comparison, *, suite: Path | None = None, server: str = "") -> None:
    """Repeats the verdict at the end, because its first showing has scrolled away by then.

    `suite` and `server` complete the hint on signing off.
    """
    _show_verdict(console, comparison)
    if signoff := comparison.signoff:
        terms = grid()
        add_row(terms, plain("  reason", "dim"), signoff.reason)
        add_row(terms, plain("  rollback", "dim"), signoff.rollback)
        console.print(terms)
    elif comparison.verdict != "pass":
        console.print(plain("To ship it all the same, on record:", "dim"))
        option = f" --suite {argument(str(suite))}" if suite else server
        command = f"gaugeline signoff {comparison.base} {comparison.candidate}{option} --by … --reason … --rollback …"
        console.print(plain(f"  {command}", "dim"), soft_wrap=True)


def _show_verdict(console: Console, comparison: Comparison) -> None:
    base, candidate = comparison.base_name or comparison.base, comparison.candidate_name or comparison.candidate
    verdict = Text(f"Verdict: {comparison.verdict.upper()}", f"bold {_COLOURS[comparison.verdict]}")
    console.print(Text.assemble(verdict, plain(f" (candidate {candidate} against baseline {base})")))
    console.print(plain(comparison.headline, "bold"))
    if note := facts.record_note(comparison):
        console.print(sentences(note, "yellow"))
    if signoff := comparison.signoff:
        console.print(plain(f"Signed off by {signoff.by} on {signoff.at.astimezone():%Y-%m-%d %H:%M}: it may ship."))


def _show_cases(console: Console, comparison: Comparison, found: facts.Findings) -> None:
    console.print(sentences(found.counts[:1]))
    for name, task in sorted(comparison.tasks.items(), key=lambda item: -item[1].regressed)[:MAX_CASES]:
        if task.regressed:
            reasons = facts.top_reasons(causes(task.reasons))
            console.print(plain(f"  task {name}: {task.regressed:,} regressed ({reasons})"))
    for line in found.counts[1:]:
        console.print(sentences([line]))
    intermittent = {change.candidate_slot for change in comparison.intermittent}
    if flaky := [case.case_id for case in comparison.flaky if case.candidate_slot not in intermittent]:
        ids = ", ".join(flaky[:MAX_REASONS]) + ", …" * (len(flaky) > MAX_REASONS)
        console.print(plain(f"{counted(len(flaky), 'flaky case')}, counted as neither: {ids}"))
    console.print()
    if not found.cases:
        return
    cases = table("case that got worse", last="question")
    cases.add_column("why it fails now", overflow="fold")
    for each in found.cases:
        label = "" if each.kind == "regressed" else f" ({each.kind})"
        add_row(cases, each.change.case_id, each.change.question or "", each.reasons + label)
    if found.more:
        add_row(cases, f"and {found.more:,} more", style="dim")
    console.print(cases)
    console.print()
    show_layers(console, comparison.explanation)


def _show_rules(console: Console, comparison: Comparison) -> None:
    rules = Table.grid(padding=(0, 2))
    rules.add_column(no_wrap=True)
    rules.add_column(overflow="fold")
    for outcome in facts.outcomes(comparison):
        lines = [plain(str(facts.title(outcome)), "bold"), plain(outcome.why), plain(outcome.rule, "dim")]
        add_row(rules, Text(f"  {outcome.verdict}", _COLOURS[outcome.verdict]), Text("\n").join(lines))
    if rules.row_count:
        console.print(plain("Rules and safeguards", "bold"))
        console.print(rules)
        console.print()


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
    return rows


def _cells(difference: Difference) -> list[str | Text]:
    return [
        numbers.score(difference.base),
        numbers.score(difference.candidate),
        Text(
            numbers.points(difference.delta),
            {"better": "green", "worse": "red", "unclear": ""}[difference.trend],
        ),
        numbers.points_interval(difference.low, difference.high),
        f"{difference.cases:,}",
    ]
