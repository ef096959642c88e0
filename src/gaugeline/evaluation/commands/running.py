"""The commands that ask and score."""

from pathlib import Path
from typing import TYPE_CHECKING

from gaugeline.core.errors import counted
from gaugeline.evaluation.terminal import run_and_show
from gaugeline.runs.terminal import describe_forecast, describe_size, show_progress
from gaugeline.ui.output import AsJson, MaxCost, MaxTokens, echo, new_console, parse_where, show_json, show_table, warn

if TYPE_CHECKING:
    pass


def check(suite: Path, /, *, target: list[str] | None = None, json: AsJson = False) -> None:
    """Find every problem in a suite, and estimate its cost.

    Parameters
    ----------
    suite
        The suite's YAML file.
    target
        Check only this target. May be repeated.
    """
    from gaugeline.evaluation.service import running

    with show_progress():
        forecast = running.check(suite, target=target)
    warn(forecast.warnings)
    if json:
        show_json(forecast)
        return
    echo(f"{suite} is ready: {describe_size(forecast)}")
    for name, cases in forecast.metrics.items():
        echo(f"  metric {name}: {counted(cases, 'case')}")
    for name, estimate in forecast.targets.items():
        echo(f"  target {name}: {describe_forecast(estimate)}")
    for name, estimate in forecast.judges.items():
        echo(f"  judge {name}: up to {describe_forecast(estimate)}")


def run(
    suite: Path,
    /,
    *,
    target: list[str] | None = None,
    name: str | None = None,
    against: str | None = None,
    stop_early: bool = False,
    reuse: str | None = None,
    max_cost: MaxCost = None,
    max_tokens: MaxTokens = None,
    tier: str | None = None,
    limit: int | None = None,
    where: list[str] | None = None,
    failed_in: str | None = None,
    json: AsJson = False,
) -> int:
    """Run a suite and, with --against, say whether it may ship.

    Parameters
    ----------
    suite
        The suite's YAML file.
    target
        Run only this target. May be repeated.
    name
        A name for the run. With several targets, the runs are NAME/TARGET.
    against
        The baseline run. The exit code is then 0 for pass, 3 for review and 4 for block.
    stop_early
        Stop asking once no rule's verdict is likely to change. Needs --against.
    reuse
        Take this run's answers to identical requests instead of paying again.
    tier
        Ask a fair sample that can still pass: quick, core, full, or one of the suite's `tiers`.
    limit
        Ask only this many cases, spread over the tasks.
    where
        Ask only cases with FIELD=VALUE. May be repeated.
    failed_in
        Ask only the cases that did not pass in this run.
    """
    from gaugeline.evaluation.service import running

    wanted = parse_where(where)
    return run_and_show(
        lambda watcher: running.run(
            suite,
            target=target,
            name=name,
            against=against,
            stop_early=stop_early,
            reuse=reuse,
            max_cost=max_cost,
            max_tokens=max_tokens,
            tier=tier,
            limit=limit,
            where=wanted,
            failed_in=failed_in,
            watcher=watcher,
        ),
        json,
    )


def resume(
    run: str,
    /,
    *,
    against: str | None = None,
    max_cost: MaxCost = None,
    max_tokens: MaxTokens = None,
    json: AsJson = False,
) -> int:
    """Finish a run that stopped, and retry its errors.

    Parameters
    ----------
    run
        An id or its beginning, a name, a baseline, or `latest`.
    against
        The baseline run, for a verdict.
    """
    from gaugeline.evaluation.service import running

    return run_and_show(
        lambda watcher: running.resume(run, against=against, max_cost=max_cost, max_tokens=max_tokens, watcher=watcher),
        json,
    )


def rescore(
    run: str,
    /,
    *,
    suite: Path | None = None,
    name: str | None = None,
    rejudge: bool = False,
    max_cost: MaxCost = None,
    max_tokens: MaxTokens = None,
    json: AsJson = False,
) -> int:
    """Make a new run from stored answers, calling no target.

    Parameters
    ----------
    run
        An id or its beginning, a name, a baseline, or `latest`.
    suite
        Take metrics, tasks, rules and references from this suite instead of the run's own.
    name
        A name for the new run.
    rejudge
        Ask the judges anew, also where neither the metric nor the case has changed.
    """
    from gaugeline.evaluation.service import running

    return run_and_show(
        lambda watcher: running.rescore(
            run, suite=suite, name=name, rejudge=rejudge, max_cost=max_cost, max_tokens=max_tokens, watcher=watcher
        ),
        json,
    )


def demo(folder: Path = Path("gaugeline-demo"), /, *, json: AsJson = False) -> None:
    """See a bad release get blocked. Needs no key and no network.

    Parameters
    ----------
    folder
        Where to write the demo project. By default gaugeline-demo.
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

    Parameters
    ----------
    folder
        Where to write it. By default the current folder.
    example
        Which project to write. By default starter.
    list
        Name the examples, and write nothing.
    """
    from gaugeline.evaluation.service import projects

    if list:
        found = projects.list_examples()
        if json:
            show_json(found)
        else:
            show_table(("example", "shows"), found.examples.items(), empty="")
        return
    files = projects.init(folder, example=example)
    if json:
        show_json({"files": [str(file) for file in files]})
        return
    for file in files:
        echo(f"Wrote {file}")
    echo(f"Next: gaugeline run {folder / 'suite.yaml'}")


def schema(*, json: AsJson = True) -> None:
    """Print the JSON Schema of a suite, for editors."""
    from gaugeline.evaluation.service import projects

    show_json(projects.schema())
