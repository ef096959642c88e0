"""What routes ask of a request, as annotations."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Query, Request

from gaugeline.api.workspace import Workspace

MAX_OFFSET = 10**9


async def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.state.workspace
    return workspace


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


Place = Annotated[Workspace, Depends(_workspace)]  # pass it to every verb, as `workspace=`
Paged = Annotated[Paging, Depends()]
Windowed = Annotated[Window, Depends()]
Export = Annotated[Literal["csv", "xlsx"] | None, Query()]  # name it `export`, as `ui.export` does
