"""Takes from a run's summary the counts that say how far its scores can be trusted."""

from gaugeline.verdicts.explanation_shapes import RunStatistics
from gaugeline.verdicts.shapes import RunSummary


def statistics_of(summary: RunSummary) -> RunStatistics:
    wanted = set(RunStatistics.model_fields)
    found = RunStatistics(
        **summary.model_dump(include=wanted),
        **summary.usage.model_dump(include=wanted),
        partial=summary.selection.partial,
        planned=summary.cases * summary.repeats,
    )
    if found.attempts is None and found.latency_mean_ms is None:  # recorded answers have no latency to leave out
        found.untimed = None
    return found
