"""The names that the reports' templates use. The dashboard finds this module, since its pages share those templates."""

from functools import cache

from jinja2 import Environment, PackageLoader

from gaugeline.core.jsonio import digest
from gaugeline.reports import axis, excerpts, facts, tradeoffs
from gaugeline.reports.sampling import causes, causes_of_case, largest, tasks_within, worst
from gaugeline.ui.templating import new_environment
from gaugeline.ui.translation import Translator
from gaugeline.verdicts.wording import SAFEGUARDS, call_text

LOADER = PackageLoader("gaugeline.reports")
GLOBALS = {
    "facts": facts,
    "safeguard_titles": SAFEGUARDS,
    "sensitivity": facts.sensitivity,
    "axis": axis,
    "excerpts": excerpts,
    "causes": causes,
    "causes_of_case": causes_of_case,
    "worst": worst,
    "tasks_within": tasks_within,
    "largest": largest,
    "tradeoffs": tradeoffs,
    "anchor": lambda section, task: f"{section}-{digest(task)[:8]}",
    "call_text": call_text,
}


@cache
def templates(language: str) -> Environment:
    """Return the environment in which report files are rendered."""
    environment = new_environment(Translator(language), LOADER)
    environment.globals.update(GLOBALS)
    return environment
