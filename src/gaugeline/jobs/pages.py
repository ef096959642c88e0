"""The queue page, on which runs are started, scheduled, cancelled and resumed."""

from dataclasses import fields
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from pydantic import BaseModel

from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.auth.workspace import Workspace
from gaugeline.core.errors import InputError
from gaugeline.evaluation.service.overview import current_verdicts
from gaugeline.jobs import service
from gaugeline.jobs.options import Order
from gaugeline.ui.errors import problems_of
from gaugeline.ui.parameters import FormText, Paging, PagingDep
from gaugeline.ui.rendering import NavigationItem, redirect, render

router = APIRouter()
NAVIGATION = [NavigationItem("Queue", "/jobs", 15)]


class JobForm(BaseModel, str_strip_whitespace=True, extra="allow"):
    """The form that starts a job. Its other inputs are named after the fields of `Order`."""

    job: str = ""  # the earlier job whose suite to run
    cron: str = ""

    def order(self) -> Order:
        inputs = {name: str(value).strip() for name, value in (self.model_extra or {}).items()}
        return Order.parse({each.name: inputs[each.name] for each in fields(Order) if inputs.get(each.name)})


@router.get("/jobs")
def queue(request: Request, workspace: WorkspaceDep, paging: PagingDep) -> Response:
    return _page(request, workspace, paging, JobForm())


@router.post("/jobs")
def start(request: Request, workspace: WorkspaceDep, form: Annotated[JobForm, Form()]) -> Response:
    """Start a job, or add a schedule if the form has a cron expression."""
    try:
        order, suite = form.order(), service.FromJob(form.job)
        if form.cron:
            service.add_schedule(suite, order, name=order.name or "", cron=form.cron, workspace=workspace)
        else:
            service.submit(suite, order, workspace=workspace)
    except InputError as error:
        return _page(request, workspace, Paging(), form, error)
    return redirect("/jobs")


@router.post("/jobs/{job}/cancel")
def cancel(workspace: WorkspaceDep, job: str) -> Response:
    service.cancel_job(job, workspace=workspace)
    return redirect("/jobs")


@router.post("/jobs/{job}/retry")
def retry(workspace: WorkspaceDep, job: str) -> Response:
    service.retry_job(job, workspace=workspace)
    return redirect("/jobs")


@router.post("/schedules/remove")
def remove_schedule(workspace: WorkspaceDep, name: FormText) -> Response:
    service.remove_schedule(name, workspace=workspace)
    return redirect("/jobs")


def _page(
    request: Request, workspace: Workspace, paging: Paging, form: JobForm, error: InputError | None = None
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
        form=form,
        problems=problems_of(error) if error else [],
    )
