"""The commands that get a new user going."""

from pathlib import Path

from gaugeline.ui.output import AsJson, say, show_json, show_table, terminal
from gaugeline.ui.progress import shown_progress


def demo(folder: Path = Path("gaugeline-demo"), /, *, json: AsJson = False) -> None:
    """See a bad release get blocked. Needs no key and no network.

    Parameters
    ----------
    folder
        Where to write the demo project. By default gaugeline-demo.
    """
    from gaugeline.evaluation.service import starting
    from gaugeline.reports.terminal import show_comparison

    with shown_progress() as watcher:
        result = starting.demo(folder, watcher=watcher)
    if json:
        runs = [run.model_dump(mode="json") for run in (result.base, result.candidate)]
        show_json({"runs": runs, "folder": str(result.folder), "report": str(result.report)})
        return
    assert result.candidate.comparison
    show_comparison(terminal(), result.candidate.comparison)
    say(f"\nOpen the report: {result.report.absolute()}")
    say(f"Or browse it: cd {result.folder} && gaugeline serve")
    say(f"The project is yours to edit: start with {result.folder / 'README.md'}")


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
    from gaugeline.evaluation.service import starting

    if list:
        found = starting.list_examples()
        if json:
            show_json(found)
        else:
            show_table(("example", "shows"), found.examples.items(), empty="")
        return
    files = starting.init(folder, example=example)
    if json:
        show_json({"files": [str(file) for file in files]})
        return
    for file in files:
        say(f"Wrote {file}")
    say(f"Next: gaugeline run {folder / 'suite.yaml'}")


def schema(*, json: AsJson = True) -> None:
    """Print the JSON Schema of a suite, for editors."""
    from gaugeline.evaluation.service import starting

    show_json(starting.schema())
