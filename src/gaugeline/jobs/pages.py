"""The queue: start, schedule, cancel and resume runs."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from pydantic import BaseModel, Field

from gaugeline.auth.parameters import Paged, Paging, Place, Text, order_of
from gaugeline.auth.workspace import Workspace
from gaugeline.core.errors import InputError
from gaugeline.evaluation.service.overview import current_verdicts
from gaugeline.jobs.models import Priority
from gaugeline.jobs.service import jobs
from gaugeline.ui.areas import Entry
from gaugeline.ui.failures import problems_of
from gaugeline.ui.rendering import redirect, render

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
def queue(request: Request, place: Place, paging: Paged) -> Response:
    return _page(request, place, paging, Typed())


@router.post("/jobs")
def start(request: Request, place: Place, typed: Annotated[Typed, Form()]) -> Response:
    """With a cron expression it makes a schedule."""
    given = {key: value for key, value in typed.model_dump(exclude={"job", "target", "cron"}).items() if value}
    try:
        order, suite = order_of(given | {"target": [typed.target] if typed.target else []}), jobs.Again(typed.job)
        if typed.cron:
            jobs.add_schedule(suite, order, name=typed.name, cron=typed.cron, workspace=place)
        else:
            jobs.submit(suite, order, workspace=place)
    except InputError as error:
        return _page(request, place, Paging(), typed, error)
    return redirect("/jobs")


@router.post("/jobs/{job}/cancel")
def cancel(place: Place, job: str) -> Response:
    jobs.cancel_job(job, workspace=place)
    return redirect("/jobs")


@router.post("/jobs/{job}/retry")
def retry(place: Place, job: str) -> Response:
    jobs.retry_job(job, workspace=place)
    return redirect("/jobs")


@router.post("/schedules/remove")
def remove_schedule(place: Place, name: Text) -> Response:
    jobs.remove_schedule(name, workspace=place)
    return redirect("/jobs")


def _page(
    request: Request, place: Workspace, paging: Paging, typed: Typed, error: InputError | None = None
) -> Response:
    found = jobs.list_jobs(limit=paging.per_page, offset=paging.offset, workspace=place)
    return render(
        request,
        "jobs/jobs.html",
        status=400 if error else 200,
        paging=paging,
        found=found,
        verdicts=current_verdicts([run for job in found.jobs for run in job.bases], workspace=place),
        schedules=jobs.list_schedules(workspace=place).schedules,
        suites=jobs.submitted_suites(workspace=place),
        typed=typed,
        problems=problems_of(error) if error else [],
    )
