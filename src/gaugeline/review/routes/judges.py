"""A run's judges against people's labels."""

from fastapi import APIRouter

from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.review.audit_shapes import Audit
from gaugeline.review.service import judges

router = APIRouter(tags=["judges"])


@router.get("/judges/audit")
def audit_judge(workspace: WorkspaceDep, run: str) -> Audit:
    """As `gaugeline judge audit` gives it."""
    return judges.audit_judge(run, workspace=workspace)
