"""The tables of notices."""

from sqlalchemy import Column, Double, Table, Text

from gaugeline.db.schema import metadata

channels = Table(
    "notice_channels",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("body", Text, nullable=False),
)

# What was sent or is being sent, so that nobody sends it again before the Unix time `until`.
sent = Table(
    "notices_sent",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("channel", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("until", Double, nullable=False, index=True),
)
