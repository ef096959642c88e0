"""A run's judges against people's labels. The run's own page shows the gist, from `panel.html`."""

from fastapi import APIRouter, Request, Response

from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.review.service.judges import audit_judge, kept_audit
from gaugeline.ui.rendering import render

router = APIRouter()


@router.get("/runs/{run}/audit")
def audit_page(request: Request, workspace: WorkspaceDep, run: str) -> Response:
    found = kept_audit(run, workspace=workspace) or audit_judge(run, workspace=workspace)
    return render(request, "review/audit/audit.html", audit=found)
