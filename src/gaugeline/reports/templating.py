"""The names that the reports' templates use. The dashboard finds this module, since its pages share those templates."""

import json
from functools import cache, partial

from jinja2 import Environment, PackageLoader

from gaugeline.core.jsonio import digest
from gaugeline.reports import charts, excerpts, models, wording
from gaugeline.scorers.judging.evidence import judge_calls
from gaugeline.scorers.reasons import translate_comment
from gaugeline.ui.templating import new_environment
from gaugeline.ui.translation import Translator
from gaugeline.verdicts.wording import SAFEGUARDS, call_text, verdict_word

LOADER = PackageLoader("gaugeline.reports")
GLOBALS = {
    "report_models": models,
    "charts": charts,
    "excerpts": excerpts,
    "statistic_titles": wording.STATISTICS,
    "safeguard_titles": SAFEGUARDS,
    "anchor": lambda section, task: f"{section}-{digest(task)[:8]}",
    "translate_comment": translate_comment,
    "call_text": call_text,
    "indented_json": partial(json.dumps, ensure_ascii=False, indent=2),
    "judge_calls": judge_calls,
    "verdict_word": verdict_word,
}


@cache
def templates(language: str) -> Environment:
    """Return the environment in which report files are rendered."""
    environment = new_environment(Translator(language), LOADER)
    environment.globals.update(GLOBALS)
    return environment
