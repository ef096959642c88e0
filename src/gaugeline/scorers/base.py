"""What every scorer is. It knows nothing of the store or the terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case, Document
from gaugeline.core.jsonio import digest_bytes
from gaugeline.core.options import Options
from gaugeline.core.plugins import Registry
from gaugeline.core.suite import Suite
from gaugeline.targets.base import Provider
from gaugeline.targets.models import Estimate

if TYPE_CHECKING:
    from gaugeline.scorers.context import ScoringContext
    from gaugeline.scorers.scoring import Scoring


class Scorer(Options):
    """A scorer's fields are its options: they give the suite's keys, the schema and the signature."""

    version: ClassVar[int] = 1  # in the signature: raise it when scores can change
    needs: ClassVar[str] = "a reference"  # what a case lacks when `applies` is false, for preflight to say
    needs_parent: ClassVar[bool] = False  # true if it `waits` until the case's parent is answered and scored
    optional_columns: ClassVar[tuple[str, ...]] = ()  # read like its `columns`, but the cases need not have them
    reads_filter: ClassVar[bool] = False  # true if it has a reason of its own for a content-filtered answer
    in_every_task: ClassVar[bool] = False  # true if no task or case need name it, and it may apply to no case

    def applies(self, case: Case) -> bool:
        """False if the case lacks what this scorer needs. It never raises: that is for `check`."""
        return True

    def check(self, case: Case) -> None:
        """Raises InputError if the case can never be scored, such as one whose reference is a broken pattern."""

    def is_empty(self, answer: Answer) -> bool:
        """Whether the answer lacks what this scorer reads. It then fails unasked."""
        return answer.empty

    def score(self, case: Case, answer: Answer) -> Score:
        """Runs off the event loop. An exception leaves the answer unscored."""
        raise NotImplementedError

    @property
    def waits(self) -> bool:
        """True if scoring waits for something outside. Then `score_waiting` is called instead, on the event loop."""
        return False

    async def score_waiting(self, case: Case, answer: Answer, scene: "ScoringContext") -> Score:
        raise NotImplementedError

    def prepare(self, suite: Suite) -> None:
        """Called once, before anything else. It may find its judges in the suite, or raise InputError."""

    def meet(self, scoring: "Scoring") -> None:
        """With `needs_parent`: called once the other metrics are made, and before its signature is taken."""

    def callers(self) -> dict[str, Provider]:
        """The services that it calls, by name, so that preflight can check and probe them."""
        return {}

    def estimate(self, case: Case) -> dict[str, Estimate]:
        """What scoring one answer takes of each of `callers`."""
        return {}

    def columns(self) -> set[str] | None:
        """The case's other columns that it reads. None if it may read any."""
        return set()

    def signature(self) -> Any:
        """All that decides its scores, as JSON. A file counts by its content, not its place."""
        return {
            name: _content(value) if isinstance(value, Path) else value for name, value in self.model_dump().items()
        }

    # Set-level figures, such as macro-F1. They depend on no option, so a stored run needs only the class.
    # An empty answer fails whatever `score` says, but a scorer with such figures is still asked for its `counts`.

    detail_names: ClassVar[tuple[str, ...]] = ()
    error_rates: ClassVar[tuple[str, ...]] = ()  # those of `detail_names` that worsen upward

    @classmethod
    def details(cls, totals: Mapping[str, float]) -> dict[str, float]:
        """From the scores' `counts`, added up. Values are 0 to 100; one that is undefined is left out."""
        return {}

    @classmethod
    def tables(cls, totals: Mapping[str, float]) -> dict[str, Any]:
        """From the same totals: what is no single figure, such as a confusion matrix."""
        return {}


def documents_for(case: Case, answer: Answer) -> list[Document]:
    """Those that the target retrieved, even if none; the case's context if the target does not tell."""
    return case.context if answer.documents is None else answer.documents


def summed(estimates: Sequence[Estimate]) -> Estimate:
    costs = [each.cost for each in estimates if each.cost is not None]
    return Estimate(
        sum(each.calls for each in estimates),
        sum(each.input_tokens for each in estimates),
        sum(each.output_tokens for each in estimates),
        sum(costs) if costs else None,
        next((each.price_source for each in estimates if each.price_source), None),
    )


def _content(path: Path) -> list[str]:
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    return [digest_bytes(file.read_bytes().replace(b"\r\n", b"\n")) for file in files]


scorer: Registry[Scorer] = Registry("scorer", package="gaugeline.scorers.builtin", group="gaugeline.scorers")
