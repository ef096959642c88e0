"""Review queues, labels and agreement."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import FileResponse
from pydantic import Field

from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.review.agreeing import ReviewAgreement
from gaugeline.review.desk import Queue
from gaugeline.review.drawing import Sizes
from gaugeline.review.label_file import LabelsImported
from gaugeline.review.service import review
from gaugeline.ui.parameters import JsonBody
from gaugeline.ui.transfers import download, saved_upload, takes_upload

router = APIRouter(tags=["review"])


class Drawing(Sizes, JsonBody):
    metrics: list[str] = Field(default_factory=list)
    against: str | None = None


@router.post("/reviews/{run:path}/queue")
def draw_queue(workspace: WorkspaceDep, run: str, drawing: Drawing) -> Queue:
    """Fills the run's queue up to these sizes."""
    return review.queue_review(run, **drawing.model_dump(), workspace=workspace)


@router.get("/reviews/{run:path}/workbook", response_class=FileResponse)
def export_workbook(
    workspace: WorkspaceDep,
    run: str,
    by: str | None = None,
    shared: bool = False,
    language: Literal["en", "zh"] | None = None,
) -> FileResponse:
    """The items that still want a label."""
    return download(
        f"review-{review.show_queue(run, workspace=workspace).id}.xlsx",
        lambda path: review.export_review(run, path, by=by, shared=shared, language=language, workspace=workspace),
    )


@router.post("/reviews/{run:path}/labels")
@takes_upload
def import_labels(
    workspace: WorkspaceDep,
    run: str,
    file: UploadFile,
    by: Annotated[str | None, Form()] = None,
    random_sample: Annotated[bool, Form()] = False,
) -> LabelsImported:
    """All of the file's labels, or none."""
    with saved_upload(file) as path:
        return review.import_labels(run, path, by=by, random_sample=random_sample, workspace=workspace)


@router.get("/reviews/{run:path}/agreement")
def agreement(workspace: WorkspaceDep, run: str) -> ReviewAgreement:
    return review.review_agreement(run, workspace=workspace)
