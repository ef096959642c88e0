"""Lint, and overlap with a corpus."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response, UploadFile

from gaugeline.auth.parameters import Export, Paged, Paging, Place
from gaugeline.core.errors import InputError
from gaugeline.datasets.pages.frame import Version, tab
from gaugeline.datasets.service.kept_findings import FINDINGS_PER_PAGE, kept_lint, kept_overlap, lint_page
from gaugeline.datasets.service.uploads import keep_upload, overlap_with_upload
from gaugeline.ui.failures import problems_of
from gaugeline.ui.rendering import gettext_for, redirect, url
from gaugeline.ui.transfers import table_file, takes_upload, uploaded

router = APIRouter(prefix="/datasets/{dataset}")


@router.get("/lint")
def lint(request: Request, workspace: Place, version: Version, paging: Paged, export: Export = None) -> Response:
    if export:
        _, found = gettext_for(request), kept_lint(version.dataset, workspace=workspace)
        rows = ((each.level, each.check, each.message, ", ".join(each.cases)) for each in found.findings)
        return table_file(f"{version.dataset}-lint", export, (_("Level"), _("Check"), _("Finding"), _("Cases")), rows)
    total, findings = lint_page(version.dataset, paging.page, workspace=workspace)
    return tab(request, "lint", version, total=total, findings=findings, paging=Paging(paging.page, FINDINGS_PER_PAGE))


@router.get("/overlap")
def overlap(
    request: Request,
    workspace: Place,
    version: Version,
    paging: Paged,
    corpus: str = "",
    similarity: float = 85,
    export: Export = None,
) -> Response:
    found, problems = None, []
    try:
        if corpus:
            found = kept_overlap(version.dataset, corpus, similarity=similarity, workspace=workspace)
    except InputError as error:
        problems = problems_of(error)
    if export and found:
        _ = gettext_for(request)
        rows = ((each.case_id, each.similarity, f"{each.file}:{each.line}", each.passage) for each in found.matches)
        header = (_("Case"), _("Similarity"), _("Place"), _("Passage"))
        return table_file(f"{version.dataset}-overlap", export, header, rows)
    return tab(request, "overlap", version, problems, found=found, corpus=corpus, similarity=similarity, paging=paging)


@router.post("/overlap")
@takes_upload
def upload_corpus(
    workspace: Place, version: Version, file: UploadFile, similarity: Annotated[float, Form()] = 85
) -> Response:
    with uploaded(file) as path:
        corpus = keep_upload(path, workspace=workspace)
    return redirect(url("/datasets", version.dataset, "overlap", corpus=corpus, similarity=f"{similarity:g}"))


@router.post("/overlap/tag")
def tag_overlap(
    workspace: Place, version: Version, corpus: Annotated[str, Form()], similarity: Annotated[float, Form()]
) -> Response:
    tagged = overlap_with_upload(version.dataset, corpus, similarity=similarity, workspace=workspace)
    return redirect(url("/datasets", tagged.dataset, "diff", against=version.dataset))
