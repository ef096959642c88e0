"""The tables of production traces. Times are microseconds of Unix time."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from gaugeline.store.schema import metadata

_Key = BigInteger().with_variant(Integer, "sqlite")


def _only(condition: str) -> dict[str, Any]:
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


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
    Column("failed", Boolean),
    Column("rating", Text),
    Column("failed_metrics", Integer),  # how many; null for none
    UniqueConstraint("workspace", "id", name="one_trace_per_id"),
    Index("traces_by_arrival", "workspace", "heard"),
    Index("traces_by_time", "workspace", "started", "key"),
    *(
        Index(f"traces_by_{name}", "workspace", name, "started", "key", **_only(f"{name} IS NOT NULL"))
        for name in ("name", "service", "model", "session", "failed", "rating")
    ),
    Index("traces_that_failed_a_metric", "workspace", "started", "key", **_only("failed_metrics IS NOT NULL")),
    sqlite_autoincrement=True,
)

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
