"""What an archive holds. It is a ZIP file:

    manifest.json               the format's number, the runs and the records about them, or else one dataset
    datasets/DIGEST.jsonl       a line for each case
    datasets/DIGEST.questions   the fingerprints of its questions
    runs/ID/TABLE.jsonl         a line for each row of its plan, answers, scores, labels and queue, as a list
    blobs/DIGEST                images, large requests, and the files that scorers read

A new table or column needs a higher `FORMAT`. New columns come last, and are null when an older format is read.
"""

from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Column, Table

from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.release import Release, Signoff
from gaugeline.core.run import Baseline, Run
from gaugeline.db.schema import answers, labels, plans, review_items, scores

FORMAT = 2
MANIFEST = "manifest.json"
MAX_BYTES = 20 * 10**9  # unpacked
MAX_PIECE_BYTES = 100 * 10**6  # the manifest, a line or a blob

# Answers go last, so that a run that is still being written never gives a score or a label without its answer.
RUN_TABLES = (plans, labels, review_items, scores, answers)
_ADDED_IN_FORMAT = dict.fromkeys(answers.c["attempts", "timeouts", "truncated", "reused"], 2)


class NamedVersion(BaseModel, defer_build=True):
    """A dataset that travels for its own sake."""

    version: DatasetVersion
    tags: list[str]
    current: bool  # whether its bare name means it


class Manifest(BaseModel, defer_build=True):
    gaugeline_archive: int = FORMAT
    runs: list[Run]  # the first is the one that was exported
    files: dict[str, dict[str, str]]  # by run id and then name: the blob
    baselines: list[Baseline]
    releases: list[Release]
    signoffs: list[Signoff]
    dataset: NamedVersion | None = None  # in place of runs

    @property
    def versions(self) -> list[DatasetVersion]:
        return [self.dataset.version] if self.dataset else [each for run in self.runs for each in run.datasets]

    @property
    def times(self) -> list[datetime]:
        made = [each.created_at for each in self.runs] + [each.created_at for each in self.versions]
        return made + [each.set_at for each in self.baselines] + [each.at for each in (*self.releases, *self.signoffs)]


def carried_columns(table: Table, version: int = FORMAT) -> list[Column[Any]]:
    """The columns in an archive of that format. Keys mean nothing in another store, so they are left out."""
    columns = [column for column in table.c if column.name not in ("run_key", "dataset_key")]
    return [column for column in columns if _ADDED_IN_FORMAT.get(column, 1) <= version]


def rows_member(run: Run, table: Table) -> str:
    return f"runs/{run.id}/{table.name}.jsonl"
