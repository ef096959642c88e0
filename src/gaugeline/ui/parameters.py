"""The request parameters that many routes and pages share, as FastAPI annotations."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Form, Query
from pydantic import AfterValidator, BaseModel, model_validator

from gaugeline.core.jsonio import sanitize, storable

MAX_OFFSET = 10**9


@dataclass
class Paging:
    """The page of a list in the dashboard. The `ui.pager` macro renders it."""

    page: Annotated[int, Query(ge=1, le=MAX_OFFSET)] = 1
    per_page: Annotated[int, Query(ge=1, le=200)] = 50

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.per_page


@dataclass
class Window:
    """The page of a list in the HTTP API."""

    limit: Annotated[int, Query(ge=1, le=500)] = 50
    offset: Annotated[int, Query(ge=0, le=MAX_OFFSET)] = 0


class JsonBody(BaseModel, extra="forbid"):
    """A JSON request body. Characters that JSON can spell but no database accepts are replaced."""

    @model_validator(mode="before")
    @classmethod
    def _storable(cls, sent: object) -> object:
        return sanitize(sent)


JsonText = Annotated[str, AfterValidator(storable)]  # likewise, outside a `JsonBody`
FormText = Annotated[str, Form()]
PagingDep = Annotated[Paging, Depends()]
WindowDep = Annotated[Window, Depends()]
ExportFormat = Annotated[Literal["csv", "xlsx"] | None, Query()]  # name it `export`, as `ui.export` does
