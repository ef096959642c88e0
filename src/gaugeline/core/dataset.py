"""An immutable version of a list of cases."""

from datetime import datetime

from pydantic import BaseModel


class DatasetVersion(BaseModel, frozen=True, defer_build=True):
    name: str
    number: int  # counted from 1 within the name
    digest: str  # of the content
    cases: int
    columns: list[str]  # every field and other column of its file, also those that are empty
    source: str  # the file that it was read from
    created_at: datetime

    def __str__(self) -> str:
        return f"{self.name}@{self.number}"
