"""The commands that set runs side by side."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from gaugeline.cli.output import VERDICT_EXIT_CODES, AsJson, say, show_json, terminal
from gaugeline.cli.progress import shown_progress

if TYPE_CHECKING:
    from gaugeline.analysis.shapes import Comparison


def compare(base: str, candidate: str, /, *, json: AsJson = False) -> None:
    """Show where a run got better or worse than another.

    Parameters
    ----------
    base
        The baseline: an id or its beginning, a name, a baseline, or `latest`.
    candidate
        The new run.
    """
    from gaugeline.api import comparing

    with shown_progress() as watcher:
        comparison = comparing.compare(base, candidate, watcher=watcher)
    _show(comparison, json)


def gate(base: str, candidate: str, /, *, suite: Path | None = None, json: AsJson = False) -> int:
    """Compare two runs, with the verdict as exit code: 0 pass or signed off, 3 review, 4 block.

    Parameters
    ----------
    base
        The baseline: an id or its beginning, a name, a baseline, or `latest`.
    candidate
        The new run.
    suite
        Take the rules from this suite instead of the candidate's.
    """
    from gaugeline.api import comparing

    with shown_progress() as watcher:
        comparison = comparing.gate(base, candidate, suite=suite, watcher=watcher)
    _show(comparison, json)
    return 0 if comparison.may_ship else VERDICT_EXIT_CODES[comparison.verdict]


def _show(comparison: "Comparison", as_json: bool) -> None:
    from gaugeline.cli.views import show_comparison

    if as_json:
        show_json(comparison)
    else:
        show_comparison(terminal(), comparison)


def report(
    run: str, /, *, out: Path, against: str | None = None, lang: Literal["en", "zh"] | None = None, json: AsJson = False
) -> None:
    """Write a report on a run, or on a comparison.

    Parameters
    ----------
    run
        An id or its beginning, a name, a baseline, or `latest`.
    out
        The file. Its suffix gives the format: .html, .md, .xlsx, .csv, .json, .jsonl, or .xml for JUnit.
    against
        The baseline run.
    lang
        The report's language. By default that of most cases.
    """
    from gaugeline.api import comparing

    with shown_progress() as watcher:
        path = comparing.report(run, out, against=against, language=lang, watcher=watcher)
    if json:
        show_json({"report": str(path)})
    else:
        say(f"Wrote {path}")
