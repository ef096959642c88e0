"""Images and large bodies, each stored once under the digest of its content."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from gaugeline.db.schema import blobs
from gaugeline.db.store import Queries


class BlobQueries(Queries):
    def add(self, connection: Connection, by_digest: Mapping[str, bytes]) -> None:
        """Store blobs, in the transaction that stores the rows which refer to them."""
        if by_digest:
            rows = [{"workspace": self._workspace, "digest": key, "data": data} for key, data in by_digest.items()]
            connection.execute(self._database.insert(blobs).on_conflict_do_nothing(), rows)

    def get(self, digest: str) -> bytes:
        query = select(blobs.c.data).where(blobs.c.workspace == self._workspace, blobs.c.digest == digest)
        return bytes(self._database.read(query).scalar_one())
