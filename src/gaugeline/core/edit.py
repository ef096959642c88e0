"""A change to one case that waits in a dataset's draft."""

from datetime import datetime

from pydantic import BaseModel, Field

from gaugeline.core.dataset import Origin
from gaugeline.core.jsonio import Json

MAX_EDITS = 5_000  # in one draft
# The columns in which a generated case says how it was made.
GENERATION_METHOD = "generation_method"
GENERATION_MODEL = "generation_model"


class Edit(BaseModel, defer_build=True):
    """It holds the case as its author saw it, so that it can be merged into any later version."""

    id: str
    before: Json | None = None  # None for a new case
    after: Json | None = None  # None if the case is to go, or what was typed has faults
    typed: Json = Field(default_factory=dict)  # the changed fields as they were given, sound or not
    faults: list[str] = Field(default_factory=list)
    removes: bool = False
    origin: Origin | None = None  # of a case that `dataset generate` added
    failure: str = ""  # how the target failed it, if it was tried
    author: str
    at: datetime
