"""What a caller can watch while work goes on."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gaugeline.core.run import Run
    from gaugeline.runs.preflight import Forecast


@dataclass(slots=True)
class Progress:
    """Live counters, in answers. Any thread may read them."""

    run: "Run"
    total: int
    done: int = 0
    errors: int = 0
    reused: int = 0  # by this command
    scored: int = 0  # by this command
    cost: float | None = None  # paid by this command
    finished: bool = False


class Watcher:
    """Override what you want to hear of. It may be called from any thread."""

    def checked(self, forecast: "Forecast") -> None:
        """Preflight passed."""

    def started(self, progress: Progress) -> None:
        """Work on a run has begun."""

    def noted(self, message: str) -> None:
        """Something that the user would want to know, such as a step that takes time."""

    def warned(self, message: str) -> None:
        """The work is held up or is stopping. Unless this is overridden, the message is logged as a warning."""
        logging.getLogger("gaugeline").warning(message)
