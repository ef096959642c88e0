"""Each area's catalogue holds just the messages that it adds to the reports' and the frame's."""

import ast
from collections import Counter
from string import Formatter

import pytest
from jinja2.ext import extract_from_ast

from gaugeline.ui.areas import SHELL, folders
from gaugeline.ui.languages import catalogue, read_catalogue
from gaugeline.ui.messages import catalogue as catalogue_of_messages
from gaugeline.ui.messages import reworded
from gaugeline.ui.rendering import environment

pytestmark = pytest.mark.both_databases

AREAS = {"shell": SHELL, **folders()}
each_area = pytest.mark.parametrize("area", AREAS)


def own_catalogue(area):
    path = AREAS[area] / "zh.po"
    entries = read_catalogue(path.read_text(encoding="utf-8")) if path.exists() else {}
    return {message: translation for message, translation in entries.items() if message}


def sources(area):
    paths = [*SHELL.glob("*.py"), *SHELL.glob("pages/*.py")] if area == "shell" else AREAS[area].rglob("*.py")
    return [ast.parse(path.read_text(encoding="utf-8")) for path in paths]


def messages(area):
    found = set()
    for path in (AREAS[area] / "templates").rglob("*.html"):
        tree = environment("en").parse(path.read_text(encoding="utf-8"))
        found |= {strings[0] for _, _, strings in extract_from_ast(tree, babel_style=False) if strings}
    for node in (node for tree in sources(area) for node in ast.walk(tree)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("_", "Entry"):
            found |= {first.value for first in node.args[:1] if isinstance(first, ast.Constant)}
    return found


@each_area
def test_every_message_has_a_translation(area):
    known = catalogue("zh") | own_catalogue("shell") | own_catalogue(area)
    assert {message for message in messages(area) if not known.get(message)} == set()


@each_area
def test_no_translation_has_outlived_its_message(area):
    """A message may also be a constant of a lower layer, which reaches the template as a value."""
    unused = own_catalogue(area).keys() - set().union(*map(messages, AREAS if area == "shell" else [area]))
    if unused:
        trees = (ast.parse(path.read_text(encoding="utf-8")) for path in SHELL.parent.rglob("*.py"))
        unused -= {node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    assert unused == set()


@each_area
def test_a_translation_shows_the_same_values(area):
    for message, translation in own_catalogue(area).items():
        names = {name for _, name, _, _ in Formatter().parse(message) if name}
        assert {name for _, name, _, _ in Formatter().parse(translation) if name} == names, message


def test_a_message_is_translated_once_and_a_noun_by_one_word():
    catalogues = [catalogue("zh"), *map(own_catalogue, AREAS)]
    counts = Counter(message for each in catalogues for message in each if message)
    assert [message for message, count in counts.items() if count > 1] == []
    chinese = "".join(text for each in (*catalogues, catalogue_of_messages("zh")) for text in each.values())
    # In their place: 链路, 作业, 调试台, 工作空间, 退步, 用例, 评分器 and 裁判.
    others = ("调用链", "定时任务", "任务队列", "试验台", "工作区", "退化", "案例", "打分器", "评委")
    assert [word for word in others if word in chinese] == []


def test_every_reworded_message_is_still_one_that_the_product_words():
    """Most runs of three words must be in the source. Not all are, since some messages are joined from pieces."""
    paths = (path for path in SHELL.parent.rglob("*.py") if "examples" not in path.parts)
    source = "".join(path.read_text(encoding="utf-8") for path in paths)
    for message, translation in catalogue_of_messages("zh").items():
        parts = list(Formatter().parse(message))
        runs = [
            " ".join(words[at : at + 3]) for words in (part[0].split() for part in parts) for at in range(len(words))
        ]
        assert sum(each in source for each in runs) >= 0.6 * len(runs), message
        values = {name: "7" for _, name, _, _ in parts if name}
        assert reworded("zh", message.format_map(values)) == translation.format_map(values)
