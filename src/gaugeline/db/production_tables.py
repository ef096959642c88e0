"""Production's scores as bare numbers. They hold no text of a trace, and so outlive it."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Table, Text

from gaugeline.db.schema import metadata

# A row without a metric says that the trace is done with, by the metrics that its signature stands for.
readings = Table(
    "production_readings",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("series", Text, primary_key=True),
    Column("trace", Text, primary_key=True),
    Column("metric", Text, primary_key=True),
    Column("signature", Text, primary_key=True),
    Column("at", BigInteger, nullable=False),  # the trace's start, in milliseconds of Unix time
    Column("value", Double),
    Column("passed", Boolean),
    Column("reason", Text, nullable=False),  # only of a missing score
    Index("production_over_time", "workspace", "series", "metric", "signature", "at"),
)

# Each way in which a series has scored a metric.
gauges = Table(
    "production_gauges",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("series", Text, primary_key=True),
    Column("metric", Text, primary_key=True),
    Column("signature", Text, primary_key=True),
    Column("used_at", BigInteger, nullable=False),
)

alerts = Table(
    "production_alerts",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("series", Text, nullable=False),
    Column("body", Text, nullable=False),
)
