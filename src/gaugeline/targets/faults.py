"""Why one call failed, and what follows from that."""

from enum import Enum, auto


class Remedy(Enum):
    RETRY = auto()
    FAIL = auto()  # this case only
    STOP = auto()  # no further call can succeed


class Fault(Exception):
    """`code` is what reports count. `wait` is how many seconds the service asked for."""

    def __init__(
        self, code: str, message: str, remedy: Remedy, *, wait: float | None = None, hint: str | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.remedy = remedy
        self.wait = wait
        self.hint = hint
