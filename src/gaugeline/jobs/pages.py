"""The queue: start, schedule, cancel and resume runs."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from pydantic import BaseModel, Field

from gaugeline.auth.parameters import Paged, Paging, Place, Text
from gaugeline.auth.workspace import Workspace
from gaugeline.core.errors import InputError
from gaugeline.evaluation.service.overview import current_verdicts
from gaugeline.jobs.models import Priority, parse_order
from gaugeline.jobs.service import jobs
from gaugeline.ui.errors import problems_of
from gaugeline.ui.rendering import Entry, redirect, render

router = APIRouter()
NAVIGATION = [Entry("Queue", "/jobs", 15)]


class Typed(BaseModel, str_strip_whitespace=True):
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
    return _page(request, workspace, paging, Typed())


@router.post("/jobs")
def start(request: Request, workspace: Place, typed: Annotated[Typed, Form()]) -> Response:
    """With a cron expression it makes a schedule."""
    given = {key: value for key, value in typed.model_dump(exclude={"job", "target", "cron"}).items() if value}
    try:
        order, suite = parse_order(given | {"target": [typed.target] if typed.target else []}), jobs.Again(typed.job)
        if typed.cron:
            jobs.add_schedule(suite, order, name=typed.name, cron=typed.cron, workspace=workspace)
        else:
            jobs.submit(suite, order, workspace=workspace)
    except InputError as error:
        return _page(request, workspace, Paging(), typed, error)
    return redirect("/jobs")


@router.post("/jobs/{job}/cancel")
def cancel(workspace: Place, job: str) -> Response:
    jobs.cancel_job(job, workspace=workspace)
    return redirect("/jobs")


@router.post("/jobs/{job}/retry")
def retry(workspace: Place, job: str) -> Response:
    jobs.retry_job(job, workspace=workspace)
    return redirect("/jobs")


@router.post("/schedules/remove")
def remove_schedule(workspace: Place, name: Text) -> Response:
    jobs.remove_schedule(name, workspace=workspace)
    return redirect("/jobs")


def _page(
    request: Request, workspace: Workspace, paging: Paging, typed: Typed, error: InputError | None = None
) -> Response:
    found = jobs.list_jobs(limit=paging.per_page, offset=paging.offset, workspace=workspace)
    return render(
        request,
        "jobs/jobs.html",
        status=400 if error else 200,
        paging=paging,
        found=found,
        verdicts=current_verdicts([run for job in found.jobs for run in job.bases], workspace=workspace),
        schedules=jobs.list_schedules(workspace=workspace).schedules,
        suites=jobs.submitted_suites(workspace=workspace),
        typed=typed,
        problems=problems_of(error) if error else [],
    )
