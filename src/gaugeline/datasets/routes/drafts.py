"""A dataset's cases, its checks, and the draft of its next version."""

from typing import Annotated

from fastapi import APIRouter, Body, Form, UploadFile
from pydantic import Field

from gaugeline.auth.parameters import Place, Sent, Windowed
from gaugeline.core.edit import Edit
from gaugeline.core.jsonio import Json
from gaugeline.datasets.catalog import DatasetInfo
from gaugeline.datasets.drafting import Draft
from gaugeline.datasets.lineage import Lineage
from gaugeline.datasets.service import cases as dataset_cases
from gaugeline.datasets.service import drafts, quality, versions
from gaugeline.datasets.service.cases import CasePage
from gaugeline.datasets.service.quality import Lint, Overlap
from gaugeline.ui.transfers import takes_upload, uploaded

router = APIRouter(prefix="/datasets/{dataset}", tags=["datasets"])


class Change(Sent):
    fields: Json
    case: str | None = None
    edit: str | None = None


class Commit(Sent):
    note: str = ""
    revision: str | None = None
    cases: list[str] = Field(default_factory=list)
    where: dict[str, str | list[str]] | None = None


@router.get("/cases")
def list_cases(
    workspace: Place,
    window: Windowed,
    dataset: str,
    q: str = "",
    task: str = "",
    kind: str = "",
    source: str = "",
    tag: str = "",
) -> CasePage:
    where = {"task": task, "kind": kind, "source": source, "tag": tag}
    return dataset_cases.list_cases(
        dataset, where=where, search=q, offset=window.offset, limit=window.limit, workspace=workspace
    )


@router.get("/lint")
def lint_dataset(workspace: Place, dataset: str) -> Lint:
    """By the default policy."""
    return quality.lint_dataset(dataset, workspace=workspace)


@router.get("/lineage")
def lineage(workspace: Place, dataset: str) -> Lineage:
    return versions.lineage(dataset_cases.describe_dataset(dataset, workspace=workspace).dataset, workspace=workspace)


@router.post("/overlap")
@takes_upload
def check_overlap(
    workspace: Place,
    dataset: str,
    corpus: UploadFile,
    similarity: Annotated[float, Form()] = 85,
    dry_run: Annotated[bool, Form()] = False,
) -> Overlap:
    """Tags the cases that stand in the corpus, in a new version."""
    with uploaded(corpus) as path:
        return quality.check_overlap(dataset, path, similarity=similarity, dry_run=dry_run, workspace=workspace)


@router.get("/draft")
def show_draft(workspace: Place, dataset: str) -> Draft:
    return drafts.show_draft(dataset, workspace=workspace)


@router.delete("/draft")
def discard_draft(workspace: Place, dataset: str, revision: str | None = None) -> Draft:
    return drafts.discard_draft(dataset, revision=revision, workspace=workspace)


@router.post("/draft/edits")
def edit_case(workspace: Place, dataset: str, change: Change) -> Edit:
    """Changes the fields of `case` or of `edit`; with neither, adds a case. An edit with `faults` is kept too."""
    return drafts.edit_case(dataset, **dict(change), workspace=workspace)


@router.post("/draft/removals")
def remove_case(workspace: Place, dataset: str, case: Annotated[str, Body(embed=True)]) -> Edit:
    return drafts.remove_case(dataset, case, workspace=workspace)


@router.delete("/draft/edits/{edit}")
def drop_edit(workspace: Place, dataset: str, edit: str) -> Draft:
    return drafts.drop_edit(dataset, edit, workspace=workspace)


@router.post("/draft/edits/{edit}/keep")
def keep_edit(workspace: Place, dataset: str, edit: str) -> Draft:
    """Settles a conflict with a newer version in favour of the edit."""
    return drafts.keep_edit(dataset, edit, workspace=workspace)


@router.post("/draft/commit")
def commit_draft(workspace: Place, dataset: str, commit: Commit) -> DatasetInfo:
    return drafts.commit_draft(dataset, **dict(commit), workspace=workspace)
