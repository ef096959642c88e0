"""The commands that set runs side by side."""

from pathlib import Path
from typing import Literal

from gaugeline.ui.output import AsJson, MaxCost, MaxTokens, exit_code, parse_where, say, show_json, terminal
from gaugeline.ui.progress import shown_progress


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
    from gaugeline.verdicts.explanation_shapes import Ranking

    with shown_progress() as watcher:
        result = comparing.compare(*runs, by=by or (), where=parse_where(where), watcher=watcher)
    if json:
        show_json(result)
    elif isinstance(result, Ranking):
        show_ranking(terminal(), result)
    else:
        show_comparison(terminal(), result, all_slices=bool(by))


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

    with shown_progress() as watcher:
        comparison = comparing.gate(
            base, candidate, suite=suite, release=release, max_cost=max_cost, max_tokens=max_tokens, watcher=watcher
        )
    if json:
        show_json(comparison)
    else:
        show_comparison(terminal(), comparison, suite=suite)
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

    with shown_progress() as watcher:
        path = comparing.report(run, out, against=against, release=release, language=language, watcher=watcher)
    if json:
        show_json({"report": str(path)})
    else:
        say(f"Wrote {path}")
