"""Run by Alembic, inside the transaction that `Database` opened."""

from alembic import context
from sqlalchemy import delete

from gaugeline.db.bi_views import create_views
from gaugeline.db.schema import views

connection = context.config.attributes["connection"]
context.configure(connection=connection, transactional_ddl=True)
context.run_migrations()
create_views(connection)
connection.execute(delete(views))  # cached pages were computed by the older version
