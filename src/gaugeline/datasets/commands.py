"""The commands that store and show versions of datasets."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gaugeline.core.errors import InputError, counted
from gaugeline.evaluation.terminal import VERDICT_EXIT_CODES
from gaugeline.ui.output import (
    AsJson,
    HeaderRow,
    Map,
    Sheet,
    With,
    echo,
    parse_map,
    parse_where,
    parse_with,
    show_json,
    show_table,
    warn,
)


def import_(
    file: str,
    /,
    *,
    name: str,
    map: Map = None,
    sheet: Sheet = None,
    header_row: HeaderRow = None,
    tag: list[str] | None = None,
    note: str = "",
    author: str | None = None,
    source: str | None = None,
    append: bool = False,
    corpus: list[Path] | None = None,
    connector: Annotated[str | None, Parameter(name="--from")] = None,
    options: With = None,
    json: AsJson = False,
) -> None:
    """Store a file of cases as a version. The same cases again make no new one.

    Parameters
    ----------
    file
        The file of cases; or, with --from, the address to read them from.
    name
        The dataset's name.
    tag
        Freeze the version as NAME@TAG. May be repeated.
    note
        What changed, and why.
    author
        By default, you.
    source
        Where the cases came from, in words. By default the file.
    append
        Add the cases to the current version, instead of replacing it.
    corpus
        A file or folder that the cases were written from, for `lineage`. May be repeated.
    connector
        Read from another system: sql, alldata, coze-loop or a plug-in.
    """
    from gaugeline.datasets.service import versions
    from gaugeline.datasets.terminal import show_imported

    result = versions.import_dataset(
        file,
        name=name,
        map=parse_map(map),
        sheet=sheet,
        header_row=header_row,
        tags=tag or (),
        note=note,
        author=author,
        source=source,
        append=append,
        corpus=corpus or (),
        connector=connector,
        options=parse_with(options),
    )
    warn(result.warnings)
    if json:
        show_json(result)
    else:
        show_imported(result, append)


def export(dataset: str, /, *, out: Path, to: str | None = None, json: AsJson = False) -> None:
    """Write a version's cases to a file.

    Parameters
    ----------
    dataset
        NAME, NAME@NUMBER or NAME@TAG.
    out
        The file to write. Its extension decides the format.
    to
        Write it as another system reads it: coze-loop or a plug-in.
    """
    from gaugeline.datasets.service import versions

    result = versions.export_dataset(dataset, out=out, connector=to)
    warn(result.warnings)
    if json:
        show_json(result)
    else:
        echo(f"Wrote {counted(result.cases, 'case')} of {result.dataset} to {result.path}")


def list_(*, json: AsJson = False) -> None:
    """List the datasets."""
    from gaugeline.datasets.service import versions
    from gaugeline.datasets.terminal import show_list

    (show_json if json else show_list)(versions.list_datasets())


def show(dataset: str, /, *, json: AsJson = False) -> None:
    """Show a version's mix of cases, and the other versions.

    Parameters
    ----------
    dataset
        NAME, NAME@NUMBER or NAME@TAG.
    """
    from gaugeline.datasets.service import versions
    from gaugeline.datasets.terminal import show_details

    (show_json if json else show_details)(versions.show_dataset(dataset))


def diff(
    before: str,
    after: str,
    /,
    *,
    map: Map = None,
    sheet: Sheet = None,
    header_row: HeaderRow = None,
    limit: int = 20,
    json: AsJson = False,
) -> None:
    """Show the cases and fields that differ.

    Parameters
    ----------
    before
        NAME, NAME@NUMBER, NAME@TAG or a file.
    after
        Likewise.
    limit
        How many added, changed and removed cases to list, each. By default 20.
    """
    from gaugeline.datasets.service import versions
    from gaugeline.datasets.terminal import show_diff

    result = versions.diff_datasets(before, after, map=parse_map(map), sheet=sheet, header_row=header_row, limit=limit)
    (show_json if json else show_diff)(result)


def tag(dataset: str, tag: str, /, *, json: AsJson = False) -> None:
    """Freeze a version under a tag, which never moves.

    Parameters
    ----------
    dataset
        NAME or NAME@NUMBER.
    tag
        Such as baseline_2027_01.
    """
    from gaugeline.datasets.service import versions

    result = versions.tag_dataset(dataset, tag)
    if json:
        show_json(result)
    else:
        echo(f"{result.name}@{tag} is {result.dataset}")


def lineage(subject: str, /, *, json: AsJson = False) -> None:
    """Show what a run or dataset is built on, or what is stale since a file or corpus changed.

    Parameters
    ----------
    subject
        A dataset or version, a file or folder, or a run.
    """
    from gaugeline.datasets.terminal import show_lineage
    from gaugeline.evaluation.service import runs as versions

    (show_json if json else show_lineage)(versions.lineage(subject))


def draft(name: str, /, *, where: list[str] | None = None, full: bool = False, json: AsJson = False) -> None:
    """Show the changes that wait in a dataset's draft.

    Parameters
    ----------
    name
        The dataset.
    where
        Only cases with FIELD=VALUE, such as generation_method=paraphrase. May be repeated.
    full
        Show each case's input, documents and expectation whole.
    """
    from gaugeline.core.case import GENERATION_METHOD, GENERATION_MODEL
    from gaugeline.datasets.drafts import format_cell
    from gaugeline.datasets.service.drafts import show_draft

    found = show_draft(name, where=parse_where(where))
    if json:
        show_json(found)
        return
    rows = []
    for each in found.changes:
        fields, text = each.result or {}, " ".join(each.input.split())
        how = [str(fields.get(key, "-")) for key in (GENERATION_METHOD, "parent", GENERATION_MODEL)]
        rows.append((each.case, each.change, *how, text if len(text) <= 50 else f"{text[:24]}…{text[-25:]}"))
    show_table(("Case", "Change", "Method", "Parent", "Model", "Input"), rows, empty=f"{found.name} has no draft.")
    for each in found.changes:
        shown = ("input", "context", "reference", "expected_calls", "checks") if full else ()
        lines = [f"{key}: {format_cell(key, value)}" for key in shown if (value := (each.result or {}).get(key))]
        lines += [f"failed {each.edit.failure}"] if full and each.edit.failure else []
        lines += [*each.faults, *([f"a newer version has {each.conflict} it"] if each.conflict else [])]
        if lines:
            echo("\n  ".join([f"\n{each.case or each.edit.id}", *(line.replace("\n", "\n    ") for line in lines)]))


def commit(
    name: str, /, *, case: list[str] | None = None, where: list[str] | None = None, note: str = "", json: AsJson = False
) -> None:
    """Make a draft, or a part of it, the dataset's next version.

    Parameters
    ----------
    name
        The dataset.
    case
        Only this case. May be repeated.
    where
        Only cases with FIELD=VALUE. May be repeated.
    note
        What changed, and why.
    """
    from gaugeline.datasets.service.drafts import commit_draft, draft_sizes

    stored = commit_draft(name, note=note, cases=case or (), where=parse_where(where))
    if json:
        show_json(stored)
        return
    left = draft_sizes().get(stored.name)
    echo(
        f"Stored {stored.dataset}: {counted(stored.cases, 'case')}" + (f"; {left:,} left in the draft" if left else "")
    )
    echo(f"To run them, a suite says `dataset: {stored.name}`. One that names a file goes on reading that file.")


def discard(
    name: str, /, *, case: list[str] | None = None, where: list[str] | None = None, json: AsJson = False
) -> None:
    """Drop a draft, or a part of it.

    Parameters
    ----------
    name
        The dataset.
    case
        Only this case. May be repeated.
    where
        Only cases with FIELD=VALUE. May be repeated.
    """
    from gaugeline.datasets.service.drafts import discard_draft

    left = discard_draft(name, cases=case or (), where=parse_where(where))
    if json:
        show_json(left)
    else:
        echo(f"{counted(len(left.changes), 'change')} left in the draft of {left.name}")


MAX_SHOWN = 20  # of findings, matches and the like; --json has all
MAX_IDS_SHOWN = 10


def lint(
    dataset: str,
    /,
    *,
    suite: str | None = None,
    policy: str | None = None,
    map: Map = None,
    sheet: Sheet = None,
    header_row: HeaderRow = None,
    json: AsJson = False,
) -> int:
    """Check the mix of cases, their coverage and their duplicates. Exits with 4 if the policy does not hold.

    Parameters
    ----------
    dataset
        A stored dataset, a file of cases, or a suite.
    suite
        The suite whose task tree and metrics the cases must serve.
    policy
        A YAML file that changes what is demanded.
    """
    from gaugeline.datasets.service.quality import lint_dataset

    result = lint_dataset(dataset, suite=suite, policy=policy, map=parse_map(map), sheet=sheet, header_row=header_row)
    warn(result.warnings)
    if json:
        show_json(result)
    else:
        for check, group in groupby(result.findings, lambda finding: finding.check):
            findings = list(group)
            for finding in findings[:MAX_SHOWN]:
                cases = f"\n  cases: {_abbreviate(finding.cases)}" if finding.cases else ""
                echo(f"{finding.level}: {check}: {finding.message}{cases}")
            _say_rest(findings)
        if result.not_checked:
            echo(f"Not checked without --suite: {', '.join(result.not_checked)}")
        errors = sum(finding.level == "error" for finding in result.findings)
        totals = f"{counted(errors, 'error')}, {counted(len(result.findings) - errors, 'warning')}"
        echo(
            f"The policy {'holds' if result.passed else 'does not hold'} for {counted(result.cases, 'case')}: {totals}"
        )
    return VERDICT_EXIT_CODES["pass" if result.passed else "block"]


def sample(
    dataset: str,
    /,
    *,
    name: str,
    size: int,
    seed: int = 0,
    task: list[str] | None = None,
    tag: list[str] | None = None,
    mix: list[str] | None = None,
    intent: str | None = None,
    cap: str | None = None,
    floor: str | None = None,
    valuable: list[str] | None = None,
    map: Map = None,
    sheet: Sheet = None,
    header_row: HeaderRow = None,
    json: AsJson = False,
) -> None:
    """Draw a stratified sample, and store it under a name. An amount is a number of cases, or a share such as 20%.

    Parameters
    ----------
    dataset
        A stored dataset, or a file of cases.
    name
        The sample's name.
    size
        How many cases. Their variants come on top.
    seed
        The same seed draws the same cases. By default 0.
    task
        TASK=AMOUNT: exactly so many of this task.
    tag
        TAG=AMOUNT: at least so many with this tag.
    mix
        SOURCE=SHARE, by default production=60,backflow=20,manual=10,adversarial=10. `none` keeps the dataset's own.
    intent
        The column that holds each case's intent. By default `intent`, if there is one.
    cap
        At most this amount of any intent.
    floor
        At least this amount of every intent.
    valuable
        INTENT=AMOUNT: at least so many of this intent.
    """
    from gaugeline.datasets.service.quality import sample_dataset

    result = sample_dataset(
        dataset,
        name=name,
        size=size,
        seed=seed,
        tasks=_amounts(task, "--task"),
        tags=_amounts(tag, "--tag"),
        mix=None if mix is None else {} if mix == ["none"] else _amounts(mix, "--mix"),
        intent=intent,
        cap=cap,
        floor=floor,
        valuable=_amounts(valuable, "--valuable"),
        map=parse_map(map),
        sheet=sheet,
        header_row=header_row,
    )
    warn(result.warnings)
    if json:
        show_json(result)
        return
    variants = f" and {counted(result.variants, 'variant')}" if result.variants else ""
    echo(f"Stored {result.dataset}: {counted(result.cases, 'case')}{variants} from {result.parent}, seed {result.seed}")
    for column, counts in result.mix.items():
        ranked = sorted(counts, key=lambda value: (-counts[value], value))
        echo(f"  {column}: {_abbreviate([f'{value} {counts[value]:,}' for value in ranked])}")
    for unmet in result.unmet[:MAX_SHOWN]:
        quota = f"{unmet.quota} {unmet.value}".strip()
        cause = f"the dataset has {unmet.available:,}"
        if unmet.available >= unmet.wanted:
            cause = "the size and the other quotas leave no choice"
        echo(f"Quota not met: {quota}: wanted {unmet.wanted:,}, got {unmet.got:,}; {cause}")
    _say_rest(result.unmet)


def overlap(
    dataset: str,
    corpus: str,
    /,
    *,
    name: str | None = None,
    column: str = "input",
    similarity: float = 85,
    dry_run: bool = False,
    map: Map = None,
    sheet: Sheet = None,
    header_row: HeaderRow = None,
    json: AsJson = False,
) -> None:
    """Find the cases that stand in a training corpus, and tag them in a new version.

    Parameters
    ----------
    dataset
        A stored dataset, or a file of cases.
    corpus
        A file or a folder of text or JSONL, which may be gzipped.
    name
        Store the tagged cases under this name. By default the dataset's own.
    column
        What to look for, such as `context` or `reference`. By default `input`.
    similarity
        How alike a near match must be, from 80 to 100. By default 85.
    dry_run
        Show the matches, and store nothing.
    """
    from gaugeline.datasets.service.quality import check_overlap

    result = check_overlap(
        dataset,
        corpus,
        name=name,
        column=column,
        similarity=similarity,
        dry_run=dry_run,
        map=parse_map(map),
        sheet=sheet,
        header_row=header_row,
    )
    warn(result.warnings)
    if result.skipped_files:
        warn([f"not searched, as they hold no text: {_abbreviate(result.skipped_files)}"])
    if json:
        show_json(result)
        return
    for match in result.matches[:MAX_SHOWN]:
        closeness = f" ({match.similarity:g})" if match.match == "near" else ""
        echo(f"{match.case_id}: {match.match} match{closeness} at {match.file}:{match.line}\n  {match.passage}")
    _say_rest(result.matches)
    checked = counted(result.cases - len(result.unchecked), "checked case")
    echo(f"Found {len(result.matches):,} of {checked} in {counted(result.files, 'file')}")
    if result.unchecked:
        unknown = f"{len(result.unchecked):,} of {counted(result.cases, 'case')}"
        echo(
            f"Not known to be clean: {unknown}, too short to tell or only an instruction: {_abbreviate(result.unchecked)}"
        )
    if dry_run:
        echo("Dry run: nothing was stored")
    elif result.contaminated:
        echo(f"Tagged {counted(len(result.contaminated), 'case')} contaminated and high_risk in {result.dataset}")


def _amounts(given: Sequence[str] | None, option: str) -> dict[str, str]:
    amounts: dict[str, str] = {}
    for text in given or ():
        # A comma parts two pairs only after an amount, so a name may hold one.
        for pair in re.sub(r"(=[\s\d.]+[%％]?)\s*[,，]", "\\1\0", text.replace("＝", "=")).rstrip("\0").split("\0"):
            value, _, amount = (part.strip() for part in pair.rpartition("="))
            if not value:
                raise InputError(f"{option} {text!r} is not NAME=AMOUNT", hint=f"For example: {option} NAME=20%")
            if value.casefold() in (known.casefold() for known in amounts):
                raise InputError(f"{option} names {value!r} twice")
            amounts[value] = amount
    return amounts


def _abbreviate(items: Sequence[str]) -> str:
    rest = len(items) - MAX_IDS_SHOWN
    return ", ".join(items[:MAX_IDS_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")


def _say_rest(items: Sequence[object]) -> None:
    if len(items) > MAX_SHOWN:
        echo(f"and {len(items) - MAX_SHOWN:,} more; --json lists them all")
