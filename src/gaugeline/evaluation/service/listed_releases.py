"""A stored verdict with what a list shows beside it."""

from pydantic import Field

from gaugeline.core.release import ReleaseStatus
from gaugeline.core.sentences import Why
from gaugeline.db.store import Store
from gaugeline.reports.facts import TROUBLES
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.run_state import write_counts
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.verdicts import wording
from gaugeline.verdicts.figures import Shape
from gaugeline.verdicts.release_status import lapse_notes
from gaugeline.verdicts.shapes import Usage

PREVIEW_LENGTH = 120  # characters


class RegressedCase(Shape):
    id: str
    dataset: int  # which of the run's
    input: str  # how it starts


class ListedRelease(ReleaseStatus):
    note: str  # that the rules were not the candidate's own, and why it has lapsed
    note_sentences: list[Why] = Field(exclude=True)  # the same, ready to be translated
    has_runs: bool  # whether the store has both runs, so that they can be compared
    regressions: list[RegressedCase] = Field(default_factory=list)  # the first few cases that got worse
    usage: Usage | None = None  # the candidate's
    errors: int | None = None  # its failed calls

    @property
    def troubles(self) -> dict[str, float]:
        """Those of the candidate's run statistics that count something which went wrong, unless they are zero."""
        figures = {"errors": self.errors} | (self.usage.model_dump() if self.usage else {})
        return {name: value for name in TROUBLES if (value := figures.get(name))}


class _Figures(Shape):
    errors: int
    usage: Usage


def listed_release(store: Store, release: ReleaseStatus) -> ListedRelease:
    """The cases and the usage are left out where the verdict has lapsed or the store lacks one of its runs."""
    notes = [wording.say(wording.OTHER_RULES, suite=release.rules_from)] if release.rules_from else []
    notes += lapse_notes(release)
    has_runs = write_counts(store, [release.base, release.candidate]).keys() == {release.base, release.candidate}
    listed = ListedRelease(**dict(release), note=" ".join(map(str, notes)), note_sentences=notes, has_runs=has_runs)
    if has_runs and not release.lapsed and (run := RunQueries.of(store).get(release.candidate)):
        slots = [slot for slot in release.first_regressed if 0 <= slot < run.cases]
        listed.regressions = [
            RegressedCase(id=record.case.id, dataset=record.dataset, input=record.case.input[:PREVIEW_LENGTH])
            for record in ResultQueries.of(store).records(run, slots, {}, repeat=0)
        ]
        if summary := RunQueries.of(store).summary(run):
            figures = _Figures.model_validate_json(summary)
            listed.usage, listed.errors = figures.usage, figures.errors
    return listed
