"""What a report is about."""

from dataclasses import dataclass

from gaugeline.analysis.explanation_shapes import Ranking
from gaugeline.analysis.shapes import RunSummary
from gaugeline.core.run import Run
from gaugeline.store import Store


@dataclass
class Subject:
    """One run, or a candidate and its baseline. With a baseline, `summary.comparison` is set."""

    store: Store
    run: Run
    summary: RunSummary
    base: Run | None = None
    base_summary: RunSummary | None = None
    ranking: Ranking | None = None  # of several runs; `run` is then the last of them
