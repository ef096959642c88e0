"""The commands that compare runs, gate and sign off releases, and show recorded verdicts."""

from pathlib import Path

from gaugeline.core.errors import counted
from gaugeline.core.parameters import command_options
from gaugeline.evaluation.options import CompareOptions, GateOptions, RemoteSignoffOptions, ReportOptions
from gaugeline.evaluation.terminal import RunName, exit_code, local_time, show
from gaugeline.runs.terminal import show_progress
from gaugeline.ui.commands import CommandGroup
from gaugeline.ui.output import AsJson, echo, new_console, parse_where, show_json, show_table


@command_options
def compare(*runs: str, options: CompareOptions, where: list[str] | None = None, json: AsJson = False) -> None:
    """Show where and why a run got better or worse, or rank runs.

    Args:
        runs: The baseline, then the new run: each an id or id prefix, a name, a baseline, `latest`, or an exported run.
            More runs, or one name that matches several targets, are ranked.
        where: Show only the cases with FIELD=VALUE. The verdict is still on all cases.
    """
    from gaugeline.evaluation.service import comparing
    from gaugeline.reports.terminal import show_comparison, show_ranking
    from gaugeline.verdicts.models import Ranking

    with show_progress() as watcher:
        result = comparing.compare(*runs, options=options, where=parse_where(where), watcher=watcher)
    if json:
        show_json(result)
    elif isinstance(result, Ranking):
        show_ranking(new_console(), result)
    else:
        show_comparison(new_console(), result, all_slices=bool(options.by))


@command_options
def gate(base: RunName, candidate: RunName, /, *, options: GateOptions, json: AsJson = False) -> int:
    """Compare two runs, with the verdict as exit code.

    The baseline comes first. The exit code is 0 for pass or signed off, 3 for review and 4 for block.
    """
    from gaugeline.evaluation.service import comparing
    from gaugeline.reports.terminal import show_comparison

    with show_progress() as watcher:
        comparison = comparing.gate(base, candidate, options=options, watcher=watcher)
    if json:
        show_json(comparison)
    else:
        show_comparison(new_console(), comparison, suite=options.suite)
    return exit_code(comparison)


@command_options
def report(run: str, /, *, out: Path, options: ReportOptions, json: AsJson = False) -> None:
    """Write a report on a run, or on a comparison.

    Args:
        run: A run's id or id prefix, its name, a baseline, `latest`, or an exported run. A name that matches several
            targets ranks them.
        out: The file. Its suffix gives the format: .html, .md, .xlsx, .csv, .json, .jsonl, or .xml for JUnit.
    """
    from gaugeline.evaluation.service import comparing

    with show_progress() as watcher:
        path = comparing.report(run, out, options=options, watcher=watcher)
    show({"report": str(path)}, json, f"Wrote {path}")


@command_options
def signoff(base: RunName, candidate: RunName, /, *, options: RemoteSignoffOptions, json: AsJson = False) -> None:
    """Let a run ship despite its verdict, on record."""
    from gaugeline.evaluation.remote import RemoteRuns
    from gaugeline.evaluation.service import comparing

    if options.server:
        signed = RemoteRuns(options.server, options.allow_http).signoff(base, candidate, options)
    else:
        with show_progress() as watcher:
            signed = comparing.sign_off(base, candidate, options, watcher, None)
    runs = f"run {signed.candidate} against {signed.base}"
    show(signed, json, f"Signed off {runs}, with the verdict {signed.verdict}. It may ship.")


def list_releases(*, limit: int = 20, json: AsJson = False) -> None:
    """List the newest verdicts.

    Args:
        limit: How many. By default 20.
    """
    from gaugeline.evaluation.service import overview
    from gaugeline.ui.numbers import points

    result = overview.list_releases(limit=limit)
    if json:
        show_json(result)
        return
    rows = (
        (
            *(each.id, local_time(each.at), each.suite),
            *(each.base_name or each.base, each.candidate_name or each.candidate, points(each.delta), each.state),
            " ".join(each.valid_signoff.by.split()) if each.valid_signoff else "",
            " ".join(each.headline.split()),
        )
        for each in result.releases
    )
    headers = ("id", "time", "suite", "baseline", "candidate", "change", "verdict", "signed off by", "why")
    show_table(headers, rows, empty="No verdicts yet. `gaugeline gate RUN RUN` gives one.")


def show_release(release: str, /, *, json: AsJson = False) -> None:
    """Show one verdict, with its rules and sign-offs.

    Args:
        release: The verdict's id or id prefix, or the candidate run.
    """
    from gaugeline.core.suite import VERDICTS
    from gaugeline.evaluation.service import overview
    from gaugeline.reports.wording import STATISTICS
    from gaugeline.ui.numbers import points, points_interval, usage

    record = overview.show_release(release)
    if json:
        show_json(record)
        return
    base, candidate = record.base_name or record.base, record.candidate_name or record.candidate
    echo(f"Verdict: {record.state.upper()} (candidate {candidate} against baseline {base})")
    for line in filter(None, [record.headline, record.note]):
        echo(line)
    if record.replaced_by:
        echo(f"The candidate's current verdict is release {record.replaced_by}.")
    if record.compared is not None:
        changes = f"{record.regressed:,} regressed, {record.improved:,} improved"
        echo(f"{counted(record.compared, 'case')} compared: {changes}")
    for case in record.regressions:
        echo(f"  {case.id}  {' '.join(case.input.split())}")
    for finding in sorted(record.rules, key=lambda each: -VERDICTS.index(each.verdict)):
        echo(f"  {finding.verdict:6}  {finding.title or finding.rule}\n          {finding.why}")
    if troubles := record.troubles:
        echo(" · ".join(f"{STATISTICS[name]}: {usage(name, value, None)}" for name, value in troubles.items()))
    echo(f"Change in overall: {points(record.delta)} {points_interval(record.low, record.high)}")
    for each in record.signoffs:
        signed = "A lapsed sign-off" if record.lapsed else "Signed off"
        echo(f"{signed} by {each.by}, {local_time(each.at)} (recorded by {each.actor})")
        echo(f"  Reason: {each.reason}\n  Rollback: {each.rollback}")
    echo(f"Release {record.id} of {record.suite}, {local_time(record.at)}")
    commit = f", at commit {record.commit}" if record.commit else ""
    echo(f"Candidate {record.candidate} against baseline {record.base}{commit}")


RELEASES = CommandGroup("List and show past verdicts and sign-offs.", list=list_releases, show=show_release)
