"""A run's judges against people's labels."""

from fastapi import APIRouter

from gaugeline.api import judges
from gaugeline.review.audit_shapes import Audit
from gaugeline.web.parameters import Place

router = APIRouter(tags=["judges"])


@router.get("/judges/audit")
def audit_judge(place: Place, run: str) -> Audit:
    """As `gaugeline judge audit` gives it."""
    return judges.audit_judge(run, workspace=place)
