import pytest

from gaugeline.core.errors import InputError, Location
from gaugeline.lib.times import parse_time
from gaugeline.ui.errors import problems_of
from gaugeline.ui.output import show_error
from gaugeline.ui.rendering import environment


@pytest.fixture
def error():
    with pytest.raises(InputError) as caught:
        parse_time("01/02/2027")
    return caught.value


def test_a_page_translates_an_error_and_names_the_option_by_its_label(error):
    page = environment("zh").from_string('{% import "ui/ui.html" as ui %}{{ ui.problems(found, {"dates": "日期"}) }}')
    html = page.render(found=problems_of(error))
    assert "中日和月的顺序" in html
    assert "请把 “日期” 设为 dmy、mdy 或 ymd。" in html


def test_the_terminal_names_the_option_by_its_flag(error, capsys):
    show_error(error)
    assert capsys.readouterr().err.endswith("is unclear\n  Set --dates to dmy, mdy or ymd.\n")


def test_the_api_gives_the_code_and_parameters_with_keys_hidden(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "sk-12345678")
    error = InputError("bad {name}", code="bad_name", name="sk-12345678", where=Location("a.csv", 2))
    assert problems_of(error)[0].model_dump() == {
        "message": "bad ${MY_API_KEY}",
        "where": "a.csv:2",
        "hint": None,
        "code": "bad_name",
        "params": {"name": "${MY_API_KEY}"},
    }
