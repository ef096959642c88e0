"""The server's side of `push` and `pull`."""

from typing import Annotated

from fastapi import APIRouter, Query, UploadFile
from fastapi.responses import FileResponse

from gaugeline.auth.parameters import Place
from gaugeline.evaluation.service import syncing
from gaugeline.ui.transfers import download, takes_upload, uploaded

router = APIRouter(prefix=syncing.PATH, tags=["transfers"])


@router.get("")
def resolve(
    workspace: Place, name: Annotated[list[str], Query(default_factory=list)], only: syncing.Kind | None = None
) -> syncing.Packables:
    """The runs and dataset versions that the names stand for."""
    return syncing.resolve(*name, only=only, workspace=workspace)


@router.get("/archive", response_class=FileResponse)
def pack(workspace: Place, kind: syncing.Kind, wanted: Annotated[str, Query(alias="id")]) -> FileResponse:
    item = syncing.Packable(kind=kind, id=wanted)
    return download(f"{wanted}.zip", lambda path: syncing.pack(item, path, workspace=workspace))


@router.post("")
@takes_upload
def unpack(workspace: Place, file: UploadFile) -> syncing.Arrived:
    """Adds what the store lacks of the archive of a run or a dataset."""
    with uploaded(file) as path:
        return syncing.unpack(path, workspace=workspace)
