"""Export and import runs, and push and pull runs and datasets. Every transfer goes through an archive."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal
from zipfile import is_zipfile

from pydantic import BaseModel, Field

from gaugeline.auth.remote import Remote
from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.dataset import FILE, IMPORT, DatasetVersion, Origin
from gaugeline.core.errors import InputError, Location, NotFound, suggest
from gaugeline.core.files import expand_user
from gaugeline.core.messages import Translatable
from gaugeline.core.options import as_list
from gaugeline.core.parameters import keyword_options
from gaugeline.core.permissions import Permission
from gaugeline.core.run import Run
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.datasets.sources import check_dataset_name, check_tags, find_version
from gaugeline.db.store import Store
from gaugeline.evaluation.models import Runs
from gaugeline.evaluation.options import ImportRunOptions, TransferOptions
from gaugeline.evaluation.safeguards import baseline_histories, baselines_since_signoff
from gaugeline.evaluation.service.runs import list_baselines, set_baseline
from gaugeline.lib.tables.writing import atomic_write
from gaugeline.runs.archive.format import ArchivedDataset, Manifest, NamedVersion, open_archive, write_archive
from gaugeline.runs.archive.importing import Uploader, find_or_import_run, find_or_import_runs, import_archive
from gaugeline.runs.lookup import RunRef
from gaugeline.runs.queries.baselines import BaselineQueries
from gaugeline.runs.queries.releases import ReleaseQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.verdicts.models import ResultModel
from gaugeline.verdicts.release_status import with_known_lapses
from gaugeline.verdicts.stored_summaries import ensure_summary, summary_of

PATH = "/transfers"

Kind = Literal["run", "dataset"]


class Exported(ResultModel):
    file: str
    id: str
    carried: list[str]  # the ids of the other runs in the archive


class Imported(Runs):
    carried: list[str]
    new: list[str]  # the ids of all the runs that the store lacked
    signoffs_left_out: int = 0  # on a server, only the owner's upload brings sign-offs
    tool: str | None = None  # such as Inspect, if the file was not an archive
    warnings: list[Translatable] = Field(default_factory=list)


def export_run(run: RunRef, out: str | Path, *, workspace: Workspace | None = None) -> Exported:
    """Write a run to the archive file `out`, with everything that is needed to gate it on another machine."""

    path = expand_user(out)
    with authorize(workspace, Permission.READ, "run.export", run) as workspace:
        manifest = build_manifest(workspace.store, find_or_import_run(workspace.store, run))
        with atomic_write(path) as draft:
            if path.exists() and not (path.is_file() and (not path.stat().st_size or _is_archive(path))):
                message = "the file exists and is no exported run"
                hint = "Name another file."
                raise InputError(message, code="export_would_overwrite", where=Location(path), hint=hint)
            write_archive(workspace.store, manifest, draft)
    first, *others = (each.id for each in manifest.runs)
    return Exported(file=str(path), id=first, carried=others)


@keyword_options
def import_run(file: str | Path, *, options: ImportRunOptions, workspace: Workspace | None = None) -> Imported:
    """Import an archive, an Inspect log or a Ragas result. Nothing is called, and no code in the file is executed.

    Of an archive, only what the store lacks is added. Another tool's results become a new run.
    """
    from gaugeline.runs.external.importing import is_results_file  # it loads the scorers

    with authorize(workspace, Permission.EDIT, "run.import", Path(file).name) as workspace:
        if is_results_file(expand_user(file)):
            return _import_results(workspace.store, expand_user(file), options)
        for given in (name for name, value in vars(options).items() if value):
            message = "{name} applies only to an Inspect log or a Ragas result"
            raise InputError(message, code="option_not_for_archives", name=given, where=Location(file))
        uploader = Uploader(workspace.actor, cache(workspace.crediting)) if workspace.logged_in else None
        result = import_archive(workspace.store, expand_user(file), uploader=uploader)
        workspace.store.note_runs(result.runs)
        for run in result.runs:  # the SQL views show only stored summaries
            ensure_summary(workspace.store, run)
        summary, carried = summary_of(workspace.store, result.runs[0]), [each.id for each in result.runs[1:]]
        return Imported(runs=[summary], carried=carried, new=result.new, signoffs_left_out=result.signoffs_left_out)


def _import_results(store: Store, path: Path, options: ImportRunOptions) -> Imported:
    from gaugeline.runs.external.importing import import_results

    metrics, lower = as_list(options.metrics or []), as_list(options.lower_is_better or [])
    run, warnings = import_results(
        store, path, name=options.name, metrics=metrics, lower_is_better=lower, scored_by=options.scored_by
    )
    store.note_runs([run])
    ensure_summary(store, run)
    tool = run.target_identity["tool"]
    return Imported(runs=[summary_of(store, run)], carried=[], new=[run.id], tool=tool, warnings=warnings)


def _is_archive(path: Path) -> bool:
    """Return whether the file looks like an archive, even a damaged one. A workbook is a ZIP file too, but is not."""
    return path.suffix.lower() == ".zip" or (is_zipfile(path) and path.suffix.lower() not in (".xlsx", ".ods"))


class Packable(BaseModel, defer_build=True):
    """A run or dataset version to transfer."""

    kind: Kind
    id: str  # a run's id, or NAME@NUMBER
    baseline: str | None = None  # set if it was named by a baseline


class Packables(BaseModel, defer_build=True):
    items: list[Packable]


class Arrived(Packable):
    """A transferred item, as the receiving store names it. A version's number may differ between stores."""

    new: bool  # whether that store lacked it
    current: str | None = None  # the version that the dataset's name now refers to there
    signoffs_left_out: int = 0  # a server does not accept sign-offs from an account's archive


class Synced(BaseModel, defer_build=True):
    server: str
    items: list[Arrived]


@keyword_options
def push(*names: str, options: TransferOptions, workspace: Workspace | None = None) -> Synced:
    """Send runs and datasets to a server, which adds what it lacks.

    Args:
        names: Runs, or datasets as NAME, NAME@NUMBER or NAME@TAG.
    """
    remote, arrived = Remote(options.server, allow_http=options.allow_http), []
    for item in resolve(*names, only=options.only, workspace=workspace).items:
        with _temporary_archive() as archive:
            pack(item, archive, workspace=workspace)
            arrived.append(Arrived.model_validate(remote.upload(PATH, archive)))
    return Synced(server=remote.url, items=arrived)


@keyword_options
def pull(*names: str, options: TransferOptions, workspace: Workspace | None = None) -> Synced:
    """Fetch baselines, runs and datasets from a server. `names` are as in `push`, or baselines.

    A pulled baseline or dataset name then refers to the same thing as on the server.
    """
    with authorize(workspace, Permission.EDIT):
        remote, arrived = Remote(options.server, allow_http=options.allow_http), []
    for item in Packables.model_validate(remote.get(PATH, name=names, only=options.only)).items:
        with _temporary_archive() as archive:
            remote.download(f"{PATH}/archive", archive, kind=item.kind, id=item.id)
            arrived.append(unpack(archive, leading=True, workspace=workspace))
        if name := item.baseline:
            if (name, item.id) not in ((each.name, each.run) for each in list_baselines(workspace=workspace).baselines):
                set_baseline(name, item.id, workspace=workspace)
            arrived[-1].baseline = name
    return Synced(server=remote.url, items=arrived)


def resolve(*names: str, only: Kind | None = None, workspace: Workspace | None = None) -> Packables:
    """Return what each name refers to. All names are looked up before anything is transferred."""
    if not names:
        raise InputError("name a baseline, a run or a dataset", code="nothing_to_transfer")
    with authorize(workspace, Permission.READ) as workspace:
        items = [item for name in dict.fromkeys(names) for item in _resolve_name(workspace.store, name, only)]
    return Packables(items=items)


def pack(item: Packable, out: Path, *, workspace: Workspace | None = None) -> None:
    """Write the archive of a run or a dataset version to `out`."""
    if item.kind == "run":
        export_run(item.id, out, workspace=workspace)
        return
    with authorize(workspace, Permission.READ, "dataset.export", item.id) as workspace:
        version, datasets = find_version(item.id, workspace.store), DatasetQueries.of(workspace.store)
        tags = datasets.tags(version.name).get(str(version), [])
        named = NamedVersion(version=version, tags=tags, current=version == datasets.current(version.name))
        manifest = Manifest(runs=[], files={}, baselines=[], releases=[], signoffs=[], dataset=named)
        write_archive(workspace.store, manifest, out)


def unpack(archive: Path, *, leading: bool = False, workspace: Workspace | None = None) -> Arrived:
    """Import an archive. Only if the sender is `leading` may a dataset's name move back to an earlier version."""
    with authorize(workspace, Permission.EDIT), open_archive(archive) as reader:
        named = reader.manifest.dataset
    if not named:
        imported = import_run(archive, workspace=workspace)
        new = imported.id in imported.new
        return Arrived(kind="run", id=imported.id, new=new, signoffs_left_out=imported.signoffs_left_out)
    name = named.version.name
    with authorize(workspace, Permission.EDIT, "dataset.import", name) as workspace, open_archive(archive) as reader:
        check_dataset_name(name)
        check_tags(named.tags)
        content, datasets = ArchivedDataset(reader, named.version), DatasetQueries.of(workspace.store)
        leads = named.current and (leading or not _was_ever_current(workspace.store, content.version))
        aside = not leads and datasets.current(name) is not None
        origin = Origin(method=IMPORT, note="came from another store", author=workspace.actor, side_branch=aside)
        version, new = datasets.add(content.version, content, origin, tags=named.tags)
        return Arrived(kind="dataset", id=str(version), new=new, current=str(datasets.current(name)))


def _was_ever_current(store: Store, version: DatasetVersion) -> bool:
    origins = DatasetQueries.of(store).origins()
    same = (each for each in DatasetQueries.of(store).versions(version.name) if each.digest == version.digest)
    return any(origin.method != FILE and not origin.side_branch for each in same for origin in origins[str(each)])


def _resolve_name(store: Store, name: str, only: Kind | None) -> list[Packable]:
    runs: list[Run] = []
    baselines, datasets = BaselineQueries.of(store).current(), DatasetQueries.of(store)
    if only != "run":
        if not only:
            with suppress(NotFound):
                runs = find_or_import_runs(store, name)
        try:
            version = find_version(name, store)
        except NotFound:
            if only or (not runs and name.partition("@")[0] in datasets.names()):
                raise
            if not runs:
                known = [*baselines, *datasets.names(), *RunQueries.of(store).names()]
                message = "there is no baseline, run or dataset {name!r}"
                raise NotFound(message, code="unknown_run_or_dataset", name=name, hint=suggest(name, known)) from None
        else:
            if runs:
                message = "{name!r} is both a run and a dataset"
                hint = "Set {option.only} to run or dataset."
                raise InputError(message, code="run_or_dataset_ambiguous", name=name, hint=hint)
            return [Packable(kind="dataset", id=str(version))]
    baseline = name if name in baselines else None
    return [Packable(kind="run", id=run.id, baseline=baseline) for run in runs or find_or_import_runs(store, name)]


@contextmanager
def _temporary_archive() -> Iterator[Path]:
    with TemporaryDirectory(prefix="gaugeline-") as folder:
        yield Path(folder, "archive.zip")


def build_manifest(store: Store, run: Run) -> Manifest:
    """List what gating the run needs, as candidate or baseline. The chain of baselines is not followed further."""
    bases = {*run.rejudged, *(release.base for release in ReleaseQueries.of(store).for_candidates([run.id]))}
    histories = baseline_histories(store, {run.id, *bases})
    ids = [run.id, *sorted(bases)]
    for history in histories:
        ids += [history[-1].run]
        for base in (run.id, *bases):
            earlier = baselines_since_signoff(store, history, base, None if base == run.id else run.id)
            ids += _slide_baselines(store, earlier, run)
    ids += [each.anchor for each in _existing_runs(store, ids) if each.anchor]
    if run.anchor and (calibrated := summary_of(store, run).calibrated):
        ids.append(calibrated.reference)
    runs = _existing_runs(store, ids)
    settings = [each for history in histories for each in history]
    concerned = {*ids, *(each.run for each in settings)}
    return Manifest(
        runs=runs,
        files={each.id: RunQueries.of(store).files(each) for each in runs},
        baselines=settings + BaselineQueries.of(store).removals({each.name for each in settings}),
        releases=with_known_lapses(store, ReleaseQueries.of(store).for_candidates(concerned)),
        signoffs=ReleaseQueries.of(store).signoffs(concerned),
    )


def _slide_baselines(store: Store, earlier: list[str], run: Run) -> list[str]:
    """Return the oldest baseline and, in case it cannot be compared, the oldest one scored like the run."""
    existing = _existing_runs(store, earlier)
    alike = [each for each in existing if each.signatures == run.signatures]
    return [each.id for each in existing[:1] + alike[:1]]


def _existing_runs(store: Store, ids: list[str]) -> list[Run]:
    return list(filter(None, map(RunQueries.of(store).get, dict.fromkeys(ids))))
