"""The tables of production traces. Times are microseconds of Unix time."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    event,
)

from gaugeline.db.schema import metadata

_Key = BigInteger().with_variant(Integer, "sqlite")
_BESIDES = ("failed_metrics", "service", "model", "name")


# Only what a search needs. All else is worked out from the parts when a trace is read.
traces = Table(
    "traces",
    metadata,
    Column("key", _Key, primary_key=True),
    Column("workspace", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("heard", BigInteger, nullable=False),  # when its last span or feedback arrived
    Column("started", BigInteger),  # null while there is only feedback
    Column("name", Text),
    Column("service", Text),
    Column("lead", BigInteger),  # the rank of the span that gave those two: a root, else the earliest
    Column("model", Text),
    Column("model_ended", BigInteger),  # the model is that of the last call
    Column("session", Text),
    Column("failed", Boolean),  # true or null, so that its index is small
    Column("rating", Text),
    Column("failed_metrics", Integer),  # how many; null for none
    UniqueConstraint("workspace", "id", name="one_trace_per_id"),
    Index("traces_by_arrival", "workspace", "heard"),
    Index("traces_by_time", "workspace", "started", "key"),
    *(
        Index(f"traces_by_{name}", "workspace", name, "started", "key", info={"with": name})
        for name in ("name", "service", "model", "session")
    ),
    # Few traces are in these, so they can hold what a search may ask besides.
    Index("traces_by_rating", "workspace", "rating", "started", "key", "failed", *_BESIDES, info={"with": "rating"}),
    Index("traces_by_failed", "workspace", "failed", "started", "key", *_BESIDES, info={"with": "failed"}),
    Index(
        "traces_that_failed_a_metric",
        *("workspace", "started", "key", "failed", "rating", *_BESIDES),
        info={"with": "failed_metrics"},
    ),
    sqlite_autoincrement=True,
)


@event.listens_for(traces, "before_create")
def _leave_out_nulls(table: Table, connection: Connection, **_: Any) -> None:
    """Not stated with the indexes, since naming PostgreSQL there would import its dialect at every start."""
    for index in table.indexes:
        if name := index.info.get("with"):
            index.dialect_kwargs[f"{connection.dialect.name}_where"] = table.c[name].is_not(None)


# The spans of one trace that came in one batch, as they were sent.
trace_parts = Table(
    "trace_parts",
    metadata,
    Column("trace_key", _Key, ForeignKey("traces.key", ondelete="CASCADE"), primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("arrived", BigInteger, nullable=False),
    Column("format", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)


trace_feedback = Table(
    "trace_feedback",
    metadata,
    Column("trace_key", _Key, ForeignKey("traces.key", ondelete="CASCADE"), primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("at", BigInteger, nullable=False),
    Column("body", Text, nullable=False),
)

trace_scores = Table(
    "trace_scores",
    metadata,
    Column("trace_key", _Key, ForeignKey("traces.key", ondelete="CASCADE"), primary_key=True),
    Column("metric", Text, primary_key=True),
    Column("workspace", Text, nullable=False),
    Column("started", BigInteger, nullable=False),  # the trace's, when it was scored
    Column("value", Double),
    Column("passed", Boolean),
    Column("body", Text, nullable=False),
    Index("trace_scores_by_time", "workspace", "metric", "passed", "started", "trace_key"),
)

trace_expiry = Table(
    "trace_expiry",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("days", Integer, nullable=False),  # 0 keeps them for ever
)
