"""Stores a file as a version, or appends it to one. Either is all or nothing."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress

from pydantic import BaseModel

from gaugeline.core.case import Case
from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.errors import InputError, Problems, counted
from gaugeline.core.jsonio import digest, loads
from gaugeline.datasets.catalog import VersionInfo, described
from gaugeline.datasets.deriving import assembled
from gaugeline.datasets.lineage import Graph
from gaugeline.datasets.queries.versions import DatasetQueries, Overtaken
from gaugeline.datasets.questions import unpacked
from gaugeline.datasets.reading import ColumnUse
from gaugeline.datasets.sources import NewDataset
from gaugeline.db.store import Store

EXAMPLES = 3


class SharedQuestions(BaseModel, defer_build=True):
    dataset: str  # the other one
    cases: int  # of the file
    examples: list[str]  # the places of the first few


class Imported(VersionInfo, frozen=True):
    new: bool  # false if the name had these cases already
    previous: str | None  # what the name meant before
    added: int  # by an append; otherwise all the cases of a new version
    skipped: int  # identical to cases that the appended-to version had
    duplicates: int  # repeated rows of the file
    read_as: ColumnUse | None
    shared: list[SharedQuestions]
    warnings: list[str]


def store_file(store: Store, file: NewDataset, *, tags: Sequence[str], source: str | None, append: bool) -> Imported:
    while True:
        previous = DatasetQueries.of(store).current(file.name)
        # Whoever overtook this import has finished theirs, so the loop ends.
        with suppress(Overtaken):
            if append and previous:
                fresh = _fresh(store, previous, file)
                version, new = _append(store, previous, file, fresh, tags, source)
            else:
                fresh = [True] * file.count
                follows = 0 if append else None
                version, new = DatasetQueries.of(store).add(
                    file.version(source), file, file.origin, tags=tags, any_order=True, follows=follows
                )
            break
    graph = Graph(store)
    shared = list(_shared_questions(store, file, fresh, related=graph.descendants(file.name)))
    warnings = file.warnings + [
        f"{counted(each.cases, 'question')} also in {each.dataset}: {', '.join(each.examples)}"
        + (", …" if each.cases > EXAMPLES else "")
        for each in shared
    ]
    if previous and (corpora := graph.corpora(previous)) and not graph.corpora(version):
        warnings.append(
            f"{previous} rests on the corpus {corpora[0].path} and {version} on none; give it with --corpus"
        )
    return Imported(
        **described(store, version).model_dump(exclude={"versions"}),
        new=new,
        previous=str(previous) if previous else None,
        added=sum(fresh) if new or append else 0,
        skipped=file.count - sum(fresh),
        duplicates=file.duplicates,
        read_as=file.use,
        shared=shared,
        warnings=warnings,
    )


def _fresh(store: Store, base: DatasetVersion, file: NewDataset) -> list[bool]:
    """Which of the file's cases the base lacks. A row with no id is known by its content alone."""
    ids: dict[str, str] = {}
    for case in DatasetQueries.of(store).cases(base):
        ids[case.id] = digest(case.without("id").fields)
    contents = set(ids.values())
    fresh, problems = [], Problems()
    for position, (case_id, content, unnamed) in enumerate(file.spool.entries()):
        held = ids.get(case_id) == content or (unnamed and content in contents)
        if not held and case_id in ids:
            clash = "the question is also that of" if unnamed else f"the id {case_id!r} is also that of"
            hint = "Give the new case an id of its own. To change a case, import the whole file without --append."
            problems.add(InputError(f"{clash} a different case in {base}", where=file.place(position), hint=hint))
        fresh.append(not held)
    problems.raise_any()
    return fresh


def _append(
    store: Store, base: DatasetVersion, file: NewDataset, fresh: list[bool], tags: Sequence[str], source: str | None
) -> tuple[DatasetVersion, bool]:
    if not any(fresh):
        return DatasetQueries.of(store).add(base, file, file.origin, tags=tags, follows=base.number)

    def cases() -> Iterator[Case]:
        yield from DatasetQueries.of(store).cases(base)
        yield from map(Case, map(loads, compress(file.bodies(), fresh)))

    origin = file.origin.model_copy(update={"parents": [str(base)]})
    with assembled(store, file.name, cases(), base.columns + file.columns, origin) as whole:
        whole.blobs = file.blobs
        version = whole.version(source or str(file))
        return DatasetQueries.of(store).add(version, whole, origin, tags=tags, any_order=True, follows=base.number)


def _shared_questions(
    store: Store, file: NewDataset, fresh: list[bool], related: list[str]
) -> Iterator[SharedQuestions]:
    """In the current and the tagged versions of other datasets, but for samples and variants of this one."""
    current = {str(DatasetQueries.of(store).current(name)) for name in DatasetQueries.of(store).names()}
    wanted = current.union(DatasetQueries.of(store).tags()).difference(related)
    if not wanted:
        return
    ours = unpacked(file.fingerprints())
    asked = set(compress(ours, fresh)) - {0}
    for version in DatasetQueries.of(store).versions():
        if str(version) in wanted and (
            both := asked.intersection(unpacked(DatasetQueries.of(store).fingerprints(version)))
        ):
            positions = [position for position, question in enumerate(ours) if question in both and fresh[position]]
            examples = [str(file.place(position)) for position in positions[:EXAMPLES]]
            yield SharedQuestions(dataset=str(version), cases=len(positions), examples=examples)
