"""The schema of 0.1.0, from which later migrations start."""

revision = "0001"
down_revision = None


def upgrade() -> None:
    """No store is older. A new one gets the current tables at once, and the latest revision."""
