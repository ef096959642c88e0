"""What a scorer may ask for besides the case and its answer."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.jsonio import Json
from gaugeline.core.run import CaseRecord
from gaugeline.db.store import Store
from gaugeline.targets.services import Services

if TYPE_CHECKING:
    from gaugeline.scorers.scoring import Scoring


class OtherRuns(Protocol):
    def answer(self, reference: str, case: Case, store: Store, repeat: int, turn: int | None) -> Answer | None:
        """Return another run's answer to the same question, if it has one. This blocks."""


@dataclass(frozen=True, slots=True)
class ScoringContext:
    services: Services  # for calls, within the limits that the whole command shares
    store: Store  # for another run's answers and for images; it blocks
    repeat: int
    scores: dict[str, Score]  # this answer's so far
    parent: CaseRecord | None  # of a variant, with its answer and scores in this repeat; only for `needs_parent`
    other_runs: OtherRuns  # for a pairwise judge
    turn: int | None = None  # set if the case and answer stand for one turn of a conversation
    scoring: "Scoring | None" = None  # the suite's metrics, for `score_aside`; always set when a scorer is asked
    spent: list[Json | None] = field(default_factory=list)  # each vote's usage, kept in case the run is stopped
