"""Dataset versions and their cases. A version is never changed once stored."""

from collections.abc import Iterable, Iterator

from sqlalchemy import ColumnElement, func, insert, select

from gaugeline.core.case import Case
from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.errors import Stopped
from gaugeline.core.jsonio import loads
from gaugeline.store.database import Database
from gaugeline.store.schema import cases, datasets

PAGE = 500
PAGE_CHARACTERS = 1_000_000


class Datasets:
    def __init__(self, database: Database, workspace: str) -> None:
        self._database = database
        self._workspace = workspace

    def add(self, version: DatasetVersion, bodies: Iterable[str]) -> DatasetVersion:
        """Stores it under the next number, unless its name has a version of this content. `bodies` are JSON cases."""
        named = self._named(version.name)
        with self._database.writing(alone=True) as connection:
            if known := connection.scalar(select(datasets.c.body).where(named, datasets.c.digest == version.digest)):
                return DatasetVersion.model_validate_json(known)
            newest = connection.scalar(select(func.max(datasets.c.number)).where(named)) or 0
            version = version.model_copy(update={"number": newest + 1})
            row = version.model_dump(include={"name", "number", "digest"})
            statement = insert(datasets).values(**row, workspace=self._workspace, body=version.model_dump_json())
            key = connection.execute(statement.returning(datasets.c.key)).scalar_one()
            rest, start = iter(bodies), 0
            while page := _page(rest):
                rows = [{"dataset_key": key, "position": at, "body": body} for at, body in enumerate(page, start)]
                connection.execute(insert(cases), rows)
                start += len(page)
        return version

    def versions(self, name: str | None = None) -> list[DatasetVersion]:
        """By name, oldest first."""
        wanted = self._named(name) if name else datasets.c.workspace == self._workspace
        query = select(datasets.c.body).where(wanted).order_by(datasets.c.name, datasets.c.number)
        with self._database.reading() as connection:
            return [DatasetVersion.model_validate_json(body) for body in connection.scalars(query)]

    def cases(self, version: DatasetVersion) -> Iterator[Case]:
        """In order of position, a page at a time."""
        query = select(cases.c.body).where(cases.c.dataset_key == self.key(version)).order_by(cases.c.position)
        start, limit = 0, 16
        while start < version.cases:
            following = query.where(cases.c.position >= start).limit(limit)
            with self._database.reading() as connection, connection.scalars(following) as bodies:
                page = _page(bodies)
            yield from (Case(loads(body)) for body in page)
            # PostgreSQL sends all that is asked for, so ask for little more than fitted.
            start, limit = start + len(page), min(PAGE, 2 * len(page))
            if not page:
                raise Stopped(f"the store has lost cases of {version}")

    def case(self, version: DatasetVersion, position: int) -> Case:
        query = select(cases.c.body).where(cases.c.dataset_key == self.key(version), cases.c.position == position)
        with self._database.reading() as connection:
            return Case(loads(connection.execute(query).scalar_one()))

    def key(self, version: DatasetVersion) -> int:
        query = select(datasets.c.key).where(self._named(version.name), datasets.c.digest == version.digest)
        with self._database.reading() as connection:
            return int(connection.execute(query).scalar_one())

    def _named(self, name: str) -> ColumnElement[bool]:
        return (datasets.c.workspace == self._workspace) & (datasets.c.name == name)


def _page(bodies: Iterable[str]) -> list[str]:
    """The next cases: many small ones or a few large ones."""
    page, size = [], 0
    for body in bodies:
        page.append(body)
        if len(page) == PAGE or (size := size + len(body)) > PAGE_CHARACTERS:
            break
    return page
