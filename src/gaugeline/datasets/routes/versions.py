"""Stored datasets: NAME, NAME@NUMBER or NAME@TAG."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, UploadFile
from fastapi.responses import FileResponse
from pydantic import Json

from gaugeline.auth.parameters import Place, Windowed
from gaugeline.datasets.catalog import DatasetDetails, DatasetInfo, DatasetList
from gaugeline.datasets.diff import DatasetDiff
from gaugeline.datasets.importing import Imported
from gaugeline.datasets.service import versions
from gaugeline.ui.transfers import download, takes_upload, uploaded

router = APIRouter(prefix="/datasets", tags=["datasets"])


class DatasetPage(DatasetList):
    total: int


@router.get("")
def list_datasets(workspace: Place, window: Windowed) -> DatasetPage:
    """The current version of each name."""
    found = versions.list_datasets(workspace=workspace).datasets
    return DatasetPage(total=len(found), datasets=found[window.offset :][: window.limit])


@router.post("")
@takes_upload
def import_dataset(
    workspace: Place,
    file: UploadFile,
    name: Annotated[str, Form()],
    tag: Annotated[list[str], Form(default_factory=list)],
    mapping: Annotated[Json[dict[str, str]] | None, Form(alias="map", description='{"input": "COLUMN"}')] = None,
    sheet: Annotated[str | None, Form()] = None,
    header_row: Annotated[int | None, Form(description="Counted from 1, or 0 if the table has no header.")] = None,
    note: Annotated[str, Form()] = "",
    append: Annotated[bool, Form()] = False,
) -> Imported:
    """Makes the file's cases the current version of `name`. The ending of the file's name gives its format."""
    with uploaded(file) as path:
        return versions.import_dataset(
            path,
            name=name,
            map=mapping,
            sheet=sheet,
            header_row=header_row,
            tags=tag,
            note=note,
            source=path.name,
            append=append,
            workspace=workspace,
        )


@router.get("/{dataset}")
def show_dataset(workspace: Place, dataset: str) -> DatasetDetails:
    return versions.show_dataset(dataset, workspace=workspace)


@router.get("/{dataset}/export", response_class=FileResponse)
def export_dataset(
    workspace: Place,
    dataset: str,
    kind: Annotated[Literal["jsonl", "json", "yaml", "csv", "tsv", "xlsx"], Query(alias="format")] = "jsonl",
) -> FileResponse:
    return download(f"{dataset}.{kind}", lambda path: versions.export_dataset(dataset, out=path, workspace=workspace))


@router.get("/{dataset}/diff")
def diff_datasets(
    workspace: Place, dataset: str, against: str, limit: Annotated[int, Query(ge=0, le=500)] = 20
) -> DatasetDiff:
    """What changed since `against`. The counts cover every case; `limit` of each kind of change are listed."""
    return versions.diff_datasets(against, dataset, limit=limit, workspace=workspace)


@router.put("/{dataset}/tags/{tag}")
def tag_dataset(workspace: Place, dataset: str, tag: str) -> DatasetInfo:
    """Names the version for good."""
    return versions.tag_dataset(dataset, tag, workspace=workspace)
