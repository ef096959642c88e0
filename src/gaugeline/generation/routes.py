"""The HTTP API for generating cases."""

from fastapi import APIRouter

from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.core.parameters import body_options
from gaugeline.generation import service
from gaugeline.generation.models import Generated
from gaugeline.generation.options import GenerateOptions
from gaugeline.traces.options import TraceFilter
from gaugeline.ui.parameters import JsonBody

router = APIRouter(tags=["datasets"])


@body_options(GenerateOptions, exclude=("name", "documents", "suite", "only_failing"))
class NewCases(JsonBody):
    source: str | None = None
    traces: TraceFilter | list[str] | None = None


@router.post("/datasets/{dataset}/generate")
def generate_cases(workspace: WorkspaceDep, dataset: str, new: NewCases) -> Generated:
    """Generate cases into the dataset's draft, from `failed_in`, `traces` or the dataset `source`.

    By default they are made from this dataset. `writer` must be a registered model.
    """
    options = dict(new)
    source = options.pop("source") or (dataset if options["failed_in"] is None and new.traces is None else None)
    return service.generate_cases(source, name=dataset, **options, workspace=workspace)
