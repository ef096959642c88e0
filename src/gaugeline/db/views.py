"""Keeps what pages have worked out from runs. All of it can be worked out again."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import and_, bindparam, delete, or_, select

from gaugeline.core.jsonio import storable
from gaugeline.db.schema import run_changes, runs, view_sets, views
from gaugeline.db.store import Store

MAX_VIEWS = 500  # in a workspace
STAMPS_KEPT = 2  # of one name: a request may still be reading the one that has just gone stale
LONGEST_NAME = 200  # characters of a set's name that tell it from others


class SetKey(NamedTuple):
    kind: str
    metric: str = ""
    name: str = ""

    def stored(self) -> "SetKey":
        return SetKey(*(storable(part[:LONGEST_NAME]) for part in self))


_KEPT = select(views.c.key, views.c.body).where(
    *(views.c[name] == bindparam(name) for name in ("workspace", "name", "stamp"))
)
_CHANGES = (
    select(runs.c.id, run_changes.c.changes)
    .select_from(runs.outerjoin(run_changes))
    .where(runs.c.workspace == bindparam("workspace"), runs.c.id.in_(bindparam("ids", expanding=True)))
)


class Views:
    def __init__(self, store: Store) -> None:
        self._runs_database, self._database = store.database, store.database.cache
        self._workspace = store.workspace

    def changes(self, run_ids: Collection[str]) -> dict[str, int | None]:
        """A number for each run that the store has, which any write of its answers or scores changes."""
        with self._runs_database.reading() as connection:
            rows = connection.execute(_CHANGES, {"workspace": self._workspace, "ids": list(run_ids)})
            return {row.id: row.changes for row in rows}

    def get(self, name: str, stamp: str) -> tuple[int, str] | None:
        """Its key and its body."""
        with self._database.reading() as connection:
            row = connection.execute(_KEPT, {"workspace": self._workspace, "name": name, "stamp": stamp}).first()
        return (row.key, row.body) if row else None

    def put(self, name: str, stamp: str, body: str, sets: Iterable[tuple[SetKey, bytes]]) -> None:
        """Does nothing if another process has been quicker."""
        add = self._database.insert(views).values(workspace=self._workspace, name=name, stamp=stamp, body=body)
        own = select(views.c.key).where(views.c.workspace == self._workspace).order_by(views.c.key.desc())
        with self._database.writing() as connection:
            if (key := connection.scalar(add.on_conflict_do_nothing().returning(views.c.key))) is None:
                return
            rows = ((key, *each, members) for each, members in sets)
            self._database.insert_rows(connection, self._database.insert(view_sets), rows)
            for old in (own.where(views.c.name == name).offset(STAMPS_KEPT), own.offset(MAX_VIEWS)):
                connection.execute(delete(views).where(views.c.key.in_(old)))

    def sets(self, view_key: int, wanted: Sequence[SetKey]) -> dict[SetKey, bytes]:
        """Those that the view has."""
        c = view_sets.c
        query = select(c.kind, c.metric, c.name, c.members).where(
            or_(*(and_(c.view_key == view_key, c.kind == k, c.metric == m, c.name == n) for k, m, n in wanted))
        )
        with self._database.reading() as connection:
            return {SetKey(*row[:3]): bytes(row.members) for row in connection.execute(query)}
