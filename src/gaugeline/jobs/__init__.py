"""The job queue, schedules and workers, built on DBOS. A local run imports none of it."""
