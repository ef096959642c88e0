"""Versions of prompts. One is never changed once stored."""

from sqlalchemy import insert, select

from gaugeline.core.prompt import PromptVersion
from gaugeline.db.schema import prompts
from gaugeline.db.store import Queries, Store


class PromptQueries(Queries):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._bodies = select(prompts.c.body).where(prompts.c.workspace == store.workspace)

    def add(self, version: PromptVersion) -> tuple[PromptVersion, bool]:
        """Stores it under the next number, unless its name has these templates already. Tells whether it is new."""
        with self._database.writing(alone=True) as connection:
            bodies = connection.scalars(self._bodies.where(prompts.c.name == version.name))
            known = {each.digest: each for each in map(PromptVersion.model_validate_json, bodies)}
            if version.digest in known:
                return known[version.digest], False
            version = version.model_copy(update={"number": len(known) + 1})
            row = version.model_dump(include={"name", "number", "digest"})
            connection.execute(insert(prompts).values(**row, workspace=self._workspace, body=version.model_dump_json()))
        return version, True

    def versions(self, name: str | None = None) -> list[PromptVersion]:
        """By name, oldest first."""
        query = self._bodies if name is None else self._bodies.where(prompts.c.name == name)
        with self._database.reading() as connection:
            bodies = connection.scalars(query.order_by(prompts.c.name, prompts.c.number))
            return [PromptVersion.model_validate_json(body) for body in bodies]
