"""The first schema."""

from alembic import op

from gaugeline.store.bi_views import create_views
from gaugeline.store.schema import metadata

revision = "0001"
down_revision = None


def upgrade() -> None:
    # No release has fixed the schema yet. At the first one, this becomes a frozen copy of the tables.
    metadata.create_all(op.get_bind())
    create_views(op.get_bind())
