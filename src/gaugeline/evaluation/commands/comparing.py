"""The commands that set runs side by side."""

from pathlib import Path
from typing import Literal

from gaugeline.core.errors import InputError, counted
from gaugeline.evaluation.terminal import exit_code
from gaugeline.runs.terminal import show_progress
from gaugeline.ui.output import (
    AllowHttp,
    AsJson,
    MaxCost,
    MaxTokens,
    NamedServer,
    echo,
    new_console,
    parse_where,
    show_json,
    show_table,
)


def compare(*runs: str, by: list[str] | None = None, where: list[str] | None = None, json: AsJson = False) -> None:
    """Show where and why a run got better or worse, or rank runs.

    Parameters
    ----------
    runs
        The baseline, then the new run: each an id or its beginning, a name, a baseline, `latest`, or an exported run.
        More runs, or one name that stands for several targets, are ranked.
    by
        Show the difference for each value of this field or column, such as `tags`. Repeat it for more.
    where
        Only cases with FIELD=VALUE. The verdict stays that of all cases.
    """
    from gaugeline.evaluation.service import comparing
    from gaugeline.reports.terminal import show_comparison, show_ranking
    from gaugeline.verdicts.models import Ranking

    with show_progress() as watcher:
        result = comparing.compare(*runs, by=by or (), where=parse_where(where), watcher=watcher)
    if json:
        show_json(result)
    elif isinstance(result, Ranking):
        show_ranking(new_console(), result)
    else:
        show_comparison(new_console(), result, all_slices=bool(by))


def gate(
    base: str,
    candidate: str,
    /,
    *,
    suite: Path | None = None,
    release: str | None = None,
    max_cost: MaxCost = None,
    max_tokens: MaxTokens = None,
    json: AsJson = False,
) -> int:
    """Compare two runs, with the verdict as exit code.

    It is 0 for pass or signed off, 3 for review and 4 for block.

    Parameters
    ----------
    base
        The baseline: an id or its beginning, a name, a baseline, or `latest`.
    candidate
        The new run.
    suite
        Take the rules from this suite instead of the candidate's.
    release
        Take the rules from this earlier verdict on the two runs, given by its id.
    """
    from gaugeline.evaluation.service import comparing
    from gaugeline.reports.terminal import show_comparison

    with show_progress() as watcher:
        comparison = comparing.gate(
            base, candidate, suite=suite, release=release, max_cost=max_cost, max_tokens=max_tokens, watcher=watcher
        )
    if json:
        show_json(comparison)
    else:
        show_comparison(new_console(), comparison, suite=suite)
    return exit_code(comparison)


def report(
    run: str,
    /,
    *,
    out: Path,
    against: str | None = None,
    release: str | None = None,
    language: Literal["en", "zh"] | None = None,
    json: AsJson = False,
) -> None:
    """Write a report on a run, or on a comparison.

    Parameters
    ----------
    run
        An id or its beginning, a name, a baseline, or `latest`.
        A name that stands for several targets ranks them.
    out
        The file. Its suffix gives the format: .html, .md, .xlsx, .csv, .json, .jsonl, or .xml for JUnit.
    against
        The baseline run.
    release
        The id of the verdict whose rules apply. By default the newest on the two runs.
    language
        The report's language. By default that of most cases.
    """
    from gaugeline.evaluation.service import comparing

    with show_progress() as watcher:
        path = comparing.report(run, out, against=against, release=release, language=language, watcher=watcher)
    if json:
        show_json({"report": str(path)})
    else:
        echo(f"Wrote {path}")


def signoff(
    base: str,
    candidate: str,
    /,
    *,
    by: str,
    reason: str,
    rollback: str,
    suite: Path | None = None,
    release: str | None = None,
    server: NamedServer = None,
    allow_http: AllowHttp = False,
    json: AsJson = False,
) -> None:
    """Let a run ship despite its verdict, on record.

    Parameters
    ----------
    base
        The baseline: an id or its beginning, a name, a baseline, `latest`, or an exported run.
    candidate
        The new run.
    by
        Who answers for it.
    reason
        Why it may ship.
    rollback
        How to undo the release.
    suite
        Sign for this suite's rules instead of the candidate's.
    release
        Sign for the rules of this verdict on the two runs, given by its id.
    """
    from gaugeline.evaluation.service import comparing

    if server:
        from gaugeline.evaluation.remote import RemoteRuns

        if suite:
            raise InputError(
                "a server reads no file of yours, so --suite cannot go with --server", hint="Use --release."
            )
        signed = RemoteRuns(server, allow_http).signoff(
            base, candidate, release, by=by, reason=reason, rollback=rollback
        )
    else:
        with show_progress() as watcher:
            signed = comparing.signoff(
                base, candidate, by=by, reason=reason, rollback=rollback, suite=suite, release=release, watcher=watcher
            )
    if json:
        show_json(signed)
    else:
        echo(
            f"Signed off run {signed.candidate} against {signed.base}, with the verdict {signed.verdict}. It may ship."
        )


def list_releases(*, limit: int = 20, json: AsJson = False) -> None:
    """List the newest verdicts.

    Parameters
    ----------
    limit
        How many. By default 20.
    """
    from gaugeline.evaluation.service import overview
    from gaugeline.ui.numbers import points

    result = overview.list_releases(limit=limit)
    if json:
        show_json(result)
        return
    rows = (
        (
            *(each.id, f"{each.at.astimezone():%Y-%m-%d %H:%M}", each.suite),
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

    Parameters
    ----------
    release
        Its id or the beginning of that, or the candidate run.
    """
    from gaugeline.core.suite import VERDICTS
    from gaugeline.evaluation.service import overview
    from gaugeline.reports.models import STATISTICS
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
        echo(
            f"{counted(record.compared, 'case')} compared: {record.regressed:,} regressed, {record.improved:,} improved"
        )
    for case in record.regressions:
        echo(f"  {case.id}  {' '.join(case.input.split())}")
    for finding in sorted(record.rules, key=lambda each: -VERDICTS.index(each.verdict)):
        echo(f"  {finding.verdict:6}  {finding.title or finding.rule}\n          {finding.why}")
    if troubles := record.troubles:
        echo(" · ".join(f"{STATISTICS[name]}: {usage(name, value, None)}" for name, value in troubles.items()))
    echo(f"Change in overall: {points(record.delta)} {points_interval(record.low, record.high)}")
    for each in record.signoffs:
        signed = "A lapsed sign-off" if record.lapsed else "Signed off"
        echo(f"{signed} by {each.by}, {each.at.astimezone():%Y-%m-%d %H:%M} (recorded by {each.actor})")
        echo(f"  Reason: {each.reason}\n  Rollback: {each.rollback}")
    echo(f"Release {record.id} of {record.suite}, {record.at.astimezone():%Y-%m-%d %H:%M}")
    commit = f", at commit {record.commit}" if record.commit else ""
    echo(f"Candidate {record.candidate} against baseline {record.base}{commit}")
