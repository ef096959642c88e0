"""The HTML report: one file that needs no network and no script."""

from base64 import b64encode
from hashlib import sha256
from typing import BinaryIO

from markupsafe import Markup

from gaugeline.core.jsonio import Json
from gaugeline.db.blobs import BlobQueries
from gaugeline.reports import models, wording
from gaugeline.reports.charts import judged_by_length, tradeoff_chart
from gaugeline.reports.examples import Pictures, changed_cases, errored_cases, failed_cases, regressed_by_layer
from gaugeline.reports.excerpts import pick_changes
from gaugeline.reports.files import ReportInput
from gaugeline.reports.templating import templates
from gaugeline.ui.templating import stylesheet
from gaugeline.verdicts.explanation import run_settings
from gaugeline.verdicts.models import Ranking

MAX_FAILURES = 100  # cases that regressed or, in a single run, failed
MAX_OTHERS = 30  # in each other list of cases


def write_html(source: ReportInput, file: BinaryIO, language: str | None) -> None:
    environment = templates(source.translator(language).language)
    if source.ranking:
        name, content = "ranking.html", _ranking(source.ranking)
    else:
        name, content = ("comparison.html", _comparison(source)) if source.base else ("run.html", _run(source))
        content["by_length"] = judged_by_length(source.store, source.run)
    style = stylesheet()
    page = environment.get_template(name).generate(
        content,
        summary=source.summary,
        pictures=Pictures(BlobQueries.of(source.store).get),
        style=Markup(style),
        style_digest=b64encode(sha256(style.encode()).digest()).decode(),
    )
    file.writelines(piece.encode() for piece in page)


def _ranking(ranking: Ranking) -> Json:
    return {
        "ranking": ranking,
        "tradeoffs": {name: drawn for name in ranking.weighed if (drawn := tradeoff_chart(ranking, name))},
    }


def _run(source: ReportInput) -> Json:
    store, run = source.store, source.run
    return {
        "settings": run_settings([(run, source.summary.models)]),
        "failed": failed_cases(store, run, MAX_FAILURES),
        "errored": errored_cases(store, run, run.signatures, MAX_OTHERS),
    }


def _comparison(source: ReportInput) -> Json:
    store, base, run, comparison = source.store, source.base, source.run, source.summary.comparison
    assert base and source.base_summary and comparison
    signatures, improved = comparison.signatures, comparison.improvements
    worse = models.worse_cases(comparison)
    intermittent, regressions, worsened = (
        [each.change for each in worse if each.kind == k] for k in wording.CHANGE_LABELS
    )
    regressed = regressed_by_layer(source, regressions, MAX_FAILURES)
    return {
        "base": source.base_summary,
        "comparison": comparison,
        "report": models.comparison_report(comparison),
        "settings": run_settings([(base, source.base_summary.models), (run, source.summary.models)]),
        "regressed": regressed,
        "first_layer": {task: layer for layer in reversed(regressed) for task in regressed[layer].shown},
        "intermittent": changed_cases(source, intermittent, pick_changes(intermittent, MAX_OTHERS)),
        "worsened": changed_cases(source, worsened, pick_changes(worsened, MAX_OTHERS)),
        "improved": changed_cases(source, improved, pick_changes(improved, MAX_OTHERS), worse=False),
        "errored": errored_cases(store, run, signatures, MAX_OTHERS),
        "base_errored": errored_cases(store, base, signatures, MAX_OTHERS),
    }
