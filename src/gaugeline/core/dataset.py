"""An immutable version of a dataset, and the record of where it came from."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from gaugeline.core.jsonio import Json, storable

IMPORT = "import"
APPEND = "append"
PUBLISHED = "published"  # copied from the workspace that publishes it
FILE = "file"  # stored automatically, because a suite or a command named the file
INLINE = "inline"  # written in a suite, or passed from Python


class DatasetVersion(BaseModel, frozen=True, defer_build=True):
    name: str
    number: int  # counted from 1 within the name
    digest: str  # of the cases, in their order
    unordered_digest: str = ""  # of the cases, whatever their order
    cases: int
    columns: list[str]  # every field and other column of its file, also those that are empty
    source: str  # where the cases came from, in words: by default the file that they were read from
    created_at: datetime
    author: str = ""
    note: str = ""

    def __str__(self) -> str:
        return f"{self.name}@{self.number}"


class SourceFile(BaseModel, frozen=True, defer_build=True):
    """A file of cases, or a corpus: a file or folder that cases were written from or checked against."""

    role: Literal["file", "corpus"]
    path: str  # absolute
    relative_path: str | None = None  # from the working folder, to find it in another checkout
    digest: str


class Origin(BaseModel, frozen=True, defer_build=True):
    """One way in which a version was made. A version has several if the same cases came from several sources."""

    method: str  # one of the constants above, or how it was derived, such as `sample`
    parents: list[str] = Field(default_factory=list)  # each NAME@NUMBER
    sources: list[SourceFile] = Field(default_factory=list)
    settings: Json = Field(default_factory=dict)
    author: str = ""
    note: str = ""
    side_branch: bool = False  # made from an older version of the dataset, whose name does not move to it
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def description(self) -> str:
        """How the version was made, in words, such as "sample of support@3"."""
        return f"{self.method} of {', '.join(self.parents)}" if self.parents else self.method

    def signed(self, author: str, note: str) -> "Origin":
        """Return a copy that says who made the version, and why."""
        return self.model_copy(update={"author": storable(author), "note": storable(note)})

    def repeats(self, other: "Origin") -> bool:
        """Return whether two origins differ only in their time."""
        return self.model_dump(mode="json", exclude={"at"}) == other.model_dump(mode="json", exclude={"at"})
