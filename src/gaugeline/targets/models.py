"""Why one call failed, and what follows from that."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from gaugeline.core.case import Case, Document

if TYPE_CHECKING:
    pass


class OnError(Enum):
    RETRY = auto()
    FAIL = auto()  # this case only
    STOP = auto()  # no further call can succeed


class CallError(Exception):
    """`code` is what reports count. `wait` is how many seconds the service asked for.

    `status` is the HTTP status of a server error.
    `over_quota` means that the service blamed a quota of requests or tokens per minute or second.
    """

    def __init__(
        self,
        code: str,
        message: str,
        action: OnError,
        *,
        wait: float | None = None,
        hint: str | None = None,
        status: int | None = None,
        over_quota: bool = False,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.action = action
        self.wait = wait
        self.hint = hint
        self.status = status
        self.over_quota = over_quota


@dataclass(frozen=True, slots=True)
class Question:
    """A case, and its prompt as rendered."""

    case: Case
    system: str | None = None
    user: str | None = None  # None with no template: the provider then sends the case's context and input as they are


@dataclass(frozen=True, slots=True)
class Estimate:
    """For asking one case once."""

    calls: int
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    price_source: str | None = None


def check_document(item: Any) -> Any:
    if isinstance(item, Mapping):
        if not isinstance(item.get("text"), str) and not ("id" in item and item.keys() <= {"id", "score"}):
            raise ValueError("should have its text under the key 'text'")
    elif not isinstance(item, str | Document):
        raise ValueError(f"should be text or {{id, text}}, not {type(item).__name__}")
    return item
