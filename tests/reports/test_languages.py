import ast
import re
from pathlib import Path
from string import Formatter

import pytest
from jinja2.ext import extract_from_ast

from gaugeline.reports import facts
from gaugeline.reports.templating import templates
from gaugeline.ui.languages import LANGUAGES, catalogue
from gaugeline.verdicts import headline, titles, wording

NO_MESSAGES = ("OVERALL", "ECHO", "VERDICTS", "TROUBLES")
translated = pytest.mark.parametrize("language", LANGUAGES.keys() - {"en"})


def messages():
    constants = [each for module in (wording, titles, headline, facts) for each in vars(module).items()]
    named = [value for name, value in constants if re.fullmatch("[A-Z][A-Z_]*", name) and name not in NO_MESSAGES]
    found = {each for each in named if isinstance(each, str)}
    found |= {text for each in named if isinstance(each, dict) for text in each.values()}
    found |= {text for each in named if isinstance(each, tuple) for text in each}
    for path in Path(facts.__file__).parent.glob("*.py"):
        calls = (node for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if isinstance(node, ast.Call))
        found |= {
            call.args[0].value
            for call in calls
            if ast.unparse(call.func) in ("_", "words.gettext") and isinstance(call.args[0], ast.Constant)
        }
    environment = templates("en")
    for name in environment.list_templates():
        source, *_ = environment.loader.get_source(environment, name)
        for _, _, strings in extract_from_ast(environment.parse(source), babel_style=False):
            found.add(strings[0])
    return found


def placeholders(pattern):
    return {name for _, name, _, _ in Formatter().parse(pattern) if name}


@translated
def test_every_message_has_a_translation(language):
    assert {message for message in messages() if not catalogue(language).get(message)} == set()


@translated
def test_no_translation_has_outlived_its_message(language):
    assert catalogue(language).keys() - messages() == {""}


@translated
def test_a_translation_shows_the_same_values(language):
    for message, translation in catalogue(language).items():
        assert placeholders(translation) == placeholders(message), message
