"""Service functions for an uploaded file, which is sent once and then previewed, imported or searched."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.files import hide_folder, without_folder
from gaugeline.core.jsonio import digest
from gaugeline.core.messages import map_text
from gaugeline.core.permissions import Permission
from gaugeline.datasets.importing import preview_file
from gaugeline.datasets.models import Imported, Overlap, Preview
from gaugeline.datasets.options import FileOptions, ImportOptions, OverlapOptions
from gaugeline.datasets.queries import UploadQueries
from gaugeline.datasets.service.quality import check_overlap
from gaugeline.datasets.service.versions import import_dataset
from gaugeline.datasets.sources import StoredIds, find_version
from gaugeline.db.cache import Cache


def store_upload(file: Path, *, workspace: Workspace | None = None) -> str:
    """Store the file for a day, and return its id."""
    with authorize(workspace, Permission.EDIT, "dataset.upload", file.name) as workspace:
        return UploadQueries.of(workspace.store).add(file)


def preview_upload(
    upload: str, options: FileOptions, *, append_to: str | None = None, workspace: Workspace | None = None
) -> Preview:
    """Return what importing the upload would store. `append_to` names the dataset that it would be added to."""
    with authorize(workspace, Permission.EDIT) as workspace, _temporary_copy(workspace, upload) as path:
        outside = StoredIds(workspace.store, append_to) if append_to else ()
        preview = preview_file(workspace.store, path, options, outside)
        preview.warnings = [map_text(warning, without_folder(path)) for warning in preview.warnings]
        if preview.error:
            preview.error = preview.error.map_text(without_folder(path))
        return preview


def import_upload(upload: str, name: str, options: ImportOptions, *, workspace: Workspace | None = None) -> Imported:
    """Import the upload as the dataset `name`, and then delete it."""
    with authorize(workspace, Permission.EDIT) as workspace, _temporary_copy(workspace, upload) as path:
        done = import_dataset(path, name=name, settings=options, source=path.name, workspace=workspace)
        UploadQueries.of(workspace.store).drop(upload)
        warnings = [map_text(warning, without_folder(path)) for warning in done.warnings]
        return done.model_copy(update={"warnings": warnings})


def overlap_with_upload(
    dataset: str, upload: str, options: OverlapOptions, *, workspace: Workspace | None = None
) -> Overlap:
    """Run `check_overlap` with the upload as the corpus."""
    with authorize(workspace, Permission.EDIT) as workspace, _temporary_copy(workspace, upload) as path:
        found = check_overlap(dataset, path, options=options, workspace=workspace)
        for match in found.matches:
            match.file = path.name
        return found


@contextmanager
def _temporary_copy(workspace: Workspace, upload: str) -> Iterator[Path]:
    with TemporaryDirectory(prefix="gaugeline-") as folder:
        path = UploadQueries.of(workspace.store).copy(upload, Path(folder))
        with hide_folder(path):
            yield path


def cached_overlap(dataset: str, upload: str, *, similarity: float, workspace: Workspace | None = None) -> Overlap:
    """Return a cached dry run of `check_overlap` against an uploaded corpus."""
    with authorize(workspace, Permission.EDIT) as workspace:
        pinned = str(find_version(dataset, workspace.store))
        options = OverlapOptions(similarity=similarity, dry_run=True)
        compute = partial(overlap_with_upload, pinned, upload, options, workspace=workspace)
        return Cache.of(workspace.store).value(
            f"overlap/{pinned}/{digest([upload, str(similarity)])}", Overlap, compute
        )
