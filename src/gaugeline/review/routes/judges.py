"""A run's judges against people's labels."""

from fastapi import APIRouter

from gaugeline.review.audit_shapes import Audit
from gaugeline.review.service import judges
from gaugeline.web.parameters import Place

router = APIRouter(tags=["judges"])


@router.get("/judges/audit")
def audit_judge(place: Place, run: str) -> Audit:
    """As `gaugeline judge audit` gives it."""
    return judges.audit_judge(run, workspace=place)
