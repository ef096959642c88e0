"""Previews an import, and stores it as a new or appended version. An import is all or nothing."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, islice
from pathlib import Path

from gaugeline.core.case import Case
from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.errors import InputError, Problems
from gaugeline.core.jsonio import digest, loads
from gaugeline.core.messages import N_, msg
from gaugeline.datasets.catalog import dataset_info
from gaugeline.datasets.lineage import LineageGraph
from gaugeline.datasets.models import Imported, Preview, SharedQuestions
from gaugeline.datasets.options import FileOptions
from gaugeline.datasets.parsing.columns import Columns
from gaugeline.datasets.parsing.names import FIELD_NAMES, fold
from gaugeline.datasets.parsing.spool import unpack_fingerprints
from gaugeline.datasets.queries import DatasetQueries, VersionConflict
from gaugeline.datasets.sources import NewDataset, build_dataset, open_file
from gaugeline.db.store import Store
from gaugeline.lib.tables.reading import GRID_SUFFIXES, WORKBOOKS, format_suffix, open_table
from gaugeline.lib.tables.table import HEADER_SEARCH_ROWS, MAX_COLUMNS, NO_HEADER

MAX_EXAMPLES = 3
PREVIEW_ROWS = 5
ROWS_FOR_COLUMNS = 100  # rows of JSON may each have their own


def store_import(store: Store, file: NewDataset, *, tags: Sequence[str], source: str | None, append: bool) -> Imported:
    """Store the parsed file, and warn of questions that other datasets also have."""
    queries = DatasetQueries.of(store)
    while True:
        previous = queries.current(file.name)
        # A conflict means that another import has finished, so retrying always makes progress.
        with suppress(VersionConflict):
            if append and previous:
                fresh = _new_case_flags(store, previous, file)
                version, new = _append(store, previous, file, fresh, tags, source)
            else:
                fresh = [True] * file.count
                version, follows = file.version(source), 0 if append else None
                version, new = queries.add(version, file, file.origin, tags=tags, any_order=True, follows=follows)
            break
    graph = LineageGraph(store)
    shared = list(_shared_questions(store, file, fresh, related=graph.descendants(file.name)))
    warnings = list(file.warnings)
    for each in shared:
        places = each.examples + ["…"] * (each.cases > MAX_EXAMPLES)
        pattern = N_("{count:# question|# questions} also in {dataset}: {places:list}")
        warnings.append(msg(pattern, count=each.cases, dataset=each.dataset, places=places))
    if previous and (corpora := graph.corpora(previous)) and not graph.corpora(version):
        warnings.append(
            msg(
                "{previous} was written from the corpus {path}, but {version} names no corpus; `gaugeline dataset"
                " import --corpus PATH` records one",
                previous=previous,
                path=corpora[0].path,
                version=version,
            )
        )
    return Imported(
        **dataset_info(store, version).model_dump(exclude={"versions"}),
        new=new,
        previous=str(previous) if previous else None,
        added=sum(fresh) if new or append else 0,
        skipped=file.count - sum(fresh),
        duplicates=file.duplicates,
        read_as=file.use,
        shared=shared,
        warnings=warnings,
    )


def _new_case_flags(store: Store, base: DatasetVersion, file: NewDataset) -> list[bool]:
    """Return, for each case of the file, whether `base` lacks it. A row without an id is matched by content."""
    ids = {case.id: digest(case.without("id").fields) for case in DatasetQueries.of(store).cases(base)}
    contents = set(ids.values())
    fresh, problems = [], Problems()
    for position, (case_id, content, unnamed) in enumerate(file.spool.entries()):
        stored = ids.get(case_id) == content or (unnamed and content in contents)
        if not stored and case_id in ids:
            hint = msg(
                "Give the new case an id of its own. To change a case, import the whole file without {option.append}."
            )
            if unnamed:
                message = "the question is also that of a different case in {base}"
                error = InputError(message, code="appended_question_exists", base=base, hint=hint)
            else:
                message = "the id {case_id!r} is also that of a different case in {base}"
                error = InputError(message, code="appended_id_exists", case_id=case_id, base=base, hint=hint)
            problems.add(error, file.place(position))
        fresh.append(not stored)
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
    with build_dataset(store, file.name, cases(), base.columns + file.columns, origin) as whole:
        whole.blobs = file.blobs
        version = whole.version(source or str(file))
        return DatasetQueries.of(store).add(version, whole, origin, tags=tags, any_order=True, follows=base.number)


def _shared_questions(
    store: Store, file: NewDataset, fresh: list[bool], related: list[str]
) -> Iterator[SharedQuestions]:
    """Find the file's questions in the current and tagged versions of datasets that are not `related`."""
    queries = DatasetQueries.of(store)
    current = {str(queries.current(name)) for name in queries.names()}
    wanted = current.union(queries.tags()).difference(related)
    if not wanted:
        return
    ours = unpack_fingerprints(file.fingerprints())
    asked = set(compress(ours, fresh)) - {0}
    for version in queries.versions():
        if str(version) in wanted and (both := asked.intersection(unpack_fingerprints(queries.fingerprints(version)))):
            positions = [position for position, question in enumerate(ours) if question in both and fresh[position]]
            examples = [str(file.place(position)) for position in positions[:MAX_EXAMPLES]]
            yield SharedQuestions(dataset=str(version), cases=len(positions), examples=examples)


def preview_file(store: Store, path: Path, options: FileOptions, outside: Container[str]) -> Preview:
    """Return what an import would store, or why it would fail, and the file's first rows."""
    preview = Preview(file=path.name)
    with suppress(InputError):  # the full read below reports the same error
        _inspect_file(preview, path, options)
    try:
        with open_file(path, store, options, outside=outside) as dataset:
            preview.count, preview.warnings, preview.read_as = dataset.count, dataset.warnings, dataset.use
            preview.cases = [case.fields for case in islice(dataset.cases(), PREVIEW_ROWS)]
    except InputError as error:
        preview.error = error
    return preview


def _inspect_file(preview: Preview, path: Path, options: FileOptions) -> None:
    """Add the file's sheets, columns and first rows to the preview."""
    if format_suffix(path) in WORKBOOKS:
        from gaugeline.lib.tables.reading import sheet_names

        preview.sheets = sheet_names(path)
    expects, sheet = Columns(options.map or {}).expects, options.sheet
    if format_suffix(path) in GRID_SUFFIXES:
        with suppress(InputError), open_table(path, expects, Problems(), sheet=sheet, header_row=NO_HEADER) as table:
            preview.top = {int(line): list(row.values()) for line, row in islice(table.rows, HEADER_SEARCH_ROWS)}
    with open_table(path, expects, Problems(), sheet=sheet, header_row=options.header_row) as table:
        preview.header_row = table.header_line or NO_HEADER if table.is_grid else None
        rows = [row for _, row in islice(table.rows, ROWS_FOR_COLUMNS)]
    preview.rows = rows[:PREVIEW_ROWS]
    preview.columns = list(dict.fromkeys(chain(table.header or (), *rows)))[:MAX_COLUMNS]
    for column in preview.columns:
        if field := FIELD_NAMES.get(fold(column)):
            preview.named.setdefault(field, []).append(column)
