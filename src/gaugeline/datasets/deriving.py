"""Versions that are made from other versions: samples, variants, and cases with new tags."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gaugeline.core.case import Case
from gaugeline.core.dataset import DatasetVersion, Origin, SourceFile
from gaugeline.core.errors import InputError, Problems
from gaugeline.core.jsonio import Json, storable
from gaugeline.datasets.queries.versions import DatasetQueries
from gaugeline.datasets.reading import ReadFile
from gaugeline.datasets.sources import NewDataset, check_dataset_name
from gaugeline.datasets.spool import Spool
from gaugeline.db.store import Store


def derive(
    store: Store,
    name: str,
    cases: Iterable[Case],
    *,
    parents: list[DatasetVersion],
    method: str,
    settings: Json,
    sources: Sequence[SourceFile] = (),
    author: str,
    note: str = "",
) -> DatasetVersion:
    """Stores the cases as a version of `name`, and records in its lineage how they were made.

    It becomes the current one, unless its parent is a version of `name` that is no longer current.
    """
    check_dataset_name(name)
    origin = Origin(
        method=method,
        parents=[str(parent) for parent in parents],
        sources=list(sources),
        settings=settings,
        author=storable(author),
        note=storable(note),
    )
    with assembled(store, name, cases, [column for parent in parents for column in parent.columns], origin) as dataset:
        source = f"{method} of {', '.join(origin.parents)}" if parents else method
        return DatasetQueries.of(store).add(dataset.version(source), dataset, origin)[0]


def assembled(store: Store, name: str, cases: Iterable[Case], columns: Sequence[str], origin: Origin) -> NewDataset:
    """Checks ids and parents as in a file. The columns are `columns` and any others that the cases have."""
    held = dict.fromkeys(columns)

    def rows() -> Iterator[tuple[int, Json]]:
        for number, case in enumerate(cases, 1):
            if not case.fields.keys() <= held.keys():
                held.update(dict.fromkeys(case.fields))
            yield number, dict(case.fields)

    spool, problems = Spool(Path(name)), Problems()
    try:
        spool.fill(rows(), problems)
        problems.raise_any()
        if not spool.lines:
            raise InputError(f"{name!r} would have no cases")
    except BaseException:
        spool.close()
        raise
    return NewDataset(name, ReadFile(spool, list(held), []), store, origin)
