"""The callbacks and counters through which a caller follows a run."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gaugeline.core.run import Run
    from gaugeline.runs.preflight import Forecast


@dataclass(slots=True)
class Progress:
    """Live counts of a run's answers. Any thread may read them."""

    run: "Run"
    total: int
    done: int = 0
    errors: int = 0
    reused: int = 0  # by this command
    scored: int = 0  # by this command
    cost: float | None = None  # paid by this command
    finished: bool = False


class Watcher:
    """Receives progress events. Subclass it and override the methods you need; any thread may call them."""

    def checked(self, forecast: "Forecast") -> None:
        """Called when preflight has passed, with the forecast of calls and cost."""

    def started(self, progress: Progress) -> None:
        """Called when work on a run begins, with its live counters."""

    def noted(self, message: str) -> None:
        """Called with information for the user, such as the start of a slow step."""

    def warned(self, message: str) -> None:
        """Called when the work is delayed or is stopping. By default the message is logged as a warning."""
        logging.getLogger("gaugeline").warning(message)
