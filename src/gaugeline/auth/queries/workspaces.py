"""The workspaces of a server, their settings, and the datasets that they publish."""

from sqlalchemy import delete, select

from gaugeline.core.access import DEFAULT_WORKSPACE, Signers
from gaugeline.db.schema import published, workspaces
from gaugeline.db.store import Queries


class WorkspaceQueries(Queries):
    def all(self) -> dict[str, Signers]:
        """The default one first, and then by name."""
        with self._database.reading() as connection:
            rows = sorted(connection.execute(select(workspaces)))
        return {DEFAULT_WORKSPACE: Signers()} | {name: Signers.model_validate_json(body) for name, body in rows}

    def add(self, name: str) -> None:
        statement = self._database.insert(workspaces).values(name=name, signers=Signers().model_dump_json())
        with self._database.writing() as connection:
            connection.execute(statement.on_conflict_do_nothing())

    def set_signers(self, name: str, signers: Signers) -> None:
        setting = {"signers": signers.model_dump_json()}
        statement = self._database.insert(workspaces).values(name=name, **setting)
        with self._database.writing() as connection:
            connection.execute(statement.on_conflict_do_update(index_elements=["name"], set_=setting))

    def published(self) -> list[tuple[str, str]]:
        """Each is a workspace and the name of its dataset."""
        with self._database.reading() as connection:
            return sorted((workspace, name) for workspace, name in connection.execute(select(published)))

    def publish(self, workspace: str, name: str) -> None:
        statement = self._database.insert(published).values(workspace=workspace, name=name)
        with self._database.writing() as connection:
            connection.execute(statement.on_conflict_do_nothing())

    def withdraw(self, workspace: str, name: str) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(published).where(published.c.workspace == workspace, published.c.name == name))
