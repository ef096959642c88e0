"""Lint, diffs and overlap of stored versions. A version never changes, so each is worked out once and kept."""

from functools import partial

from pydantic import RootModel, TypeAdapter

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.jsonio import digest
from gaugeline.datasets.diff import DatasetDiff
from gaugeline.datasets.quality.lint import Finding
from gaugeline.datasets.service.quality import Lint, Overlap, lint_dataset
from gaugeline.datasets.service.uploads import overlap_with_upload
from gaugeline.datasets.service.versions import diff_datasets
from gaugeline.datasets.sources import find_version
from gaugeline.db.cache import Cache, PartKey, Parts

FINDINGS_PER_PAGE, CASES_NAMED = 50, 8


class ListedFinding(Finding):
    more: int  # cases beyond those that it names


_FINDINGS = TypeAdapter(list[ListedFinding])


def kept_lint(dataset: str, *, workspace: Workspace | None = None) -> Lint:
    with authorize(workspace, Permission.READ, "dataset.read", dataset) as place:
        pinned = str(find_version(dataset, place.store))
        return Cache.of(place.store).value(f"lint/{pinned}", Lint, lambda: lint_dataset(pinned, workspace=place))


def lint_page(dataset: str, page: int, *, workspace: Workspace | None = None) -> tuple[int, list[ListedFinding]]:
    """How many findings there are, and one page of them, counted from 1. Each page is stored apart."""
    with authorize(workspace, Permission.READ, "dataset.read", dataset) as workspace:
        pinned = str(find_version(dataset, workspace.store))
        cache, wanted = Cache.of(workspace.store), PartKey(str(page))
        entry = cache.entry(f"lint-pages/{pinned}", RootModel[int], partial(_lint_pages, pinned, workspace))
        return entry.value.root, _FINDINGS.validate_json(cache.parts(entry.id, [wanted]).get(wanted, b"[]"))


def _lint_pages(dataset: str, workspace: Workspace) -> tuple[RootModel[int], Parts]:
    found = list(map(_listed, kept_lint(dataset, workspace=workspace).findings))
    pages = (found[start : start + FINDINGS_PER_PAGE] for start in range(0, len(found), FINDINGS_PER_PAGE))
    parts = ((PartKey(str(number)), _FINDINGS.dump_json(each)) for number, each in enumerate(pages, 1))
    return RootModel[int](len(found)), parts


def kept_overlap(dataset: str, upload: str, *, similarity: float, workspace: Workspace | None = None) -> Overlap:
    """A dry run against an uploaded corpus."""
    with authorize(workspace, Permission.EDIT) as place:
        pinned = str(find_version(dataset, place.store))
        return Cache.of(place.store).value(
            f"overlap/{pinned}/{digest([upload, str(similarity)])}",
            Overlap,
            lambda: overlap_with_upload(pinned, upload, similarity=similarity, dry_run=True, workspace=place),
        )


def kept_diff(before: str, after: str, *, limit: int, workspace: Workspace | None = None) -> DatasetDiff:
    with authorize(workspace, Permission.READ, "dataset.read", before, after) as place:
        old, new = (str(find_version(each, place.store)) for each in (before, after))
        name = f"diff/{old}/{new}/{limit}"
        return Cache.of(place.store).value(
            name, DatasetDiff, lambda: diff_datasets(old, new, limit=limit, workspace=place)
        )


def _listed(finding: Finding) -> ListedFinding:
    named = finding.cases[:CASES_NAMED]
    return ListedFinding(**dict(finding) | {"cases": named}, more=len(finding.cases) - len(named))
