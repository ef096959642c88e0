"""The queue, schedules and workers, on DBOS. A plain run imports none of it."""
