"""The cache of results that are slow to compute, such as a page's figures. Any entry can be computed again."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Generic, NamedTuple, TypeVar

from pydantic import BaseModel
from sqlalchemy import Row, and_, bindparam, delete, or_, select

from gaugeline.core.jsonio import digest, storable
from gaugeline.db.schema import run_changes, runs, view_sets, views
from gaugeline.db.store import Queries


def _digest_of_sources() -> str:
    sources = sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        sources.update(path.read_bytes())
    return sources.hexdigest()


# Read at import: after an upgrade, a server that is still running must not take the new files for its own code.
CODE_VERSION = _digest_of_sources()


MAX_ENTRIES = 500  # in a workspace
KEYS_PER_NAME = 2  # a request may still be reading the entry that has just gone stale
MAX_PART_NAME = 200  # characters

Value = TypeVar("Value", bound=BaseModel)


class PartKey(NamedTuple):
    """Names a part of an entry that is read on its own, such as the ids of the cases that one filter selects."""

    kind: str
    metric: str = ""
    name: str = ""

    def stored(self) -> "PartKey":
        return PartKey(*(storable(part[:MAX_PART_NAME]) for part in self))


Parts = Iterable[tuple[PartKey, bytes]]


@dataclass
class CacheEntry(Generic[Value]):
    id: int
    key: str
    value: Value


_ENTRY = select(views.c.key, views.c.body).where(
    *(views.c[name] == bindparam(name) for name in ("workspace", "name", "stamp"))
)
_RUN_CHANGES = (
    select(runs.c.id, run_changes.c.changes)
    .select_from(runs.outerjoin(run_changes))
    .where(runs.c.workspace == bindparam("workspace"), runs.c.id.in_(bindparam("ids", expanding=True)))
)


class Cache(Queries):
    def value(self, name: str, model: type[Value], compute: Callable[[], Value]) -> Value:
        """Return the cached value of something that never changes, computing it on the first call."""
        return self.entry(name, model, lambda: (compute(), ())).value

    def entry(
        self,
        name: str,
        model: type[Value],
        compute: Callable[[], tuple[Value, Parts]],
        inputs: Callable[[], object] = tuple,
        *,
        changes_inputs: bool = False,
    ) -> CacheEntry[Value]:
        """Return the entry called `name`, computing it and its parts if the code or the inputs have changed.

        `inputs` returns JSON data that describes all that the value depends on. It is called before `compute`, so that
        a write in the meantime makes the entry stale. Set `changes_inputs` if `compute` itself may make such a write.
        """
        with _lock(name):
            key = digest([CODE_VERSION, inputs()])
            while not (row := self._get(name, key)):
                value, parts = compute()
                if changes_inputs and key != (new_key := digest([CODE_VERSION, inputs()])):
                    key, (value, parts) = new_key, compute()
                self._put(name, key, value.model_dump_json(round_trip=True), parts)
        return CacheEntry(row.key, key, model.model_validate_json(row.body))

    def parts(self, entry_id: int, wanted: Sequence[PartKey]) -> dict[PartKey, bytes]:
        """Return those of the wanted parts that the entry has."""
        c = view_sets.c
        query = select(c.kind, c.metric, c.name, c.members).where(
            or_(*(and_(c.view_key == entry_id, c.kind == k, c.metric == m, c.name == n) for k, m, n in wanted))
        )
        return {PartKey(*row[:3]): bytes(row.members) for row in self._database.cache.read(query)}

    def run_changes(self, run_ids: Collection[str]) -> dict[str, int | None]:
        """Return a counter for each run, which every write of its answers or scores raises. Use it in `inputs`."""
        return dict(self._database.read(_RUN_CHANGES, {"workspace": self._workspace, "ids": list(run_ids)}).all())

    def _get(self, name: str, key: str) -> Row[int, str] | None:
        return self._database.cache.read(_ENTRY, {"workspace": self._workspace, "name": name, "stamp": key}).first()

    def _put(self, name: str, key: str, body: str, parts: Parts) -> None:
        """Store an entry and evict old ones. Do nothing if another process has stored it first."""
        database = self._database.cache
        add = database.insert(views).values(workspace=self._workspace, name=name, stamp=key, body=body)
        newest = select(views.c.key).where(views.c.workspace == self._workspace).order_by(views.c.key.desc())
        with database.writing() as connection:
            if (entry_id := connection.scalar(add.on_conflict_do_nothing().returning(views.c.key))) is None:
                return
            rows = ((entry_id, *part, content) for part, content in parts)
            database.insert_rows(connection, database.insert(view_sets), rows)
            for old in (newest.where(views.c.name == name).offset(KEYS_PER_NAME), newest.offset(MAX_ENTRIES)):
                connection.execute(delete(views).where(views.c.key.in_(old)))


@lru_cache(maxsize=1024)
def _lock(name: str) -> Lock:
    """Concurrent readers of one entry wait for the first of them to compute it."""
    return Lock()
