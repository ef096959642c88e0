"""The commands that carry runs and datasets to a server, and back."""

from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from gaugeline.core.errors import counted
from gaugeline.ui.output import AllowHttp, AsJson, ServerUrl, say, show_json

if TYPE_CHECKING:
    from gaugeline.evaluation.service.syncing import Synced

Only = Annotated[Literal["run", "dataset"] | None, Parameter(help="Which is meant, where a name is both.")]


def push(
    *name: str, only: Only = None, server: ServerUrl = None, allow_http: AllowHttp = False, json: AsJson = False
) -> None:
    """Send runs and datasets to a server.

    Sending one again adds only what the server lacks.

    Parameters
    ----------
    name
        A run, or a dataset as NAME, NAME@NUMBER or NAME@TAG.
    """
    from gaugeline.evaluation.service import syncing

    _show(syncing.push(*name, only=only, server=server, allow_http=allow_http), "Pushed", "there", json)


def pull(
    *name: str, only: Only = None, server: ServerUrl = None, allow_http: AllowHttp = False, json: AsJson = False
) -> None:
    """Fetch baselines, runs and datasets from a server.

    Parameters
    ----------
    name
        A baseline, a run, or a dataset as NAME, NAME@NUMBER or NAME@TAG.
    """
    from gaugeline.evaluation.service import syncing

    _show(syncing.pull(*name, only=only, server=server, allow_http=allow_http), "Pulled", "here", json)


def _show(result: "Synced", done: str, where: str, json: bool) -> None:
    if json:
        show_json(result)
        return
    for item in result.items:
        line = f"{done} {item.kind} {item.id}" + ("" if item.new else f", which was {where} already")
        if item.baseline:
            line += f"; it is the baseline {item.baseline}"
        if item.current not in (None, item.id):
            line += f"; the current version {where} stays {item.current}"
        if item.signoffs_left_out:
            line += f"; {counted(item.signoffs_left_out, 'sign-off')} did not travel: sign off on the server"
        say(line)
