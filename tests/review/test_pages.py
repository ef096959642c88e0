# ruff: noqa: F811
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from gaugeline.auth.models import ROLES
from gaugeline.auth.workspace import Workspace
from gaugeline.core.errors import Forbidden, InputError
from gaugeline.review import labelling_queue, service
from support.browser import browser, page  # noqa: F401
from support.reviewing import history, label, press, recorded, settled, sit_down
from support.server import check_accessible, prefer, server  # noqa: F401

pytestmark = pytest.mark.both_databases

QUESTIONS = {"en": "When does order {} ship?", "zh": "订单 {} 什么时候发货？"}
JUDGE = """
def judge(case):
    return '{"label": "fail", "reason": "secret-opinion", "confidence": 0.3}'
"""


def judged(project, language, size):
    project.write("judge.py", JUDGE)
    project.cases(
        {"id": f"c{n}", "input": QUESTIONS[language].format(n), "context": ["48h"], "answer": f"<b>answer {n}</b>"}
        for n in range(size)
    )
    project.suite(
        targets={"secret-target": {"provider": "recorded", "column": "answer"}},
        judges={"secret-judge": {"provider": "python", "function": "judge.py:judge"}},
        metrics={"grounded": {"scorer": "judge", "rubric": "grounding"}},
    )
    return project.cli("run", "suite.yaml", "--name", "secret-name", "--json").run["id"]


def shown(page):
    return int(re.fullmatch(r"<b>answer (\d+)</b>", page.inner_text(".answer .text"))[1])


@pytest.mark.parametrize("language", ["en", "zh"])
def test_two_reviewers_at_once_and_then_adjudication(project, server, page, browser, language):
    run = judged(project, language, 4)
    ann, bo, faults = page, browser.new_page(viewport={"width": 390, "height": 800}), []
    bo.on("console", lambda message: message.type == "error" and faults.append(message.text))
    for each in (ann, bo):
        each.goto(server.link)
        prefer(each, language=language)
    ann.goto(f"{server.url}/review")
    check_accessible(ann)
    ann.click("main tbody a")
    ann.fill("[name=double]", "100")
    ann.click("main button.primary")
    for each, name in ((ann, "Ann"), (bo, "小波")):
        sit_down(each, f"{server.url}/review/{run}/label", name)
        check_accessible(each)

    first = shown(ann)
    press(ann, "f")
    press(ann, "u")
    assert shown(ann) == first
    press(ann, "s")
    assert shown(ann) != first
    while bo.locator(".answer").count():
        assert not re.search("secret|low_confidence|low_score|random|Ann|too bold", bo.content() + bo.url)
        if not ann.locator(".answer").count():
            press(ann, "s")  # back to the one that she skipped
        if shown(ann) < 2:
            ann.keyboard.type("2c")
            ann.keyboard.type("too bold")
            ann.keyboard.press("Escape")
        press(ann, "f" if shown(ann) < 2 else "p")
        press(bo, "f" if shown(bo) < 1 else "p")
    assert sorted(settled(run)) == ["c0", "c2", "c3"]

    ann.reload()
    press(ann, "a")
    assert shown(ann) == 1 and "too bold" in ann.inner_text(".opinions") and "secret" not in ann.content()
    check_accessible(ann)
    press(ann, "p")
    assert ann.locator(".blank").is_visible()
    verdicts = settled(run)
    assert {case: (each.passed, each.adjudicated, each.probability) for case, each in verdicts.items()} == {
        "c0": (False, False, 1),
        "c1": (True, True, 1),
        "c2": (True, False, 1),
        "c3": (True, False, 1),
    }
    [hers] = [each for each in verdicts["c0"].labels if each.author == "Ann"]
    assert hers.comment == "too bold" and hers.reason not in ("", "other")
    assert len(history(run)) == 11  # eight labels, one more and its undoing, and the adjudication
    for each in (ann, bo):
        each.goto(f"{server.url}/review/{run}")
        each.click("#agreement summary")
        assert re.search(r"75%.*0\.50", each.inner_text("#agreement tbody tr"), re.DOTALL)
        check_accessible(each)
    bo.close()
    assert not faults


def test_many_reviewers_at_once_give_each_item_just_the_labels_that_it_wants(project, database):
    recorded(project, 30)
    service.queue_review("first", double=0.2)

    def work(name):
        while (turn := service.next_assignment("first", name, workspace=place)).subject:
            for _ in range(2):  # as after a double click
                service.submit_label("first", name, turn.token, True, workspace=place)

    with closing(Workspace.local()) as place, ThreadPoolExecutor(4) as pool:
        list(pool.map(work, ["ann", "bo", "cy", "di"]))
    assert len(history("first")) == 36
    assert sorted(len(each.authors) for each in settled("first").values()) == [1] * 24 + [2] * 6


def test_an_item_that_was_left_open_goes_to_the_next_reviewer(project, monkeypatch):
    recorded(project, 1)
    service.queue_review("first", double=0)
    item = service.next_assignment("first", "ann").token
    assert service.next_assignment("first", "bo").subject is None
    monkeypatch.setattr(labelling_queue, "CLAIM_SECONDS", 0)
    assert service.next_assignment("first", "bo").token == item
    service.submit_label("first", "bo", item, False)
    service.submit_label("first", "ann", item, True)
    service.undo_label("first", "ann", history("first")[0].id)  # not hers
    assert [(each.author, each.passed) for each in history("first")] == [("bo", False), ("ann", True)]
    service.submit_label("first", "cy", item, True, adjudicating=True)
    with pytest.raises(InputError, match="cy has adjudicated"):
        service.submit_label("first", "di", item, False, adjudicating=True)


def test_a_reviewer_who_is_logged_in_labels_as_themselves_and_sees_no_other_label(project):
    run = recorded(project, 1)["id"]  # a reviewer knows a run by its id alone
    service.queue_review("first")
    with closing(Workspace.local()) as owner:
        place = replace(owner, actor="ann", permissions=ROLES["reviewer"], logged_in=True)
        item = service.next_assignment(run, "bo", workspace=place).token
        service.submit_label(run, "bo", item, True, workspace=place)
        with pytest.raises(Forbidden):
            service.next_assignment(run, "ann", adjudicating=True, workspace=place)
        with pytest.raises(Forbidden):
            service.review_agreement(run, workspace=place)
    assert settled("first")["c0"].authors == ["ann"]


def test_queue_workbook_and_labels_over_http(project, server):
    run = recorded(project, 3)["id"]
    assert server.post("/api/v1/reviews/first/queue", data={"double": 1}).json["wanted"] == 6
    assert server.get("/api/v1/reviews/first/workbook").body.startswith(b"PK")
    label(project, "first", [("c0", "correct", "ann", "pass")])
    files = {"file": ("l.csv", "编号,标注\nc0,不通过\n".encode())}
    refused = server.post(f"/review/{run}/import", files=files)
    assert refused.status == 400 and "no column `annotator`" in refused.text
    assert server.post("/api/v1/reviews/first/labels", files=files, form={"by": "bo"}).json["added"] == 1
    assert server.get("/api/v1/reviews/first/agreement").json["metrics"]["correct"]["agreement"] == 0
    unknown = {"reviewer": "ann", "item": "nothing", "verdict": "pass"}
    assert server.post(f"/review/{run}/label", form=unknown).status == 404


def test_conversations_tool_calls_and_a_pairwise_rival_are_shown_whole(project, server):
    project.write("judge.py", "def judge(case):\n    return 'A'")
    project.write(
        "app.py",
        """
        from gaugeline import Answer

        def answer(case):
            return Answer("x" * 9000 + "the-end", reasoning="private", tool_calls=[{"name": "track", "arguments": {}}])
        """,
    )
    earlier = [{"role": "user", "content": "said-before"}, {"role": "assistant", "content": "ok"}]
    project.cases([{"input": "q", "history": earlier, "followups": ["asked-later"], "reference": "the-rival"}])
    project.suite(
        targets={"app": {"provider": "python", "function": "app.py:answer"}},
        judges={"main": {"provider": "python", "function": "judge.py:judge"}},
        metrics={"better": {"scorer": "pairwise"}},
    )
    run = project.cli("run", "suite.yaml", "--json").run["id"]
    service.queue_review(run)
    text = server.get(f"/review/{run}/label", headers={"Cookie": "gaugeline_reviewer=ann"}).text
    assert [word for word in ("said-before", "asked-later", "track(", "the-end", "the-rival") if word not in text] == []
    assert "private" not in text
    assert service.export_review(run).rows == 1


def test_the_route_withdraws_a_declared_sample_only_when_told_to(project, server):
    recorded(project)
    files = {"file": ("l.csv", b"case_id,annotator,label\nc0,ann,pass\nc1,ann,fail\n")}
    for form, random in (({"random_sample": "true"}, 2), ({}, 2), ({"random_sample": "false"}, 0)):
        assert server.post("/api/v1/reviews/first/labels", files=files, form=form).json["random"] == random
