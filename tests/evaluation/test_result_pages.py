# ruff: noqa: F811
"""The pages of a run, a comparison, a ranking and their cases, on the demo's data."""

import csv
import io
import os
import re
from contextlib import closing
from html import unescape
from pathlib import Path

import pytest

from gaugeline import Workspace, move_store
from support.browser import browser, page  # noqa: F401
from support.postgres import on_postgres
from support.project import Project
from support.server import check_accessible, prefer, serving, shared_project
from support.service import Raw, Service

pytestmark = pytest.mark.both_databases

COMPARED = "run=v1&run=v2"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with shared_project(tmp_path_factory) as project:
        assert project.cli("demo", ".").code == 0
        if on_postgres():  # the demo keeps to its own folder
            with closing(Workspace.local(".gaugeline")) as own:
                move_store(os.environ["GAUGELINE_DB"], workspace=own)
        project.cli("run", "suite.yaml", "--target", "v1", "--name", "again")
        comparison = project.cli("compare", "v1", "v2", "--json").json
        with serving(project) as server:
            yield server, comparison


def rows(server, path):
    reply = server.get(f"{path}{'&' if '?' in path else '?'}export=csv")
    assert reply.status == 200, reply.text
    return list(csv.DictReader(io.StringIO(reply.body.decode("utf-8-sig"))))


def test_the_lists_hold_the_cases_that_the_command_counts(demo):
    server, comparison = demo
    for show, name in (("", "regressions"), ("&show=improved", "improvements"), ("&show=worsened", "worsened")):
        listed = [row["ID"] for row in rows(server, f"/compare/cases?{COMPARED}{show}")]
        assert listed == [change["case_id"] for change in comparison[name]]
    assert comparison["regressed"] > 0
    assert len(rows(server, f"/compare/cases?{COMPARED}&show=all")) == comparison["paired"]


@pytest.mark.parametrize("path", [f"/compare?{COMPARED}", "/runs/v2"])
def test_every_count_leads_to_that_many_cases(demo, path):
    server, _ = demo
    links = re.findall(r'<a [^>]*href="([^"]*/cases\?[^"]*)">(.*?)</a>', server.get(path).text, re.DOTALL)
    counts = {
        unescape(address): int(found[1])
        for address, content in links
        if (found := re.fullmatch(r"(?:[A-Za-z_ ]+ )?(\d+)(?: cases)?", re.sub("<[^>]*>", "", content).strip()))
    }
    assert len(counts) > 25
    totals = {address: server.get(f"/api/v1{_api(address)}&limit=1").json["total"] for address in counts}
    assert totals == counts


def _api(address):
    return re.sub(r"^/runs/(\w+)/cases\?", r"/cases?run=\1&", address).removeprefix("/compare")


@pytest.mark.parametrize("runs", [COMPARED, "run=v2"])
def test_latency_leads_to_the_cases_in_that_order(demo, runs):
    server, _ = demo
    page = server.get(f"/compare?{runs}" if runs == COMPARED else "/runs/v2").text
    address = unescape(re.search(r'href="([^"]*sort=latency[^"]*)"', page)[1])
    cases = server.get(f"/api/v1{_api(address)}&limit=500").json["cases"]
    times = [[each["latency_ms"] for each in case["outcomes"]] for case in cases]
    amounts = [round(each[-1] - sum(each[:-1]), 6) for each in times if None not in each]
    assert len(amounts) > 100 and amounts == sorted(amounts, reverse=True)
    second = unescape(re.findall(r'href="([^"]*/case\?[^"]*)"', server.get(address).text)[1])
    beside = re.findall(r'href="[^"]*/case\?[^"]*case=([^&"]*)[^"]*"', server.get(second).text)
    assert {cases[0]["id"], cases[2]["id"]} <= set(beside)


def test_the_tables_of_classes_export_as_the_command_has_them(demo):
    server, _ = demo
    project = Project(Path.cwd())
    project.cli("init", "--example", "classification", "intents")
    tables = project.cli("run", "intents/suite.yaml", "--name", "intents", "--json").run["metrics"]["intent"]["tables"]
    assert "table=confusion" in server.get("/runs/intents").text
    classes = {row["Class"]: float(row["F1"]) for row in rows(server, "/runs/intents?table=classes")}
    assert classes == pytest.approx({name: each["f1"] for name, each in tables["classes"].items()})
    assert sum(float(row["Cases"]) for row in rows(server, "/runs/intents?table=confusion")) == 15


def test_every_table_exports(demo):
    server, comparison = demo
    for path in (f"/compare?{COMPARED}", "/runs/v2", f"/compare?{COMPARED}&run=again", "/trends"):
        addresses = re.findall(r'href="([^"]*export=csv[^"]*)"', server.get(path).text)
        assert addresses
        for address in map(unescape, addresses):
            assert server.get(address).text.count("\n") > 1, address
    overall = rows(server, f"/compare?{COMPARED}&table=scores")[0]
    assert float(overall["Change"]) == pytest.approx(comparison["overall"]["delta"])
    assert server.get(f"/compare?{COMPARED}&table=parts&export=xlsx").body.startswith(b"PK")


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/runs/nothing", 404, "there is no run"),
        (f"/compare/case?{COMPARED}&case=nothing", 404, "there is no case"),
        (f"/compare?{COMPARED}&table=nothing&export=csv", 404, "there is no table"),
        ("/runs/v1/cases?show=regressed", 404, "there are no regressed cases"),
        ("/runs/v1/cases?show=nothing", 400, "show"),
        ("/compare/cases", 400, "for one run"),
        (f"/compare?{COMPARED}&run=v1", 400, "named twice"),
        ("/trends?suite=nothing", 404, "there is no suite"),
        ("/runs/v1/cases?q=\0&task=\0&reason=\0&page=99", 200, "No case is in this list"),
        ("/trends?task=nothing&before=99", 200, "None of these runs"),
    ],
)
def test_a_wrong_address_says_what_is_wrong(demo, path, status, words):
    reply = demo[0].get(path)
    assert (reply.status, words in reply.text) == (status, True)


@pytest.mark.parametrize(("language", "width", "theme"), [("en", 1280, "light"), ("zh", 390, "dark")])
def test_each_page_is_accessible(demo, page, language, width, theme):
    server, comparison = demo
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(server.link)
    prefer(page, language=language, theme=theme)
    case = comparison["regressions"][0]["case_id"]
    compared = [f"/compare{below}?{COMPARED}" for below in ("", "/cases")] + [f"/compare/case?{COMPARED}&case={case}"]
    for path in (*compared, "/runs/v2", f"/compare?{COMPARED}&run=again", "/trends"):
        assert page.goto(server.url + path).status == 200
        check_accessible(page)


def test_from_the_verdict_through_the_regressed_cases_by_key(demo, page):
    server, comparison = demo
    ids = [each["case_id"] for each in comparison["regressions"] if each["task"] == "account_security"]
    page.goto(server.link)
    page.goto(f"{server.url}/compare?{COMPARED}")
    assert page.inner_text("h1") == "Block"
    page.locator("tr", has_text="account_security").get_by_role("link", name="Regressed").click()
    page.wait_for_url("**/cases?*")
    assert page.locator("[data-row]").count() == len(ids)
    for keys, expected in ((["j", "Enter"], ids[0]), (["n"], ids[1]), (["n"], ids[2]), (["p"], ids[1])):
        with page.expect_navigation():
            for key in keys:
                page.keyboard.press(key)
        assert page.inner_text("h1") == expected
    playground = page.get_by_role("link", name="Try in the playground").get_attribute("href")
    assert playground == f"/playground?run={comparison['candidate']}&case={ids[1]}"
    assert page.locator("#history [data-row] .outcome").all_inner_texts() == ["passed", "failed", "passed"]
    with page.expect_navigation():
        page.keyboard.press("u")
    assert page.locator("[data-row]").count() == len(ids)


def test_a_large_task_tree_keeps_the_page_light_and_the_export_whole(demo):
    server, project = demo[0], Project(Path.cwd())
    project.cases(
        {"id": n, "task": f"任务{n % 120}", "input": f"q{n}", "reference": "y", "a": "y", "b": "n"} for n in range(240)
    )
    targets = {name: {"provider": "recorded", "column": name} for name in "ab"}
    project.suite(targets=targets, metrics={f"metric{n}": {"scorer": "exact"} for n in range(4)})
    project.cli("run", "suite.yaml", "--name", "both")
    for path in ("/compare?run=both/a&run=both/b", "/runs/latest"):
        reply = server.get(path)
        assert (len(reply.body) < 500_000, "the worst 30 of 120 tasks" in reply.text) == (True, True)
        assert len(rows(server, path)) > 120 * 5
    assert server.get("/runs/both").headers["location"] == "/compare?run=both"
    assert "a ranks first" in server.get("/compare?run=both").text


def test_unchecked_drift_is_cleared_from_the_page(project):
    project.cases({"input": f"q{n}", "old": "fine", "new": "fine!"} for n in range(10))
    with Service(lambda call: '{"label": "pass", "reason": "it is"}') as judge:
        project.suite(
            targets={name: {"provider": "recorded", "column": name} for name in ("old", "new")},
            judges={"main": judge.target()},
            metrics={"good": {"scorer": "judge", "rubric": "relevance"}},
        )
        for name in ("old", "new"):
            project.cli("run", "suite.yaml", "--target", name, "--name", name)
        with serving(project, "--no-worker") as server:
            before = server.get("/compare?run=old&run=new").text
            assert "<h1>Review</h1>" in before and "Check the judge" in before
            working, judge.reply = judge.reply, lambda call: Raw(status=401)
            refused = server.post("/compare/gate", form={"base": "old", "candidate": "new"})
            assert "the judge was not checked for drift" in refused.text
            judge.reply = working
            checked = server.post("/compare/gate", form={"base": "old", "candidate": "new"})
            after = server.get(checked.headers["location"]).text
            assert "judge_drift" in before and "judge_drift" not in after and "Check the judge" not in after


def test_a_class_and_a_confusion_lead_to_their_cases(project):
    said = [("退款", "退款"), ("退款", "物流"), ("退款", "物流"), ("物流", "物流"), ("物流", "退款"), ("物流", "?")]
    project.cases({"id": n, "input": f"q{n}", "reference": a, "answer": b} for n, (a, b) in enumerate(said))
    project.suite(metrics={"intent": {"scorer": "label"}})
    project.cli("run", "suite.yaml")
    with serving(project, "--no-worker") as server:
        links = re.findall(r'href="([^"]*(?:expected|given)=[^"]*)">([^<]*)', server.get("/runs/latest").text)
        found = [(text, "".join(row["ID"] for row in rows(server, unescape(link)))) for link, text in links]
    by_class = [("33.3", "12"), ("33.3", "45"), ("3", "345"), ("50.0", "4"), ("33.3", "12"), ("3", "012")]
    assert found == [*by_class, ("1", "3"), ("1", "4"), ("2", "12"), ("1", "0")]
