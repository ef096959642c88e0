"""What the `gaugeline dataset` commands print."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby, islice, takewhile
from operator import eq
from typing import Any

from gaugeline.core.case import GENERATION_METHOD, GENERATION_MODEL
from gaugeline.core.errors import counted
from gaugeline.core.jsonio import dumps
from gaugeline.datasets import models
from gaugeline.datasets.parsing.values import format_cell
from gaugeline.ui.output import echo, show_table
from gaugeline.ui.terminal import MAX_ROWS, plain

WIDTH = 70
MAX_SHOWN = 20  # findings, matches and the like; --json has all
MAX_IDS_SHOWN = 10
SIGNS = {"added": "+", "changed": "~", "removed": "-"}


def show_imported(result: models.Imported, append: bool) -> None:
    cases = counted(result.cases, "case")
    if append and result.previous:
        skipped = f", skipped {result.skipped:,} that {result.previous} had" if result.skipped else ""
        echo(f"Added {counted(result.added, 'case')}{skipped}: {result.dataset} has {cases}")
    elif result.new:
        echo(f"Stored {result.dataset}: {cases}")
    else:
        echo(f"No new version: {result.dataset} has these {cases}")
        if result.previous != result.dataset:
            echo(f"{result.name} means {result.dataset} again, no longer {result.previous}")
    for tag in result.tags:
        echo(f"{result.name}@{tag} is {result.dataset}")
    if result.read_as:
        _show_use(result.read_as)


def _show_use(use: models.ColumnUsage) -> None:
    facts = {"format": use.format or ""}
    if use.header_row not in (None, 1):
        facts["header"] = f"row {use.header_row}" if use.header_row else "none, so the columns are numbered"
    facts |= {field: f"from {', '.join(columns)}" for field, columns in use.fields.items()}
    facts["other columns"] = ", ".join(use.other_columns[:MAX_ROWS]) + ", …" * (len(use.other_columns) > MAX_ROWS)
    for label, fact in facts.items():
        if fact:
            echo(f"  {label:14} {_line(fact)}")
    for hint in use.hints:
        echo(f"note: {_line(hint)}")


def show_list(result: models.DatasetList) -> None:
    rows = []
    for each in result.datasets:
        tags = ", ".join(tag for version in each.versions for tag in version.tags)
        rows.append((_line(each.dataset), f"{each.cases:,}", f"{len(each.versions):,}", _time(each.created_at), tags))
    empty = "No datasets yet. Store one with `gaugeline dataset import FILE --name NAME`."
    show_table(("dataset", "cases", "versions", "stored", "tags"), rows, empty=empty)


def show_details(result: models.DatasetDetails) -> None:
    echo(f"{_line(result.dataset)}: {counted(result.cases, 'case')}")
    facts = {
        "digest": result.digest,
        "source": result.source,
        "stored": _time(result.created_at) + (f" by {result.author}" if result.author else ""),
        "tags": ", ".join(result.tags),
        "note": result.note,
        "columns": ", ".join(result.columns),
    }
    for label, fact in facts.items():
        if fact:
            echo(f"{label:8} {_line(fact)}")
    for field, counts in result.mix.items():
        echo("")
        rows = [(_line(value), f"{n:,}", f"{n / result.cases:.1%}") for value, n in islice(counts.items(), MAX_ROWS)]
        show_table((field, "cases", "share"), rows, empty="")
        _show_more(len(counts) - MAX_ROWS)
    echo("")
    versions = []
    for each in result.versions:
        name, tags = _line(each.dataset) + " (current)" * each.current, ", ".join(each.tags)
        versions.append((name, f"{each.cases:,}", _time(each.created_at), _line(each.author), tags, _short(each.note)))
    show_table(("version", "cases", "stored", "author", "tags", "note"), versions, empty="")


def show_diff(result: models.DatasetDiff) -> None:
    counts = ", ".join(f"{getattr(result, change):,} {change}" for change in (*SIGNS, "unchanged"))
    echo(f"{result.before} → {result.after}: {counts}{', in another order' if result.reordered else ''}")
    if result.fields:
        echo("Changed fields: " + ", ".join(f"{_line(name)} ×{count:,}" for name, count in result.fields.items()))
    for case in result.cases:
        echo(f"{SIGNS[case.change]} {_line(case.id)}  {_short(case.input)}")
        for name, change in case.fields.items():
            before, after = _spelled(change.before), _spelled(change.after)
            alike = sum(takewhile(bool, map(eq, before, after)))
            # In long values, begin shortly before the first difference.
            start = max(0, alike - WIDTH // 3) if len(before + after) > WIDTH else 0
            echo(f"    {_line(name)}: {_short(before, start)} → {_short(after, start)}")
    _show_more(result.added + result.changed + result.removed - len(result.cases), "raise --limit to list them")


def show_lineage(result: models.Lineage) -> None:
    if not result.datasets:
        echo(f"No dataset is built on {result.subject}")
        return
    if result.kind == "path":
        versions, runs = sum(each.stale for each in result.datasets), sum(run.stale for run in result.runs)
        stale = f"has changed. Stale: {counted(versions, 'version')} and {counted(runs, 'run')}"
        echo(f"{result.subject} {stale}" if result.stale else f"Nothing built on {result.subject} is stale")
    else:
        fresh = "rests on no source that is known to have changed"
        verdict = "is stale: a source has changed" if result.stale else fresh
        echo(f"{result.kind.capitalize()} {result.subject} {verdict}")
    for version in result.datasets:
        tags = f" ({', '.join(version.tags)})" if version.tags else ""
        echo(f"\n{_line(version.dataset)}{tags}: {counted(version.cases, 'case')}{', stale' * version.stale}")
        for step in dict.fromkeys(_steps(version)):
            echo(f"  {_line(step)}")
        for source in version.sources:
            echo(f"  {source.role} {_line(source.path)}: {source.state}")
        for run in result.runs:
            if version.dataset in run.datasets:
                name = f" {run.name}" if run.name else ""
                echo(f"  run {run.id}{name}, {_line(run.target)}, {_time(run.created_at)}{': stale' * run.stale}")


def show_changes(draft: models.Draft, full: bool) -> None:
    rows = []
    for each in draft.changes:
        fields, text = each.result or {}, " ".join(each.input.split())
        how = [str(fields.get(key, "-")) for key in (GENERATION_METHOD, "parent", GENERATION_MODEL)]
        rows.append((each.case, each.change, *how, text if len(text) <= 50 else f"{text[:24]}…{text[-25:]}"))
    show_table(("Case", "Change", "Method", "Parent", "Model", "Input"), rows, empty=f"{draft.name} has no draft.")
    for each in draft.changes:
        shown = ("input", "context", "reference", "expected_calls", "checks") if full else ()
        lines = [f"{key}: {format_cell(key, value)}" for key in shown if (value := (each.result or {}).get(key))]
        lines += [f"failed {each.edit.failure}"] if full and each.edit.failure else []
        lines += [*each.faults, *([f"a newer version has {each.conflict} it"] if each.conflict else [])]
        if lines:
            echo("\n  ".join([f"\n{each.case or each.edit.id}", *(line.replace("\n", "\n    ") for line in lines)]))


def show_lint(result: models.Lint) -> None:
    for check, group in groupby(result.findings, lambda finding: finding.check):
        findings = list(group)
        for finding in findings[:MAX_SHOWN]:
            cases = f"\n  cases: {abbreviate(finding.cases)}" if finding.cases else ""
            echo(f"{finding.level}: {check}: {finding.message}{cases}")
        _show_more(len(findings) - MAX_SHOWN)
    if result.not_checked:
        echo(f"Not checked without --suite: {', '.join(result.not_checked)}")
    errors = sum(finding.level == "error" for finding in result.findings)
    totals = f"{counted(errors, 'error')}, {counted(len(result.findings) - errors, 'warning')}"
    echo(f"The policy {'holds' if result.passed else 'does not hold'} for {counted(result.cases, 'case')}: {totals}")


def show_sample(result: models.Sample) -> None:
    variants = f" and {counted(result.variants, 'variant')}" if result.variants else ""
    echo(f"Stored {result.dataset}: {counted(result.cases, 'case')}{variants} from {result.parent}, seed {result.seed}")
    for column, counts in result.mix.items():
        ranked = sorted(counts, key=lambda value: (-counts[value], value))
        echo(f"  {column}: {abbreviate([f'{value} {counts[value]:,}' for value in ranked])}")
    for unmet in result.unmet[:MAX_SHOWN]:
        quota = f"{unmet.quota} {unmet.value}".strip()
        cause = f"the dataset has {unmet.available:,}"
        if unmet.available >= unmet.wanted:
            cause = "the size and the other quotas leave no choice"
        echo(f"Quota not met: {quota}: wanted {unmet.wanted:,}, got {unmet.got:,}; {cause}")
    _show_more(len(result.unmet) - MAX_SHOWN)


def show_overlap(result: models.Overlap) -> None:
    for match in result.matches[:MAX_SHOWN]:
        closeness = f" ({match.similarity:g})" if match.match == "near" else ""
        echo(f"{match.case_id}: {match.match} match{closeness} at {match.file}:{match.line}\n  {match.passage}")
    _show_more(len(result.matches) - MAX_SHOWN)
    checked = counted(result.cases - len(result.unchecked), "checked case")
    echo(f"Found {len(result.matches):,} of {checked} in {counted(result.files, 'file')}")
    if result.unchecked:
        share, ids = f"{len(result.unchecked):,} of {counted(result.cases, 'case')}", abbreviate(result.unchecked)
        echo(f"Not known to be clean: {share}, too short to tell or only an instruction: {ids}")
    if result.version is None:
        echo("Dry run: nothing was stored")
    elif result.contaminated:
        echo(f"Tagged {counted(len(result.contaminated), 'case')} contaminated and high_risk in {result.dataset}")


def abbreviate(items: Sequence[str]) -> str:
    """List the first few items, and count the rest."""
    rest = len(items) - MAX_IDS_SHOWN
    return ", ".join(items[:MAX_IDS_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")


def _steps(version: models.VersionLink) -> Iterator[str]:
    """Describe each time that the version was derived from another, or read by a connector."""
    for origin in version.origins:
        if origin.parents == [version.dataset]:
            yield f"{origin.method} changed no case"
        elif origin.parents:
            yield f"{origin.method} from {', '.join(origin.parents)}"
        if "connector" in (read := origin.settings):
            yield f"read by {read['connector']} from {read.get('address')}: {dumps(read.get('options'))}"


def _show_more(count: int, advice: str = "--json lists them all") -> None:
    if count > 0:
        echo(f"… and {count:,} more; {advice}")


def _time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def _spelled(value: Any) -> str:
    return "(empty)" if value is None else dumps(value)


def _line(text: str) -> str:
    return plain(text).plain


def _short(text: str, start: int = 0) -> str:
    return "…" * (start > 0) + _line(text[start : start + WIDTH]) + "…" * (len(text) > start + WIDTH)
