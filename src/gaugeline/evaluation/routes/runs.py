"""Runs, their answers, reports and archives, and baselines. A run's name may hold a slash."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body, Query, UploadFile
from fastapi.responses import FileResponse

from gaugeline.auth.parameters import JsonText, Place, Windowed
from gaugeline.evaluation.models import Runs
from gaugeline.evaluation.parameters import Filtered
from gaugeline.evaluation.service import comparing, overview, runs
from gaugeline.ui.transfers import download, takes_upload, uploaded

router = APIRouter(tags=["runs"])
ReportFormat = Literal["html", "json", "jsonl", "csv", "xlsx", "md", "xml"]


@router.get("/runs")
def list_runs(workspace: Place, wanted: Filtered, window: Windowed) -> overview.RunPage:
    """Newest first, each with a few figures."""
    return overview.browse_runs(wanted, offset=window.offset, limit=window.limit, workspace=workspace)


@router.get("/suites")
def list_suites(workspace: Place, window: Windowed) -> overview.Standings:
    """Each suite's latest run and latest verdict."""
    return overview.standings(offset=window.offset, limit=window.limit, workspace=workspace)


@router.post("/archives")
@takes_upload
def import_run(workspace: Place, file: UploadFile) -> runs.Imported:
    """Adds what the store lacks of an exported run. Nothing in it is run."""
    with uploaded(file) as path:
        return runs.import_run(path, workspace=workspace)


@router.get("/runs/{run:path}/answers")
def list_answers(workspace: Place, run: str, window: Windowed) -> overview.AnswerPage:
    """The lines of the JSONL report, in the order of asking. `limit`, `offset` and `total` count cases."""
    return overview.browse_answers(run, offset=window.offset, limit=window.limit, workspace=workspace)


@router.get("/runs/{run:path}/archive", response_class=FileResponse)
def export_run(workspace: Place, run: str) -> FileResponse:
    return download(f"{run}.zip", lambda path: runs.export_run(run, path, workspace=workspace))


@router.get("/runs/{run:path}/report", response_class=FileResponse)
def report(
    workspace: Place,
    run: str,
    kind: Annotated[ReportFormat, Query(alias="format")] = "html",
    against: str | None = None,
    release: str | None = None,
    language: Literal["en", "zh"] | None = None,
) -> FileResponse:
    """`xml` is JUnit. The rules are those of the newest verdict on the two runs, or of `release`."""
    return download(
        f"{run}.{kind}",
        lambda path: comparing.report(
            run, path, against=against, release=release, language=language, score=False, workspace=workspace
        ),
    )


@router.get("/runs/{run:path}")
def show_run(workspace: Place, run: str) -> Runs:
    """By id, name, baseline or `latest`."""
    return runs.show_run(run, workspace=workspace)


@router.get("/baselines")
def list_baselines(workspace: Place) -> runs.Baselines:
    return runs.list_baselines(workspace=workspace)


@router.get("/baselines/{name:path}")
def baseline_history(workspace: Place, name: str) -> runs.BaselineHistory:
    return runs.baseline_history(name, workspace=workspace)


@router.put("/baselines/{name:path}")
def set_baseline(
    workspace: Place, name: str, run: Annotated[JsonText, Body()], strict: Annotated[bool, Body()] = False
) -> runs.NewBaseline:
    return runs.set_baseline(name, run, strict=strict, workspace=workspace)


@router.delete("/baselines/{name:path}")
def remove_baseline(workspace: Place, name: str) -> runs.RemovedBaseline:
    """Its run and its history stay."""
    return runs.remove_baseline(name, workspace=workspace)
