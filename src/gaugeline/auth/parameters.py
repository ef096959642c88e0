"""What routes ask of a request, as annotations."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Form, Query, Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, model_validator

from gaugeline.auth.queries.audit_log import EventFilter
from gaugeline.auth.workspace import Workspace
from gaugeline.core.access import Outcome
from gaugeline.core.jsonio import sanitize, storable
from gaugeline.core.run import UtcTime

MAX_OFFSET = 10**9
Moment = Annotated[
    UtcTime | None,
    BeforeValidator(lambda text: text or None),  # as a form sends an empty date
    Query(description="A date or a time; UTC unless it says otherwise"),
]


async def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.state.workspace
    return workspace


async def _event_filter(
    q: Annotated[str, Query(max_length=500, description="Words that all occur in the event")] = "",
    actor: str = "",
    action: Annotated[str, Query(description="Such as `run.export`, or either half of that")] = "",
    outcome: Literal[Outcome, ""] = "",
    since: Moment = None,
    until: Moment = None,
) -> EventFilter:
    return EventFilter(None, storable(q), storable(actor), storable(action), outcome, since, until)


@dataclass
class Paging:
    """A page of a list that people read. `ui.pager` shows it."""

    page: Annotated[int, Query(ge=1, le=MAX_OFFSET)] = 1
    per_page: Annotated[int, Query(ge=1, le=200)] = 50

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.per_page


@dataclass
class Window:
    """A page of a list in the API."""

    limit: Annotated[int, Query(ge=1, le=500)] = 50
    offset: Annotated[int, Query(ge=0, le=MAX_OFFSET)] = 0


class Sent(BaseModel, extra="forbid"):
    """A body of JSON, which can spell characters that no database takes."""

    @model_validator(mode="before")
    @classmethod
    def _storable(cls, sent: object) -> object:
        return sanitize(sent)


JsonText = Annotated[str, AfterValidator(storable)]  # likewise, outside a `Sent`
Text = Annotated[str, Form()]
Place = Annotated[Workspace, Depends(_workspace)]  # pass it to every verb, as `workspace=`
Events = Annotated[EventFilter, Depends(_event_filter)]
Paged = Annotated[Paging, Depends()]
Windowed = Annotated[Window, Depends()]
Export = Annotated[Literal["csv", "xlsx"] | None, Query()]  # name it `export`, as `ui.export` does
