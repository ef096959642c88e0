"""Print the result of a run, and turn its verdict into an exit code."""

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from gaugeline.core.errors import Stopped
from gaugeline.runs.progress import Watcher
from gaugeline.runs.terminal import show_progress
from gaugeline.ui.output import new_console, show_error, show_json

if TYPE_CHECKING:
    from gaugeline.evaluation.models import Runs
    from gaugeline.verdicts.models import Comparison


RunName = Annotated[str, Parameter(help="A run's id or id prefix, its name, a baseline, `latest`, or an exported run.")]

VERDICT_EXIT_CODES = {None: 0, "pass": 0, "review": 3, "block": 4}


def exit_code(result: "Comparison | Runs") -> int:
    return 0 if result.may_ship else VERDICT_EXIT_CODES[result.verdict]


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def show_result(result: "Runs", as_json: bool) -> None:
    if as_json:
        show_json(result)
    else:
        from gaugeline.reports.terminal import show_runs

        show_runs(new_console(), result.runs)


def run_and_show(start: Callable[[Watcher], "Runs"], as_json: bool) -> int:
    """Call `start` with a progress display, print the runs even if they stopped, and return the exit code."""
    from gaugeline.evaluation.models import Runs, Unfinished, resume_hint

    try:
        with show_progress() as watcher:
            result = start(watcher)
    except Unfinished as stop:
        show_result(stop.result, as_json)
        show_error(stop)
        return exit_code(stop.result) or stop.exit_code
    except KeyboardInterrupt:
        from gaugeline.evaluation.service.runs import show_run

        if not (runs := [each.progress.run for each in watcher.tracked]):
            raise Stopped("interrupted", code="interrupted") from None
        show_result(Runs(runs=[show_run(run.id).run for run in runs]), as_json)
        raise Stopped("interrupted", code="interrupted", hint=resume_hint(runs)) from None
    show_result(result, as_json)
    return exit_code(result)
