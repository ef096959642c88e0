"""Edits that wait to become a dataset's next version."""

from collections.abc import Iterable, Mapping

from sqlalchemy import ColumnElement, delete, func, select

from gaugeline.core.edit import Edit
from gaugeline.core.jsonio import dumps, loads, storable
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.schema import edits
from gaugeline.db.store import Queries, Store

REPLIES = "@replies"  # after a name: what a model wrote for that dataset, kept so that it is paid for once


class DraftQueries(Queries):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._blobs = BlobQueries.of(store)

    def put(self, dataset: str, edit: Edit, images: Mapping[str, bytes] | None = None) -> None:
        """Replaces the edit of the same id."""
        row = self._row(dataset, edit)
        statement = self._database.insert(edits).values(row)
        statement = statement.on_conflict_do_update(
            index_elements=["workspace", "dataset", "id"], set_={"body": statement.excluded.body}
        )
        with self._database.writing() as connection:
            self._blobs.add(connection, images or {})
            connection.execute(statement)

    def add(self, dataset: str, new: Iterable[Edit]) -> None:
        """All at once. An edit of the same id stays as it is."""
        if rows := [self._row(dataset, edit) for edit in new]:
            with self._database.writing() as connection:
                connection.execute(self._database.insert(edits).on_conflict_do_nothing(), rows)

    def get(self, dataset: str, edit_id: str) -> Edit | None:
        return next(iter(self._find(self._of(dataset) & (edits.c.id == storable(edit_id)))), None)

    def edits(self, dataset: str) -> list[Edit]:
        """In the order in which they were begun."""
        return self._find(self._of(dataset))

    def sizes(self) -> dict[str, int]:
        """How many edits each dataset with a draft has."""
        query = select(edits.c.dataset, func.count()).where(edits.c.workspace == self._workspace)
        query = query.where(~edits.c.dataset.endswith(REPLIES))
        with self._database.reading() as connection:
            return dict(connection.execute(query.group_by(edits.c.dataset)).all())

    def drop(self, dataset: str, done: Iterable[Edit]) -> None:
        """One that was changed since it was read stays."""
        with self._database.writing() as connection:
            for edit in done:
                same = (edits.c.id == edit.id) & (edits.c.body == _body(edit))
                connection.execute(delete(edits).where(self._of(dataset), same))

    def _row(self, dataset: str, edit: Edit) -> dict[str, str]:
        return {"workspace": self._workspace, "dataset": dataset, "id": edit.id, "body": _body(edit)}

    def _of(self, dataset: str) -> ColumnElement[bool]:
        return (edits.c.workspace == self._workspace) & (edits.c.dataset == dataset)

    def _find(self, wanted: ColumnElement[bool]) -> list[Edit]:
        with self._database.reading() as connection:
            bodies = connection.scalars(select(edits.c.body).where(wanted).order_by(edits.c.key))
            return [Edit(**loads(body)) for body in bodies]


def _body(edit: Edit) -> str:
    return dumps(dict(edit) | edit.model_dump(mode="json", include={"origin", "at"}))
