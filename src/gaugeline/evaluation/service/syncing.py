"""`push` and `pull`. Either way one store packs an archive and the other takes it in, so both share each half."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from pydantic import BaseModel

from gaugeline.auth.remote import Remote
from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.dataset import FILE, IMPORT, DatasetVersion, Origin
from gaugeline.core.errors import InputError, NotFound, suggest
from gaugeline.core.run import Run
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.datasets.sources import check_dataset_name, check_tags, find_version
from gaugeline.db.store import Store
from gaugeline.evaluation.service.runs import export_run, import_run, list_baselines, set_baseline
from gaugeline.runs.archive.layout import Manifest, NamedVersion
from gaugeline.runs.archive.members import CarriedDataset, opened_archive
from gaugeline.runs.archive.reading import find_or_import_runs
from gaugeline.runs.archive.writing import write_archive
from gaugeline.runs.queries.baselines import BaselineQueries
from gaugeline.runs.queries.runs import RunQueries

Kind = Literal["run", "dataset"]
PATH = "/transfers"


class Packable(BaseModel, defer_build=True):
    kind: Kind
    id: str  # a run's id, or NAME@NUMBER
    baseline: str | None = None  # if it was asked for by a baseline's name


class Packables(BaseModel, defer_build=True):
    items: list[Packable]


class Arrived(Packable):
    """As the receiving store names it: a version's number may differ between stores."""

    new: bool  # whether that store lacked it
    current: str | None = None  # the version that a dataset's bare name now means there
    signoffs_left_out: int = 0  # a server takes none from an account's archive


class Synced(BaseModel, defer_build=True):
    server: str
    items: list[Arrived]


def push(
    *names: str,
    only: Kind | None = None,
    server: str | None = None,
    allow_http: bool = False,
    workspace: Workspace | None = None,
) -> Synced:
    """Sends runs and datasets to a server, which adds what it lacks."""
    remote, arrived = Remote(server, allow_http=allow_http), []
    for item in resolve(*names, only=only, workspace=workspace).items:
        with _scratch() as archive:
            pack(item, archive, workspace=workspace)
            arrived.append(Arrived.model_validate(remote.upload(PATH, archive)))
    return Synced(server=remote.url, items=arrived)


def pull(
    *names: str,
    only: Kind | None = None,
    server: str | None = None,
    allow_http: bool = False,
    workspace: Workspace | None = None,
) -> Synced:
    """Fetches baselines, runs and datasets. A baseline's or dataset's name then means what it does on the server."""
    with authorize(workspace, Permission.EDIT):
        remote, arrived = Remote(server, allow_http=allow_http), []
    for item in Packables.model_validate(remote.get(PATH, name=names, only=only)).items:
        with _scratch() as archive:
            remote.download(f"{PATH}/archive", archive, kind=item.kind, id=item.id)
            arrived.append(unpack(archive, leading=True, workspace=workspace))
        if name := item.baseline:
            if (name, item.id) not in ((each.name, each.run) for each in list_baselines(workspace=workspace).baselines):
                set_baseline(name, item.id, workspace=workspace)
            arrived[-1].baseline = name
    return Synced(server=remote.url, items=arrived)


def resolve(*names: str, only: Kind | None = None, workspace: Workspace | None = None) -> Packables:
    """What each name stands for. All are looked up before anything travels."""
    if not names:
        raise InputError("name a baseline, a run or a dataset")
    with authorize(workspace, Permission.READ) as workspace:
        return Packables(
            items=[item for name in dict.fromkeys(names) for item in _meanings(workspace.store, name, only)]
        )


def pack(item: Packable, out: Path, *, workspace: Workspace | None = None) -> None:
    if item.kind == "run":
        export_run(item.id, out, workspace=workspace)
        return
    with authorize(workspace, Permission.READ, "dataset.export", item.id) as place:
        version, datasets = find_version(item.id, place.store), DatasetQueries.of(place.store)
        tags = datasets.tags(version.name).get(str(version), [])
        named = NamedVersion(version=version, tags=tags, current=version == datasets.current(version.name))
        manifest = Manifest(runs=[], files={}, baselines=[], releases=[], signoffs=[], dataset=named)
        write_archive(place.store, manifest, out)


def unpack(archive: Path, *, leading: bool = False, workspace: Workspace | None = None) -> Arrived:
    """Unless the sender is `leading`, a dataset's name never goes back to a version that it has left behind."""
    with authorize(workspace, Permission.EDIT), opened_archive(archive) as members:
        named = members.manifest.dataset
    if not named:
        imported = import_run(archive, workspace=workspace)
        new = imported.id in imported.new
        return Arrived(kind="run", id=imported.id, new=new, signoffs_left_out=imported.signoffs_left_out)
    name = named.version.name
    with authorize(workspace, Permission.EDIT, "dataset.import", name) as place, opened_archive(archive) as members:
        check_dataset_name(name)
        check_tags(named.tags)
        content, datasets = CarriedDataset(members, named.version), DatasetQueries.of(place.store)
        leads = named.current and (leading or not _once_led(place.store, content.version))
        aside = not leads and datasets.current(name) is not None
        origin = Origin(method=IMPORT, note="came from another store", author=place.actor, side_branch=aside)
        version, new = datasets.add(content.version, content, origin, tags=named.tags)
        return Arrived(kind="dataset", id=str(version), new=new, current=str(datasets.current(name)))


def _once_led(store: Store, version: DatasetVersion) -> bool:
    origins = DatasetQueries.of(store).origins()
    same = (each for each in DatasetQueries.of(store).versions(version.name) if each.digest == version.digest)
    return any(origin.method != FILE and not origin.side_branch for each in same for origin in origins[str(each)])


def _meanings(store: Store, name: str, only: Kind | None) -> list[Packable]:
    runs: list[Run] = []
    if only != "run":
        if not only:
            with suppress(NotFound):
                runs = find_or_import_runs(store, name)
        try:
            version = find_version(name, store)
        except NotFound:
            if only or (not runs and name.partition("@")[0] in DatasetQueries.of(store).names()):
                raise
            if not runs:
                known = [
                    *BaselineQueries.of(store).current(),
                    *DatasetQueries.of(store).names(),
                    *RunQueries.of(store).names(),
                ]
                raise NotFound(f"there is no baseline, run or dataset {name!r}", hint=suggest(name, known)) from None
        else:
            if runs:
                raise InputError(f"{name!r} is both a run and a dataset", hint="Add --only run, or --only dataset.")
            return [Packable(kind="dataset", id=str(version))]
    baseline = name if name in BaselineQueries.of(store).current() else None
    return [Packable(kind="run", id=run.id, baseline=baseline) for run in runs or find_or_import_runs(store, name)]


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="gaugeline-") as folder:
        yield Path(folder, "archive.zip")
