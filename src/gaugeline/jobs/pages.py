"""The queue: start, schedule, cancel and resume runs."""

from fastapi import APIRouter
from fastapi import Form
from fastapi import Request
from fastapi import Response
from gaugeline.auth.parameters import Paged
from gaugeline.auth.parameters import Paging
from gaugeline.auth.parameters import Place
from gaugeline.auth.parameters import Text
from gaugeline.auth.workspace import Workspace
from gaugeline.core.errors import InputError
from gaugeline.evaluation.service.overview import current_verdicts
from gaugeline.jobs import service
from gaugeline.jobs.models import Priority
from gaugeline.jobs.models import parse_order
from gaugeline.ui.errors import problems_of
from gaugeline.ui.rendering import Entry
from gaugeline.ui.rendering import redirect
from gaugeline.ui.rendering import render
from pydantic import BaseModel
from pydantic import Field
from typing import Annotated

router = APIRouter()
NAVIGATION = [Entry("Queue", "/jobs", 15)]


class JobForm(BaseModel, str_strip_whitespace=True):
    job: str = ""  # whose suite to run
    target: str = ""
    tier: str = ""
    name: str = ""
    against: str = ""
    max_cost: str = Field(default="", pattern=r"^(\d*\.?\d+)?$")
    priority: Priority = "normal"
    cron: str = ""
    window: str = ""
    timezone: str = ""


@router.get("/jobs")
def queue(request: Request, workspace: Place, paging: Paged) -> Response:
    return _page(request, workspace, paging, JobForm())


@router.post("/jobs")
def start(request: Request, workspace: Place, typed: Annotated[JobForm, Form()]) -> Response:
    """With a cron expression it makes a schedule."""
    given = {key: value for key, value in typed.model_dump(exclude={"job", "target", "cron"}).items() if value}
    try:
        order, suite = (
            parse_order(given | {"target": [typed.target] if typed.target else []}),
            service.FromJob(typed.job),
        )
        if typed.cron:
            service.add_schedule(suite, order, name=typed.name, cron=typed.cron, workspace=workspace)
        else:
            service.submit(suite, order, workspace=workspace)
    except InputError as error:
        return _page(request, workspace, Paging(), typed, error)
    return redirect("/jobs")


@router.post("/jobs/{job}/cancel")
def cancel(workspace: Place, job: str) -> Response:
    service.cancel_job(job, workspace=workspace)
    return redirect("/jobs")


@router.post("/jobs/{job}/retry")
def retry(workspace: Place, job: str) -> Response:
    service.retry_job(job, workspace=workspace)
    return redirect("/jobs")


@router.post("/schedules/remove")
def remove_schedule(workspace: Place, name: Text) -> Response:
    service.remove_schedule(name, workspace=workspace)
    return redirect("/jobs")


def _page(
    request: Request, workspace: Workspace, paging: Paging, typed: JobForm, error: InputError | None = None
) -> Response:
    found = service.list_jobs(limit=paging.per_page, offset=paging.offset, workspace=workspace)
    return render(
        request,
        "jobs/jobs.html",
        status=400 if error else 200,
        paging=paging,
        found=found,
        verdicts=current_verdicts([run for job in found.jobs for run in job.bases], workspace=workspace),
        schedules=service.list_schedules(workspace=workspace).schedules,
        suites=service.submitted_suites(workspace=workspace),
        typed=typed,
        problems=problems_of(error) if error else [],
    )
