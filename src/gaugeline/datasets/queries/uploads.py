"""Files that wait between their upload and their use. They are in the store, so that any server process has them."""

import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import ColumnElement, delete, insert, select

from gaugeline.core.errors import NotFound
from gaugeline.core.jsonio import storable
from gaugeline.db.schema import uploads
from gaugeline.db.store import Queries

PART_BYTES = 4 * 2**20
KEPT = timedelta(days=1)


class UploadQueries(Queries):
    def add(self, file: Path) -> str:
        """Gives its id. A part at a time, so that a run never waits long to write."""
        upload_id, now = secrets.token_hex(8), datetime.now(UTC)
        row = {"workspace": self._workspace, "id": upload_id, "name": storable(file.name), "at": now}
        with self._database.writing() as connection:
            connection.execute(delete(uploads).where(uploads.c.at < now - KEPT))
        with file.open("rb") as source:
            for part in range(file.stat().st_size // PART_BYTES + 1):
                with self._database.writing() as connection:
                    connection.execute(insert(uploads).values(**row, part=part, data=source.read(PART_BYTES)))
        return upload_id

    def copy(self, upload_id: str, folder: Path) -> Path:
        """Writes it into the folder, under its own name."""
        wanted = self._is(upload_id) & (uploads.c.at >= datetime.now(UTC) - KEPT)
        with self._database.reading() as connection:
            parts = connection.execute(select(uploads.c.part, uploads.c.name).where(wanted)).all()
            if not parts:
                hint = "A file is kept for a day, or until it is imported. Upload it again."
                raise NotFound("there is no such upload any more", hint=hint)
            path = folder / str(parts[0].name)
            with path.open("wb") as file:
                for part in range(len(parts)):
                    query = select(uploads.c.data).where(self._is(upload_id), uploads.c.part == part)
                    file.write(connection.execute(query).scalar_one())
        return path

    def drop(self, upload_id: str) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(uploads).where(self._is(upload_id)))

    def _is(self, upload_id: str) -> ColumnElement[bool]:
        return (uploads.c.workspace == self._workspace) & (uploads.c.id == storable(upload_id))
