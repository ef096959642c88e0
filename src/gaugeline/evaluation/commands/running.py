"""The commands that start a project, check a suite and run it."""

from pathlib import Path

from gaugeline.core.errors import counted
from gaugeline.core.parameters import command_options
from gaugeline.evaluation.options import BudgetOptions, CheckOptions, RescoreOptions, RunOptions
from gaugeline.evaluation.terminal import RunName, run_and_show, show
from gaugeline.runs.terminal import describe_forecast, describe_size, show_progress
from gaugeline.ui.output import AsJson, echo, new_console, parse_where, show_json, show_table, warn


@command_options
def check(suite: Path, /, *, options: CheckOptions, json: AsJson = False) -> None:
    """Find every problem in a suite, and estimate its cost.

    Args:
        suite: The suite's YAML file.
    """
    from gaugeline.evaluation.service import running

    with show_progress():
        forecast = running.check(suite, options=options)
    warn(forecast.warnings)
    lines = [f"{suite} is ready: {describe_size(forecast)}"]
    lines += [f"  metric {name}: {counted(cases, 'case')}" for name, cases in forecast.metrics.items()]
    lines += [f"  target {name}: {describe_forecast(each)}" for name, each in forecast.targets.items()]
    lines += [f"  judge {name}: up to {describe_forecast(each)}" for name, each in forecast.judges.items()]
    show(forecast, json, *lines)


@command_options
def run(suite: Path, /, *, options: RunOptions, where: list[str] | None = None, json: AsJson = False) -> int:
    """Run a suite and, with --against, say whether it may ship.

    With --against, the exit code is 0 for pass, 3 for review and 4 for block.

    Args:
        suite: The suite's YAML file.
        where: Run only the cases with FIELD=VALUE. May be repeated.
    """
    from gaugeline.evaluation.service import running

    wanted = parse_where(where)
    return run_and_show(lambda watcher: running.run(suite, options=options, where=wanted, watcher=watcher), json)


@command_options
def resume(run: RunName, /, *, against: str | None = None, options: BudgetOptions, json: AsJson = False) -> int:
    """Finish a run that stopped, and retry its errors.

    Args:
        against: The baseline run to compare with, for a verdict.
    """
    from gaugeline.evaluation.service import running

    return run_and_show(lambda watcher: running.resume(run, against=against, options=options, watcher=watcher), json)


@command_options
def rescore(run: RunName, /, *, options: RescoreOptions, json: AsJson = False) -> int:
    """Make a new run from stored answers, calling no target."""
    from gaugeline.evaluation.service import running

    return run_and_show(lambda watcher: running.rescore(run, options=options, watcher=watcher), json)


def demo(folder: Path = Path("gaugeline-demo"), /, *, json: AsJson = False) -> None:
    """See a bad release get blocked. Needs no key and no network.

    Args:
        folder: Where to write the demo project. By default gaugeline-demo.
    """
    from gaugeline.evaluation.service import projects
    from gaugeline.reports.terminal import show_comparison

    with show_progress() as watcher:
        result = projects.demo(folder, watcher=watcher)
    if json:
        runs = [run.model_dump(mode="json") for run in (result.base, result.candidate)]
        show_json({"runs": runs, "folder": str(result.folder), "report": str(result.report)})
        return
    assert result.candidate.comparison
    show_comparison(new_console(), result.candidate.comparison)
    echo(f"\nOpen the report: {result.report.absolute()}")
    echo(f"Or browse it: cd {result.folder} && gaugeline serve")
    echo(f"The project is yours to edit: start with {result.folder / 'README.md'}")


def init(folder: Path = Path(), /, *, example: str = "starter", list: bool = False, json: AsJson = False) -> None:
    """Write a small project to start from.

    Args:
        folder: Where to write it. By default the current folder.
        example: Which project to write. By default starter.
        list: Name the examples, and write nothing.
    """
    from gaugeline.evaluation.service import projects

    if list:
        found = projects.list_examples()
        if json:
            show_json(found)
        else:
            show_table(("example", "shows"), found.examples.items(), empty="")
        return
    files = [str(file) for file in projects.init(folder, example=example)]
    show({"files": files}, json, *(f"Wrote {file}" for file in files), f"Next: gaugeline run {folder / 'suite.yaml'}")


def schema(*, json: AsJson = True) -> None:
    """Print the JSON Schema of a suite, for editors."""
    from gaugeline.evaluation.service import projects

    show_json(projects.schema())
