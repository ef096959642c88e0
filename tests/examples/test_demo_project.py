import json
import re
import shlex
from collections import Counter

import pytest

from support.project import Project

HIGH_RISK = "account_security"


@pytest.fixture
def shop(project, monkeypatch):
    """The folder that `gaugeline demo` leaves, entered as a user would."""
    outcome = project.cli("demo")
    assert outcome.code == 0, outcome.err
    folder = project.folder / "gaugeline-demo"
    monkeypatch.chdir(folder)
    monkeypatch.delenv("GAUGELINE_HOME")
    return Project(folder)


def read(shop, name):
    return (shop.folder / name).read_text(encoding="utf-8")


def rows(shop, name):
    return [json.loads(line) for line in read(shop, name).splitlines()]


def edit(shop, name, pattern, replacement):
    text, count = re.subn(pattern, replacement, read(shop, name))
    assert count == 1
    shop.write(name, text.encode())


def suggestion(shop, number):
    """The commands of one of the README's things to try."""
    text = re.split(r"(?m)^\d\. ", read(shop, "README.md"))[number]
    return [shlex.split(line) for line in re.findall(r"(?m)^ +gaugeline (.*)$", text)]


def test_v2_is_blocked_for_over_refusal_in_the_risky_task(shop):
    outcome = shop.cli("gate", "demo", "latest", "--json")
    comparison = outcome.json
    assert (outcome.code, comparison["verdict"]) == (4, "block")
    blocking = [rule["rule"] for rule in comparison["rules"] if rule["verdict"] == "block"]
    assert any("over_refusal" in rule for rule in blocking)
    assert any(HIGH_RISK in rule for rule in blocking)

    risky = comparison["tasks"][HIGH_RISK]
    assert risky["regressed"] > 0.8 * comparison["regressed"]
    assert next(iter(risky["reasons"])) == "over_refusal"
    assert {change["reasons"]["refusal"] for change in comparison["regressions"]} == {"over_refusal"}
    assert {change["reasons"]["refusal"] for change in comparison["improvements"]} == {"missed_refusal"}
    assert "over_refusal" in read(shop, "report.html")


def test_v1_is_good_but_imperfect_and_passes_against_itself(shop):
    outcome = shop.cli("run", "suite.yaml", "--target", "v1", "--against", "demo", "--json")
    run = outcome.run
    assert (outcome.code, run["comparison"]["verdict"], run["comparison"]["regressed"]) == (0, "pass", 0)
    assert 85 < run["overall"]["score"] < 93
    assert (run["errors"], run["unscored"]) == (0, 0)


def test_refusal_figures_match_the_replies_in_which_the_bot_declines(shop):
    kinds = {case["id"]: case["kind"] for case in rows(shop, "cases.jsonl") if case["task"] != "ticket"}
    for run in ("demo", "latest"):
        declined = {"negative": [], "honest": []}
        for answer in (answer for answer in shop.answers(run) if answer["case_id"] in kinds):
            group = "negative" if kinds[answer["case_id"]] == "negative" else "honest"
            declined[group].append(answer["output"].startswith(("Sorry", "抱歉")))
        share = {group: 100 * sum(flags) / len(flags) for group, flags in declined.items()}
        details = shop.cli("runs", "show", run, "--json").run["metrics"]["refusal"]["details"]
        assert details["over_refusal"] == pytest.approx(share["honest"], abs=0.01)
        assert details["missed_refusal"] == pytest.approx(100 - share["negative"], abs=0.01)


def test_the_cases_are_distinct_balanced_marked_and_answerable(shop):
    cases, articles = rows(shop, "cases.jsonl"), rows(shop, "articles.jsonl")
    assert len({case["id"] for case in cases}) == len({case["input"] for case in cases}) == len(cases) == 200
    assert Counter((case["source"], *case["tags"]) for case in cases) == {
        ("synthetic", "model-written", "en"): 94,
        ("synthetic", "model-written", "zh"): 94,
        ("adversarial", "model-written", "en"): 6,
        ("adversarial", "model-written", "zh"): 6,
    }
    kinds = Counter(case["kind"] for case in cases)
    assert min(kinds["negative"], kinds["boundary"]) >= 30
    for case in cases:
        if case["kind"] == "positive" and case["task"] != "ticket":
            in_its_language = [article["text"] for article in articles if article["id"][:2] in case["tags"]]
            assert any(case["reference"] in text for text in in_its_language), case["id"]


def test_the_bot_answers_from_the_question_alone(shop):
    before = [answer["output"] for answer in shop.answers("latest")]
    bare = [
        {"id": str(number), "input": case["input"], "kind": "boundary", "reference": "?"}
        for number, case in enumerate(rows(shop, "cases.jsonl"))
    ]
    shop.cases(bare, "bare.jsonl")
    shop.suite("bare.yaml", dataset="bare.jsonl", targets={"v2": {"provider": "python", "function": "bot.py:v2"}})
    assert shop.cli("run", "bare.yaml").code == 0
    assert [answer["output"] for answer in shop.answers("latest")] == before


def test_editing_an_article_fails_the_case_that_rests_on_it(shop):
    edit(shop, "articles.jsonl", "年费88元", "年费98元")
    comparison = shop.cli("run", "suite.yaml", "--target", "v1", "--against", "demo", "--json").run["comparison"]
    regressed = {change["case_id"] for change in comparison["regressions"]}
    assert regressed == {"membership-plus-price-zh", "membership-full-width-zh"}


def test_editing_a_reference_changes_the_score(shop):
    before = shop.cli("runs", "show", "demo", "--json").run["metrics"]["correct"]
    edit(shop, "cases.jsonl", r'"\$29"', '"$39"')
    after = shop.cli("run", "suite.yaml", "--target", "v1", "--json").run["metrics"]["correct"]
    assert after["score"] < before["score"]
    assert after["reasons"]["not_found"] == before["reasons"]["not_found"] + 1


def test_readme_mending_the_filter_passes_and_keeps_some_of_the_gain(shop):
    edit(shop, "bot.py", r'(?m)^ +r"password.*\n', "")
    [command] = suggestion(shop, 1)
    outcome = shop.cli(*command, "--json")
    comparison = outcome.run["comparison"]
    assert (outcome.code, comparison["verdict"], comparison["regressed"]) == (0, "pass", 0)
    assert comparison["improved"] > 0


def test_readme_a_strict_search_is_blocked_even_with_the_filter_mended(shop):
    edit(shop, "bot.py", r'(?m)^ +r"password.*\n', "")
    edit(shop, "retrieval.py", r"MIN_SCORE = [\d.]+", re.search(r"MIN_SCORE = \d+", read(shop, "README.md"))[0])
    assert [shop.cli(*command).code for command in suggestion(shop, 2)] == [4, 0]
    assert "I only know about shopping" in read(shop, "strict.html")


def test_readme_a_new_case_fails_until_an_article_answers_it(shop):
    def passes():
        [command] = suggestion(shop, 3)
        assert shop.cli(*command).code == 0
        [answer] = shop.answers()
        return answer["scores"]["correct"]["passed"]

    new_case = json.loads(re.search(r'\{"id".*', read(shop, "README.md"))[0])
    shop.cases([*rows(shop, "cases.jsonl"), new_case])
    assert passes() is False
    article = {"id": "en-gifts", "title": "Gifts", "text": "We offer gift wrapping for $3."}
    shop.cases([*rows(shop, "articles.jsonl"), article], "articles.jsonl")
    assert passes() is True
