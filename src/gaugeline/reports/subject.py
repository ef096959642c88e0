"""What a report is about."""

from dataclasses import dataclass
from itertools import islice

from gaugeline.core.run import Run
from gaugeline.db.store import Store
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.ui.translation import Translator, language_of
from gaugeline.verdicts.models import Ranking, RunSummary

CASES_READ_FOR_LANGUAGE = 2_000  # a run's cases are in random order


@dataclass
class Subject:
    """One run, or a candidate and its baseline. With a baseline, `summary.comparison` is set."""

    store: Store
    run: Run
    summary: RunSummary
    base: Run | None = None
    base_summary: RunSummary | None = None
    ranking: Ranking | None = None  # of several runs; `run` is then the last of them

    def translator(self, language: str | None) -> Translator:
        """For the given language, or else for that of most cases."""
        cases = islice(ResultQueries.of(self.store).cases(self.run), CASES_READ_FOR_LANGUAGE)
        return Translator(language or language_of(case.input for case in cases))
