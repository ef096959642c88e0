"""The Jinja environment and the base stylesheet that the dashboard and the HTML reports share."""

import re
from functools import partial
from importlib.resources import files

from jinja2 import BaseLoader, Environment, StrictUndefined
from markupsafe import Markup, escape

from gaugeline.core.messages import Message
from gaugeline.ui import numbers
from gaugeline.ui.translation import LANGUAGES, Translator

# Characters that HTML or UTF-8 cannot carry, and the overrides that would make a text read backwards.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")


def new_environment(translator: Translator, loader: BaseLoader) -> Environment:
    """Return an environment that escapes every value and translates with `translator`."""
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=partial(_finalize, translator),
    )
    environment.globals.update(
        _=translator.gettext,
        translator=translator,
        ngettext=translator.ngettext,
        sentences=translator.sentences,
        sentence=translator.sentence,
        language_tag=LANGUAGES[translator.language],
        numbers=numbers,
    )
    environment.filters["with_code"] = _with_code
    return environment


def stylesheet() -> str:
    return (files("gaugeline.ui") / "static" / "base.css").read_text(encoding="utf-8")


def _with_code(text: str) -> Markup:
    """Mark up the text between backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(_escape_unprintable(text))))


def _finalize(translator: Translator, value: object) -> object:
    """Prepare a value that a template prints. A `Message` is translated, so `{{ warning }}` needs no filter."""
    return _escape_unprintable(translator.render(value) if isinstance(value, Message) else value)


def _escape_unprintable(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return escape(_UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], value))
    return value
