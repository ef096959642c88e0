# ruff: noqa: F811
import re

import pytest

from support.browser import browser, page  # noqa: F401
from support.labelling import answer_of, judged_run, kind_judge
from support.reviewing import press, sit_down
from support.server import check_accessible, prefer, server  # noqa: F401
from support.service import Service

pytestmark = pytest.mark.both_databases

WORDS = {
    "en": ("Corrected score", "random labels", "This overrides an automatic pass."),
    "zh": ("校正后得分", "随机抽样", "自动评分原为通过，已按标注改判。"),
}


def test_labels_of_two_reviewers_end_in_an_audit_and_a_corrected_score(project, server, page, browser):
    with Service(kind_judge) as judge:
        run = judged_run(project, judge, "v1", [answer_of(n) for n in range(20)])["id"]
    assert project.cli("review", "queue", run, "--per-task", 20, "--random", 1, "--double", 1).code == 0
    ann, bo, faults = page, browser.new_page(), []
    bo.on("console", lambda message: message.type == "error" and faults.append(message.text))
    for each, name, language in ((ann, "Ann", "en"), (bo, "小波", "zh")):
        each.goto(server.link)
        prefer(each, language=language)
        sit_down(each, f"{server.url}/review/{run}/label", name)
    for _ in range(20):  # the judge is fooled by two answers, and the second reviewer by one of them
        for each, passing in ((ann, "fine"), (bo, "fine|flawed 10,")):
            press(each, "p" if re.match(passing, each.inner_text(".answer .text")) else "f")
    assert (bo.locator(".answer").count(), faults) == (0, [])
    bo.close()

    page.goto(f"{server.url}/runs/{run}")
    assert "72.5" in page.inner_text("#audit .corrected")  # the answer in dispute counts as half a pass
    page.click("#agreement summary")
    page.click("#agreement a")
    assert page.inner_text(".answer .text").startswith("flawed 10,")
    press(page, "f")

    for language, (corrected, random, overridden) in WORDS.items():
        prefer(page, language=language)
        page.goto(f"{server.url}/runs/{run}")
        assert re.search(r"95%.*0\.88", page.inner_text("#agreement tbody"), re.S)  # kappa: 2·14·5 / (14·5 + 15·6)
        assert re.search(rf"80\.0.*{corrected}\s+70\.0.*{random}\s+20\s+90%.*0\.74", page.inner_text("#audit"), re.S)
        for step in ("#audit header a", "tr[data-row] a", None):
            for width in (390, 1280):
                page.set_viewport_size({"width": width, "height": 900})
                check_accessible(page)
            if step:
                page.click(step)
        assert overridden in page.inner_text(".marks")
