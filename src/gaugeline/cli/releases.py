"""The commands that sign a release off, and show the record of verdicts."""

from pathlib import Path

from gaugeline.cli.options import (
    AllowHttp,
    NamedServer,
)
from gaugeline.cli.output import AsJson, say, show_json, show_table
from gaugeline.cli.progress import shown_progress
from gaugeline.core.errors import InputError


def signoff(
    base: str,
    candidate: str,
    /,
    *,
    by: str,
    reason: str,
    rollback: str,
    suite: Path | None = None,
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
    """
    from gaugeline.api import releases

    if server:
        from gaugeline.api.remote_runs import RemoteRuns

        if suite:
            raise InputError("a server signs for the candidate's own rules, so --suite cannot go with --server")
        signed = RemoteRuns(server, allow_http).signoff(base, candidate, by=by, reason=reason, rollback=rollback)
    else:
        with shown_progress() as watcher:
            signed = releases.signoff(
                base, candidate, by=by, reason=reason, rollback=rollback, suite=suite, watcher=watcher
            )
    if json:
        show_json(signed)
    else:
        say(f"Signed off run {signed.candidate} against {signed.base}, with the verdict {signed.verdict}. It may ship.")


def list_releases(*, limit: int = 20, json: AsJson = False) -> None:
    """List the newest verdicts.

    Parameters
    ----------
    limit
        How many. By default 20.
    """
    from gaugeline.api import releases
    from gaugeline.reports.numbers import points

    result = releases.list_releases(limit=limit)
    if json:
        show_json(result)
        return
    rows = (
        (
            *(each.id, f"{each.at.astimezone():%Y-%m-%d %H:%M}", each.suite),
            *(each.base_name or each.base, each.candidate_name or each.candidate, points(each.delta), each.verdict),
            " ".join(each.signoff.by.split()) if each.signoff else "",
        )
        for each in result.releases
    )
    headers = ("id", "time", "suite", "baseline", "candidate", "change", "verdict", "signed off by")
    show_table(headers, rows, empty="No verdicts yet. `gaugeline gate RUN RUN` gives one.")


def show_release(release: str, /, *, json: AsJson = False) -> None:
    """Show one verdict, with its rules and sign-offs.

    Parameters
    ----------
    release
        Its id or the beginning of that, or the candidate run.
    """
    from gaugeline.api import releases
    from gaugeline.reports.numbers import points, points_interval

    record = releases.show_release(release)
    if json:
        show_json(record)
        return
    say(f"Release {record.id} of {record.suite}, {record.at.astimezone():%Y-%m-%d %H:%M}")
    say(f"Candidate {record.candidate} against baseline {record.base}, at commit {record.commit or 'unknown'}")
    say(f"Overall: {points(record.delta)} {points_interval(record.low, record.high)}")
    say(f"Verdict: {record.verdict.upper()}")
    for finding in record.rules:
        say(f"  {finding.verdict:6}  {finding.rule}\n          {finding.why}")
    for each in record.signoffs:
        say(f"Signed off by {each.by}, {each.at.astimezone():%Y-%m-%d %H:%M} (recorded by {each.actor})")
        say(f"  Reason: {each.reason}\n  Rollback: {each.rollback}")
