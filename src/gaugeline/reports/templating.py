"""The templates and the stylesheet of every page. Neither holds a script or an inline style."""

import re
from functools import cache, partial
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from gaugeline.core.jsonio import digest
from gaugeline.core.messages import Message
from gaugeline.reports import axis, excerpts, facts, numbers, tradeoffs
from gaugeline.reports.sampling import causes, causes_of_case, largest, tasks_within, worst
from gaugeline.ui.languages import LANGUAGES, Translator
from gaugeline.verdicts.first_change import call_text
from gaugeline.verdicts.titles import SAFEGUARDS

# What HTML or UTF-8 cannot carry, and the overrides that would make a text read backwards.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")


@cache
def templates(language: str) -> Environment:
    return new_environment(Translator(language))


def new_environment(translator: Translator) -> Environment:
    environment = Environment(
        loader=PackageLoader("gaugeline.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=partial(_translated, translator),
    )
    environment.globals.update(
        _=translator.gettext,
        translator=translator,
        ngettext=translator.ngettext,
        sentences=translator.sentences,
        sentence=translator.sentence,
        facts=facts,
        safeguard_titles=SAFEGUARDS,
        sensitivity=facts.sensitivity,  # for the template that has a macro named `facts`
        language_tag=LANGUAGES[translator.language],
        numbers=numbers,
        axis=axis,
        excerpts=excerpts,
        causes=causes,
        causes_of_case=causes_of_case,
        worst=worst,
        tasks_within=tasks_within,
        largest=largest,
        tradeoffs=tradeoffs,
        anchor=_anchor,
        call_text=call_text,
    )
    environment.filters["with_code"] = _with_code
    return environment


def stylesheet() -> str:
    return (files("gaugeline.reports") / "static" / "gaugeline.css").read_text(encoding="utf-8")


def _anchor(section: str, task: str | None) -> str:
    return f"{section}-{digest(task)[:8]}"


def _with_code(text: str) -> Markup:
    """Sets what stands between backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(_showable(text))))


def _translated(translator: Translator, value: object) -> object:
    """Translate a `Message` that a template prints, so that `{{ warning }}` is in the reader's language."""
    return _showable(translator.render(value) if isinstance(value, Message) else value)


def _showable(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return escape(_UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], value))
    return value
