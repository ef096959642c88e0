"""The list of datasets, and a version's cases, mix, history and lineage."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from gaugeline.auth.parameters import MAX_OFFSET, Export, Paged, Place
from gaugeline.datasets.browsing import FACETS
from gaugeline.datasets.catalog import VersionInfo
from gaugeline.datasets.diff import CaseChange
from gaugeline.datasets.drafting import Pending
from gaugeline.datasets.editing import as_cell
from gaugeline.datasets.pages.frame import Version, tab
from gaugeline.datasets.pages.picture import draw
from gaugeline.datasets.service import cases as dataset_cases
from gaugeline.datasets.service import versions as datasets
from gaugeline.datasets.service.drafts import draft_sizes
from gaugeline.datasets.service.kept_findings import kept_diff
from gaugeline.datasets.service.publishing import list_published
from gaugeline.ui.rendering import gettext_for, render
from gaugeline.ui.transfers import download, table_file

router = APIRouter(prefix="/datasets")

CHANGES_SHOWN = 40  # of each kind


@router.get("")
def list_datasets(request: Request, workspace: Place, paging: Paged, q: str = "", export: Export = None) -> Response:
    every = datasets.list_datasets(workspace=workspace).datasets
    found = [each for each in every if q.strip().casefold() in each.name.casefold()]
    if export:
        return _versions_file(request, "datasets", export, list(found))
    drafts = draft_sizes(workspace=workspace)
    return render(
        request,
        "datasets/list.html",
        datasets=found[paging.offset :][: paging.per_page],
        total=len(found),
        any_stored=bool(every),
        published=list_published(workspace=workspace).published,
        paging=paging,
        drafts=drafts,
        unborn=sorted(drafts.keys() - {each.name for each in every}),
    )


@router.get("/{dataset}")
def cases(
    request: Request,
    workspace: Place,
    version: Version,
    paging: Paged,
    q: str = "",
    export: Literal["csv", "xlsx", "jsonl"] | None = None,
) -> Response:
    name = version.dataset
    where = {facet: request.query_params.get(facet, "") for facet in FACETS}
    if export:
        return download(
            f"{name}.{export}",
            lambda path: dataset_cases.export_matching(name, where=where, search=q, out=path, workspace=workspace),
        )
    found = dataset_cases.list_cases(
        name, where=where, search=q, offset=paging.offset, limit=paging.per_page, workspace=workspace
    )
    return tab(request, "cases", version, found=found, paging=paging)


@router.get("/{dataset}/mix")
def mix(request: Request, workspace: Place, version: Version, export: Export = None) -> Response:
    facets = dataset_cases.list_cases(version.dataset, limit=0, workspace=workspace).facets
    if export:
        _ = gettext_for(request)
        rows = ((facet, value, count) for facet, counts in facets.items() for value, count in counts.items())
        return table_file(f"{version.dataset}-mix", export, (_("Field"), _("Value"), _("Cases")), rows)
    return tab(request, "mix", version, facets=facets)


@router.get("/{dataset}/versions")
def versions(request: Request, version: Version, paging: Paged, export: Export = None) -> Response:
    newest_first = version.versions[::-1]
    if export:
        return _versions_file(request, f"{version.name}-versions", export, newest_first)
    return tab(request, "versions", version, shown=newest_first[paging.offset :][: paging.per_page], paging=paging)


@router.get("/{dataset}/diff")
def diff(request: Request, workspace: Place, version: Version, against: str = "", export: Export = None) -> Response:
    against = against or f"{version.name}@{max(version.number - 1, 1)}"
    if export:
        found = datasets.diff_datasets(against, version.dataset, limit=MAX_OFFSET, workspace=workspace)
        return changes_file(request, f"{version.dataset}-changes", export, [(each.id, each) for each in found.cases])
    found = kept_diff(against, version.dataset, limit=CHANGES_SHOWN, workspace=workspace)
    return tab(request, "diff", version, found=found, most=CHANGES_SHOWN)


@router.get("/{dataset}/lineage")
def lineage(request: Request, workspace: Place, version: Version, export: Export = None) -> Response:
    found = datasets.lineage(version.dataset, workspace=workspace)
    picture = draw(found)
    if export:
        _ = gettext_for(request)
        rows = ((each.link.dataset, each.link.cases, ", ".join(each.made_from), each.runs) for each in picture.steps)
        header = (_("Version"), _("Cases"), _("Made from"), _("Runs on it"))
        return table_file(f"{version.dataset}-lineage", export, header, rows)
    return tab(request, "lineage", version, picture=picture)


@router.get("/{dataset}/image")
def image(workspace: Place, dataset: str, case: str, number: Annotated[int, Query(ge=1)]) -> Response:
    fields = dataset_cases.show_case(dataset, case, workspace=workspace).fields
    kind, data = dataset_cases.stored_image(fields, number, workspace=workspace)
    return Response(data, media_type=kind)


def changes_file(request: Request, name: str, kind: str, changes: list[tuple[str, CaseChange | Pending]]) -> Response:
    _ = gettext_for(request)
    rows = []
    for case_id, each in changes:
        fields = [(field, as_cell(field, it.before), as_cell(field, it.after)) for field, it in each.fields.items()]
        rows += [(case_id, each.change, each.input, *field) for field in fields or [("", "", "")]]
    return table_file(name, kind, (_("Case"), _("Change"), _("Question"), _("Field"), _("Before"), _("After")), rows)


def _versions_file(request: Request, name: str, kind: str, versions: list[VersionInfo]) -> Response:
    _ = gettext_for(request)
    header = (_("Version"), _("Cases"), _("Tags"), _("Made from"), _("Note"), _("By"), _("Stored"))
    rows = (
        (
            it.dataset,
            it.cases,
            ", ".join(it.tags),
            it.source,
            it.note,
            it.author,
            it.created_at.isoformat(" ", "seconds"),
        )
        for it in versions
    )
    return table_file(name, kind, header, rows)
