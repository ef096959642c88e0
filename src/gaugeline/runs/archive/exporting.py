"""Write an archive, streaming it row by row."""

from collections.abc import Iterable, Iterator
from io import BufferedWriter
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from sqlalchemy import Row, Select, select

from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.jsonio import dumps, loads
from gaugeline.datasets.images import image_digests
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.schema import answers, cases
from gaugeline.db.store import Store
from gaugeline.runs.archive.format import MANIFEST, RUN_TABLES, Manifest, archived_columns, rows_path
from gaugeline.runs.queries.runs import RunQueries


def write_archive(store: Store, manifest: Manifest, path: Path) -> None:
    blobs = {digest for files in manifest.files.values() for digest in files.values()}
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=3) as archive:
        archive.writestr(MANIFEST, manifest.model_dump_json())
        for digest, version in {each.digest: each for each in manifest.versions}.items():
            _write_lines(archive, f"datasets/{digest}.jsonl", _cases(store, version, blobs))
            archive.writestr(f"datasets/{digest}.questions", DatasetQueries.of(store).fingerprints(version))
        for run in manifest.runs:
            key = RunQueries.of(store).key(run)
            for table in RUN_TABLES:
                query = select(*archived_columns(table)).where(table.c.run_key == key).order_by(*table.primary_key)
                _write_lines(archive, rows_path(run, table), (dumps(tuple(row)) for row in _rows(store, query)))
            large = select(answers.c.request_digest).where(answers.c.run_key == key, answers.c.request.is_(None))
            blobs.update(digest for (digest,) in _rows(store, large))
        for digest in sorted(blobs):
            archive.writestr(f"blobs/{digest}", BlobQueries.of(store).get(digest))


def _cases(store: Store, version: DatasetVersion, blobs: set[str]) -> Iterator[str]:
    """Yield the JSON of each case, and add the digests of its images to `blobs`."""
    query = select(cases.c.body).where(cases.c.dataset_key == DatasetQueries.of(store).key(version))
    for (body,) in _rows(store, query.order_by(cases.c.position)):
        if '"blob:' in body:
            blobs.update(image_digests(loads(body)))
        yield body


def _rows(store: Store, query: Select[*tuple[Any, ...]]) -> Iterator[Row[*tuple[Any, ...]]]:
    with store.database.reading() as connection:
        for rows in connection.execution_options(yield_per=200).execute(query).partitions():
            yield from rows


def _write_lines(archive: ZipFile, name: str, lines: Iterable[str]) -> None:
    with BufferedWriter(archive.open(name, "w", force_zip64=True), 2**18) as member:
        member.writelines(f"{line}\n".encode() for line in lines)
