"""Saved prompts: the list, and one version beside another."""

from fastapi import APIRouter, Request, Response

from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.playground.service.prompts import list_prompts, show_prompt
from gaugeline.ui.parameters import ExportFormat, PagingDep
from gaugeline.ui.rendering import gettext_for, render
from gaugeline.ui.transfers import table_file

router = APIRouter(prefix="/prompts")


@router.get("")
def prompts(request: Request, workspace: WorkspaceDep, paging: PagingDep, export: ExportFormat = None) -> Response:
    found = sorted(list_prompts(workspace=workspace).prompts, key=lambda each: each.created_at, reverse=True)
    if export:
        _ = gettext_for(request)
        header = (_("Version"), _("System prompt"), _("User prompt"), _("Note"), _("By"), _("Stored"))
        rows = (
            (it.prompt, it.system, it.user, it.note, it.author, it.created_at.isoformat(" ", "seconds")) for it in found
        )
        return table_file("prompts", export, header, rows)
    return render(request, "playground/prompts.html", prompts=found, paging=paging)


@router.get("/{prompt}")
def prompt(request: Request, workspace: WorkspaceDep, prompt: str, against: str = "") -> Response:
    version = show_prompt(prompt, workspace=workspace)
    against = against or (f"{version.name}@{version.number - 1}" if version.number > 1 else "")
    return render(
        request,
        "playground/prompt.html",
        version=version,
        other=show_prompt(against, workspace=workspace) if against else None,
        versions=list_prompts(version.name, workspace=workspace).prompts,
    )
