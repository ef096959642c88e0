"""Dataset versions and their cases. A version is never changed once stored."""

from collections.abc import Iterable, Iterator
from itertools import islice

from sqlalchemy import ColumnElement, func, insert, select

from gaugeline.core.case import Case
from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.jsonio import loads
from gaugeline.store.database import Database
from gaugeline.store.schema import cases, datasets

PAGE = 500


class Datasets:
    def __init__(self, database: Database, workspace: str) -> None:
        self._database = database
        self._workspace = workspace

    def add(self, version: DatasetVersion, bodies: Iterable[str]) -> DatasetVersion:
        """Stores it under the next number, unless its name has a version of this content. `bodies` are JSON cases."""
        named = self._named(version.name)
        with self._database.writing() as connection:
            if known := connection.scalar(select(datasets.c.body).where(named, datasets.c.digest == version.digest)):
                return DatasetVersion.model_validate_json(known)
            newest = connection.scalar(select(func.max(datasets.c.number)).where(named)) or 0
            version = version.model_copy(update={"number": newest + 1})
            row = version.model_dump(include={"name", "number", "digest"})
            statement = insert(datasets).values(**row, workspace=self._workspace, body=version.model_dump_json())
            key = connection.execute(statement.returning(datasets.c.key)).scalar_one()
            rows = ({"dataset_key": key, "position": position, "body": body} for position, body in enumerate(bodies))
            while page := list(islice(rows, PAGE)):
                connection.execute(insert(cases), page)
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
        for start in range(0, version.cases, PAGE):
            with self._database.reading() as connection:
                bodies = connection.scalars(query.where(cases.c.position.between(start, start + PAGE - 1))).all()
            yield from (Case(loads(body)) for body in bodies)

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
