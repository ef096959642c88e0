"""What every provider is: all that the runner knows of a system under test."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from gaugeline.core.answer import Answer
from gaugeline.core.jsonio import Json
from gaugeline.core.options import Options
from gaugeline.core.plugins import Registry
from gaugeline.targets.models import Estimate, Question

if TYPE_CHECKING:
    from gaugeline.targets.services import Services


class Provider(Options):
    """A provider's fields are a target's options. Making one reads no key and calls nothing."""

    def request(self, question: Question) -> Json:
        """All that decides the answer, and nothing else: no key and no limit. It is stored, and `--reuse` matches it.

        Raises InputError if this case cannot be asked.
        """
        raise NotImplementedError

    async def ask(self, request: Json, services: "Services", *, last_retry: bool = False) -> Answer:
        """A failed call is an Answer with an `error`. Raises Stopped if no further call can succeed.

        One retry of a transient fault is held back (`retry_later`) for a call with `last_retry` at the run's end.
        If the failed answer had `unfinished`, the next try's request has it under that key.
        """
        raise NotImplementedError

    async def probe(self, services: "Services") -> None:
        """Raises Stopped if the service does not answer. Each service gets one probe, however many targets use it."""

    def window(self, services: "Services") -> int:
        """How many asks the runner should keep under way now, in flight or waiting, for the service to stay full."""
        raise NotImplementedError

    def seeks_capacity(self, services: "Services") -> bool:
        """True under `concurrency: auto`, whose tries of a higher load may slow some answers."""
        return False

    def check_keys(self) -> None:
        """Raises InputError if a key that the calls need is not in the environment."""

    def estimate(self, request: Json) -> Estimate:
        return Estimate(calls=1)

    def identity(self) -> dict[str, str]:
        """What tells this version of the target from another, for reports: model, address, parameters, source."""
        return {}

    def signature(self) -> dict[str, str]:
        """The part of its identity that can change a verdict, when it is a judge."""
        return self.identity()

    def looked_up_options(self) -> Json:
        """Options that it filled in from data that may change, such as a list price. They are stored with the run."""
        return {}

    def keep_defaults(self, identity: Mapping[str, str]) -> None:
        """Go on with a stored run as it began, with this identity, even if a default has changed since."""

    def reprice(self, answer: Answer, currency: str | None) -> None:
        """Put the cost of an answer that is reused from a run in `currency` into this target's currency."""
        if currency and currency != self.currency:
            for part in (answer, *answer.turns):
                part.cost = None

    def match_columns(self, columns: Collection[str]) -> None:
        """Is told the dataset's columns before any request, so that it can find its own in another letter case."""

    def columns(self) -> set[str] | None:
        """The case's other columns that it reads to ask, besides the prompt's. None if it may read any."""
        return set()

    def answer_columns(self) -> set[str]:
        """The case's columns that hold its answers."""
        return set()

    @property
    def currency(self) -> str | None:
        return None


provider: Registry[Provider] = Registry("provider", package="gaugeline.targets.builtin", group="gaugeline.providers")
