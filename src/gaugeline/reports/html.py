"""The HTML report: one file that needs no network and no script."""

from base64 import b64encode
from collections import defaultdict
from hashlib import sha256
from typing import BinaryIO

from markupsafe import Markup

from gaugeline.core.jsonio import Json
from gaugeline.db.blobs import BlobQueries
from gaugeline.reports import models
from gaugeline.reports.charts import judged_by_length, tradeoff_chart
from gaugeline.reports.examples import Pictures, changed_cases, errored_cases, failed_cases, regressed_by_layer
from gaugeline.reports.files import ReportInput
from gaugeline.reports.templating import templates
from gaugeline.ui.templating import stylesheet
from gaugeline.verdicts.explanation import run_settings

MAX_FAILURES = 100  # cases that regressed or, in a single run, failed
MAX_OTHERS = 30  # in each other list of cases


def write_html(source: ReportInput, file: BinaryIO, language: str | None) -> None:
    content: Json
    if ranking := source.ranking:
        tradeoffs = {name: chart for name in ranking.weighed if (chart := tradeoff_chart(ranking, name))}
        name, content = "ranking.html", {"ranking": ranking, "tradeoffs": tradeoffs}
    else:
        name, content = ("comparison.html", _comparison(source)) if source.base else ("run.html", _run(source))
        content["by_length"] = judged_by_length(source.store, source.run)
    style = stylesheet()
    template = templates(source.translator(language).language).get_template(name)
    page = template.generate(
        content,
        summary=source.summary,
        pictures=Pictures(BlobQueries.of(source.store).get),
        style=Markup(style),
        style_digest=b64encode(sha256(style.encode()).digest()).decode(),
    )
    file.writelines(piece.encode() for piece in page)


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
    worse = defaultdict(list)
    for each in models.worse_cases(comparison):
        worse[each.kind].append(each.change)
    regressed = regressed_by_layer(source, worse["regressed"], MAX_FAILURES)
    return {
        "base": source.base_summary,
        "comparison": comparison,
        "report": models.comparison_report(comparison),
        "settings": run_settings([(base, source.base_summary.models), (run, source.summary.models)]),
        "regressed": regressed,
        "first_layer": {task: layer for layer in reversed(regressed) for task in regressed[layer].shown},
        "intermittent": changed_cases(source, worse["intermittent"], MAX_OTHERS),
        "worsened": changed_cases(source, worse["worsened"], MAX_OTHERS),
        "improved": changed_cases(source, comparison.improvements, MAX_OTHERS, worse=False),
        "errored": errored_cases(store, run, comparison.signatures, MAX_OTHERS),
        "base_errored": errored_cases(store, base, comparison.signatures, MAX_OTHERS),
    }
