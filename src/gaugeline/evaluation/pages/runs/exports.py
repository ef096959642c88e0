"""The lists as spreadsheets, with headings in the reader's language."""

from collections.abc import Iterable
from datetime import datetime

from fastapi import Request, Response

from gaugeline.core.run import Baseline
from gaugeline.evaluation.service.overview import ListedRun
from gaugeline.ui.rendering import gettext_for
from gaugeline.ui.transfers import table_file


def runs(request: Request, kind: str, found: Iterable[ListedRun]) -> Response:
    _ = gettext_for(request)
    header = [
        *("ID", _("Name"), _("Suite"), _("Target"), _("Dataset"), _("Started"), _("Status"), _("Verdict")),
        *(_("Baseline"), _("Overall score"), _("95% low"), _("95% high"), _("Cases"), _("Errors")),
        *(_("P95 latency") + " (ms)", _("Cost"), _("Currency")),
    ]
    rows = (
        [
            *(run.id, run.name, run.suite, run.target, ", ".join(run.datasets), _time(run.created_at), run.status),
            *(run.release.state if run.release else None, ", ".join(run.baselines)),
            *(run.overall.score, run.overall.low, run.overall.high, run.cases, run.errors),
            *(run.usage.latency_p95_ms, run.usage.cost, run.usage.currency),
        ]
        for run in found
    )
    return table_file("runs", kind, header, rows)


def baselines(request: Request, kind: str, found: Iterable[Baseline]) -> Response:
    _ = gettext_for(request)
    rows = ([each.name, each.run, each.run_name, each.set_by, _time(each.set_at)] for each in found)
    return table_file("baselines", kind, [_("Baseline"), "ID", _("Run"), _("Set by"), _("Set at")], rows)


def _time(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")
