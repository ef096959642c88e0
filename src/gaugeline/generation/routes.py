"""New cases for a dataset's draft."""

from fastapi import APIRouter
from pydantic import Field

from gaugeline.auth.parameters import Place, Sent
from gaugeline.generation.service import generating
from gaugeline.generation.service.generating import Generated
from gaugeline.traces.models import TraceFilter

router = APIRouter(tags=["datasets"])


class NewCases(Sent):
    source: str | None = None
    failed_in: str | None = None
    below: float | None = None
    traces: TraceFilter | list[str] | None = None
    where: dict[str, str | list[str]] | None = None
    task: str | None = None
    methods: list[str] = Field(default_factory=list)
    per_case: int = 1
    limit: int | None = None
    seed: int = 0
    length: int = generating.LENGTH
    writer: str | None = None
    max_cost: float | None = None
    max_tokens: int | None = None


@router.post("/datasets/{dataset}/generate")
def generate_cases(workspace: Place, dataset: str, new: NewCases) -> Generated:
    """From `failed_in`, `traces` or the dataset `source`; by default from this one. `writer` is a registered model."""
    options = dict(new)
    source = options.pop("source") or (dataset if new.failed_in is None and new.traces is None else None)
    return generating.generate_cases(source, name=dataset, **options, workspace=workspace)
