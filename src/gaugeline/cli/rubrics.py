"""The commands for the built-in rubrics."""

from pathlib import Path
from typing import Literal

from cyclopts import App

from gaugeline.cli.output import AsJson, say, show_json, show_table

rubric = App(name="rubric", help="List the built-in rubrics, and copy one out to edit.", sort_key=24)


@rubric.command(name="list")
def list_rubrics(*, lang: Literal["en", "zh"] = "en", json: AsJson = False) -> None:
    """List the built-in rubrics.

    Parameters
    ----------
    lang
        The language of their text. By default en.
    """
    from gaugeline.api import rubrics

    result = rubrics.list_rubrics(lang=lang)
    if json:
        show_json(result)
        return
    rows = ((each.name, " ".join(each.labels), each.scope) for each in result.rubrics)
    show_table(("rubric", "labels", "scope"), rows, empty="")


@rubric.command(name="copy")
def copy_rubric(name: str, /, *, out: Path, lang: Literal["en", "zh"] = "en", json: AsJson = False) -> None:
    """Write a built-in rubric to a file, to edit it.

    Parameters
    ----------
    name
        As `gaugeline rubric list` shows it.
    out
        A new YAML file.
    lang
        The language of its text. By default en.
    """
    from gaugeline.api import rubrics

    result = rubrics.copy_rubric(name, out=out, lang=lang)
    if json:
        show_json(result)
    else:
        say(f"Wrote {result.path}. Name it as a metric's `rubric`.")
