"""Queries for a workspace's notification channels, and for the notices that each has been sent."""

import time

from sqlalchemy import delete, select, update

from gaugeline.db.schema import channels, sent
from gaugeline.db.store import Queries
from gaugeline.integrations.models import Channel

SENDING_SECONDS = 30  # after this, a claim expires because its sender has probably died
REMEMBERED_SECONDS = 90 * 24 * 3600


class NotificationQueries(Queries):
    def channels(self) -> list[Channel]:
        query = select(channels.c.body).where(channels.c.workspace == self._workspace).order_by(channels.c.name)
        return [Channel.model_validate_json(body) for body in self._database.read(query).scalars()]

    def put(self, channel: Channel) -> None:
        body = {"body": channel.model_dump_json()}
        statement = self._database.insert(channels).values(workspace=self._workspace, name=channel.name, **body)
        self._database.write(statement.on_conflict_do_update(index_elements=["workspace", "name"], set_=body))

    def remove(self, name: str) -> None:
        self._database.write(delete(channels).where(channels.c.workspace == self._workspace, channels.c.name == name))

    def claim(self, channel: str, notice_id: str) -> bool:
        """Reserve a notice for the caller to send. Return False if it was already sent, or is being sent."""
        row = {"workspace": self._workspace, "channel": channel, "id": notice_id}
        statement = self._database.insert(sent).values(until=time.time() + SENDING_SECONDS, **row)
        with self._database.writing() as connection:
            connection.execute(delete(sent).where(sent.c.until < time.time()))
            return connection.scalar(statement.on_conflict_do_nothing().returning(sent.c.id)) is not None

    def record_delivery(self, channel: str, notice_id: str, *, delivered: bool) -> None:
        """Remember a delivered notice, or release the claim on a failed one so that it can be sent again."""
        this_notice = (sent.c.workspace == self._workspace, sent.c.channel == channel, sent.c.id == notice_id)
        until = time.time() + REMEMBERED_SECONDS if delivered else 0
        self._database.write(update(sent).where(*this_notice).values(until=until))
