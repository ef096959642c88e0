"""The verdicts on record: their list, and one of them alone."""

from collections.abc import Iterable

from fastapi import APIRouter, Request, Response

from gaugeline.auth.parameters import Export, Paged, Place
from gaugeline.core.release import ReleaseStatus
from gaugeline.evaluation.service import overview
from gaugeline.evaluation.service.releases import show_release
from gaugeline.ui.rendering import render, request_language, translator
from gaugeline.ui.transfers import table_file

router = APIRouter()


@router.get("/releases")
def releases(request: Request, workspace: Place, paging: Paged, suite: str = "", export: Export = None) -> Response:
    if export:
        return _spreadsheet(request, export, overview.every_release(suite=suite, workspace=workspace))
    found = overview.browse_releases(suite=suite, offset=paging.offset, limit=paging.per_page, workspace=workspace)
    choices = overview.run_choices(workspace=workspace)
    return render(request, "evaluation/releases/list.html", paging=paging, found=found, choices=choices)


@router.get("/releases/{release}")
def one_release(request: Request, workspace: Place, release: str) -> Response:
    """The stored verdict alone, which needs neither of its runs."""
    return render(request, "evaluation/releases/release.html", release=show_release(release, workspace=workspace))


def _spreadsheet(request: Request, kind: str, found: Iterable[ReleaseStatus]) -> Response:
    words = translator(request_language(request))
    _ = words.gettext
    header = [
        *("ID", _("Decided"), _("Suite"), _("Baseline"), _("Candidate"), _("Commit"), _("Verdict")),
        *(_("Change"), _("95% low"), _("95% high"), _("Signed off by"), _("Reason for the sign-off")),
        *(_("Rollback plan"), _("Headline")),
    ]
    rows = (
        [
            *(each.id, each.at.isoformat(timespec="seconds"), each.suite),
            *(each.base_name or each.base, each.candidate_name or each.candidate, each.commit),
            *(each.state, each.delta, each.low, each.high),
            *((given.by, given.reason, given.rollback) if (given := each.valid_signoff) else (None,) * 3),
            words.sentences([each.sentences.headline] if each.sentences else []),
        ]
        for each in found
    )
    return table_file("verdicts", kind, header, rows)
