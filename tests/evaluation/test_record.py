# ruff: noqa: F811
"""One stored record says which verdict and sign-off are current, and every list and page follows it."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import pytest

import gaugeline
from gaugeline.auth.workspace import authorize
from gaugeline.core.permissions import Permission
from gaugeline.core.release import Signoff
from gaugeline.runs.queries.releases import ReleaseQueries
from gaugeline.ui import translation
from support.hooks import Hook
from support.queue import Workers
from support.service import Raw, Service
from support.shop import WORDS, heading, shop, site  # noqa: F401

RUBRIC = "metric: m\nscope: s\nlabel_values: [pass, fail]\npass_rule: [a]\nfail_rule: [b]\n"
OLD_RELEASE = Path(__file__).parents[1] / "formats/0.1.0"


@pytest.mark.parametrize("order", [("same", "bad"), ("bad", "same")])
def test_home_shows_what_the_exit_code_said_of_several_targets(shop, order):
    base = shop.run("good")
    shop.suite(*order)
    outcome = shop.cli("run", "suite.yaml", "--against", base, "--json")
    ids = {run["target"]: run["id"] for run in outcome.json["runs"]}
    assert outcome.code == 4
    assert shop.on_home() == ("Block", f"/compare?run={base}&run={ids['bad']}")
    [standing] = (each for each in shop.server.get("/api/v1/suites").json["suites"] if each["suite"] == shop.name)
    assert {each["target"]: each["release"]["verdict"] for each in standing["targets"]} == {
        "same": "pass",
        "bad": "block",
    }
    assert standing["release"]["may_ship"] is False
    shop.cli("gate", base, ids["same"])
    assert shop.on_home()[0] == "Pass" and "Block" in shop.card()


def test_home_shows_no_pass_while_a_target_lacks_its_verdict(shop):
    base = shop.run("good")
    with Service(lambda call: Raw(status=401)) as service:
        shop.suite(targets={"same": {"provider": "recorded", "column": "same"}, "down": service.target()})
        assert shop.cli("run", "suite.yaml", "--against", base).code == 1
    assert 'class="decision"' not in shop.card() and "Not every target" in shop.card()


def test_a_repeated_gate_is_the_newest_and_is_announced_again(shop, monkeypatch):
    base, bad, same = map(shop.run, ("good", "bad", "same"))
    shop.suite("bad", file="lax.yaml", gate=[{"min": 0}, {"metric": "correct", "max_drop": 90}, {"max_drop": 90}])
    with Hook() as hook:
        monkeypatch.setenv("GAUGELINE_NOTICE_WEBHOOK", hook.url)
        shop.cli("gate", base, bad)
        first = shop.record(bad)
        shop.cli("gate", base, same)
        assert shop.on_home()[0] == "Pass"
        shop.cli("gate", base, bad)
        again = shop.record(bad)
        assert shop.on_home()[0] == "Block"
        assert (again["id"], again["first_at"]) == (first["id"], first["at"]) and again["at"] > first["at"]
        assert shop.cli("releases", "list", "--json").json["releases"][0]["id"] == first["id"]
        assert len(hook.received) == 2
        lax = shop.cli("gate", base, bad, "--suite", "lax.yaml", "--json").json["verdict"]
        shop.cli("gate", base, bad), shop.cli("gate", base, bad)
        assert [json.dumps(each.json).count('"verdict": "block"') > 0 for each in hook.received[2:]] == [False, True]
    assert lax != "block"


def test_a_signoff_lapses_everywhere_when_the_run_is_resumed(shop):
    base, new = shop.run("good"), shop.with_a_failed_call()
    shop.cli("signoff", base, new, *WORDS)
    lists = [f"/runs?suite={shop.name}", f"/releases?suite={shop.name}", f"/runs/{new}"]
    assert all("Signed off" in each for each in (shop.card(), *map(shop.page, lists)))
    assert all(words in shop.page(lists[1]) for words in ("that form is retired", "deploy v1"))
    shop.cli("resume", new)
    assert shop.record(new)["may_ship"], "a resume that adds nothing changes nothing"

    shop.project.write(f"{shop.name}.up", "")
    shop.cli("resume", new)
    verdict, address = shop.on_home()
    assert verdict == "Lapsed" and "The sign-off by 王芳 no longer holds" in shop.card()
    assert "签字放行已失效" in shop.card("zh")
    assert not any("Signed off</" in each or "Lapsed" not in each for each in map(shop.page, [*lists, address]))
    record = shop.record(new)
    assert (record["lapsed"], record["signoff"], record["may_ship"]) == ("resumed", None, False)
    assert record["lapsed_signoff"]["by"] == "王芳"
    assert shop.server.get(f"/api/v1/releases/{new}").json == record
    assert "Signed off" not in shop.cli("releases", "show", new).out
    assert "王芳" not in shop.cli("releases", "list", "--limit", 1).out + shop.page(f"{lists[1]}&export=csv")
    assert shop.server.get(f"/api/v1/runs?suite={shop.name}&verdict=block").json["total"] == 0

    shop.server.post("/compare/gate", form={"base": base, "candidate": new})
    assert (shop.on_home()[0], shop.record(new)["signoff"]) == ("Block", None)
    assert shop.server.get(f"/api/v1/runs?suite={shop.name}&verdict=block").json["total"] == 1


def test_only_labels_that_overrule_a_score_make_a_verdict_lapse(shop):
    base, new = shop.run("good"), shop.run("slip")
    shop.cli("signoff", base, new, *WORDS)
    shop.label(new, "c0", "fail"), shop.label(base, "c5", "pass")
    assert shop.record(new)["may_ship"]
    shop.label(new, "c0", "pass")
    assert (shop.record(new)["lapsed"], shop.on_home()[0]) == ("relabelled", "Lapsed")
    compared = shop.cli("compare", base, new, "--json").json
    assert compared["signoff"] is None and "labels have changed" in compared["record_note"]
    assert shop.cli("gate", base, new, "--json").json["signoff"] is None


def test_a_pass_lapses_when_the_baseline_gets_the_scores_that_it_lacked(shop):
    shop.project.write("r.yaml", RUBRIC)
    fine = '{"reason": "so", "label": "pass"}'
    with Service(lambda call: Raw(status=400) if "q7" in call.input else fine) as judge:
        keys = {"judges": {"j": judge.target()}, "metrics": {"m": {"scorer": "judge", "rubric": "r.yaml"}}}
        shop.suite("good", "same", **keys)
        base, new = (run["id"] for run in shop.cli("run", "suite.yaml", "--json").json["runs"])
        shop.cli("signoff", base, new, *WORDS)
        assert shop.record(new)["may_ship"]
        judge.reply = lambda call: fine
        shop.cli("resume", base)
    assert (shop.record(new)["lapsed"], shop.record(new)["may_ship"]) == ("rescored", False)


def test_a_gate_under_other_rules_opens_and_is_signed_as_that_verdict(shop):
    base, new = shop.run("good"), shop.run("same")
    assert shop.cli("gate", base, new).code == 0
    passed = shop.record(new)["id"]
    shop.suite("same", file="strict.yaml", gate=[{"max": 50}])
    assert shop.cli("gate", base, new, "--suite", "strict.yaml").code == 4

    verdict, address = shop.on_home()
    page = shop.page(address)
    assert (verdict, heading(page)) == ("Block", "Block") and "must be at most 50" in page
    download = re.search(r'href="([^"]*/report\?[^"]*)"', page)[1]
    for told in (
        shop.cli("compare", base, new, "--json").json,
        shop.server.get(download.replace("=html", "=json")).json["runs"][0]["comparison"],
    ):
        assert told["verdict"] == "block" and "strict.yaml" in told["record_note"]
    older = shop.page(f"/compare?run={base}&run={new}&release={passed}")
    assert heading(older) == "Pass" and f"release={passed}" in shop.page(f"/releases?suite={shop.name}")
    assert (shop.record(passed)["may_ship"], shop.record(passed)["replaced_by"]) == (False, shop.record(new)["id"])

    assert shop.sign_on(address).status == 303
    assert (shop.record(new)["verdict"], shop.record(new)["may_ship"]) == ("block", True)
    assert shop.cli("gate", base, new, "--suite", "strict.yaml").code == 0
    assert "add --release" in shop.cli("signoff", base, new, *WORDS).err
    assert shop.cli("gate", base, new, "--release", "000000").code == 2


def test_a_verdict_opens_without_scoring_an_earlier_baseline(shop):
    for target in ("good", "same"):
        shop.cli("baseline", "set", shop.name, base := shop.run(target))
    shop.project.write("r.yaml", RUBRIC)
    with Service(lambda call: '{"reason": "so", "label": "pass"}') as judge:
        metrics = {"correct": {"scorer": "exact"}, "m": {"scorer": "judge", "rubric": "r.yaml"}}
        keys = {"judges": {"j": judge.target()}, "metrics": metrics}
        new = shop.run("bad", "--against", shop.name, **keys)
        paid = len(judge.calls)
        verdict, address = shop.on_home()
        assert (verdict, heading(shop.page(address))) == ("Block", "Block")
        assert "was not checked" in shop.page(f"/api/v1/runs/{new}/report?against={base}&format=md")
        shop.label(new, "c0", "pass")
        assert (shop.on_home()[0], heading(shop.page(address))) == ("Lapsed", "Block")
        assert len(judge.calls) == paid


def test_a_verdict_opens_after_a_scorer_was_edited_and_after_its_baseline_was_deleted(shop):
    shop.project.write("s.py", "def f(case, answer):\n    return answer.output == 'y'\n")
    base, new = shop.run("good"), shop.run("bad", metrics={"correct": {"scorer": "python", "function": "s.py:f"}})
    shop.project.write("s.py", "def f(case, answer):\n    return 'y' in answer.output\n")
    assert shop.cli("gate", base, new).code == 4
    assert heading(shop.page(shop.on_home()[1])) == "Block"
    assert shop.cli("runs", "delete", base).code == 0
    verdict, address = shop.on_home()
    assert verdict == "Block" and "Overall score may drop at most 1 point" in shop.page(address)


def test_cards_lead_with_the_headline_then_the_cases_in_both_languages(shop):
    base = shop.run("good")
    with Service(lambda call: Raw(status=500, headers={"Retry-After": "0"}) if call.attempt == 1 else "n") as service:
        new = shop.run("bad", "--against", base, targets={"app": service.target(limits={"concurrency": 20})})
    record = shop.record(new)
    for text in (shop.card(), shop.page(f"/releases?suite={shop.name}")):
        wanted = (record["headline"], f"{shop.name} q0", "20 regressed", record["rules"][0]["title"], "Retried 100")
        places = [text.index(each) for each in wanted]
        assert places == sorted(places)
    chinese = shop.card("zh")
    assert record["headline"] not in chinese and record["rules"][0]["title"] not in chinese


def test_a_new_finding_needs_a_new_signoff(team):
    team.run("v0", cases=400), team.run("v1", 8, cases=400), team.run("v2", 16, cases=400)
    team.sign("v1", "v2")
    assert team.cli("gate", "v1", "v2").code == 0
    team.ok("baseline", "set", "prod", "v0"), team.ok("baseline", "set", "prod", "v1")
    gated = team.cli("gate", "v1", "v2", "--json").json
    assert ("slow_slide" in {each["rule"] for each in gated["rules"]}, gated["may_ship"]) == (True, False)


def rewritten(archive, change):
    with zipfile.ZipFile(archive) as source:
        members = {name: source.read(name) for name in source.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest)
    with zipfile.ZipFile(archive, "w") as copy:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            copy.writestr(name, content)


def test_the_record_travels_with_its_rules_and_its_order(team, database):
    team.run("old"), team.run("new")
    team.project.suite("strict.yaml", gate=[{"max": 50}])
    team.cli("gate", "old", "new", "--suite", "strict.yaml"), team.ok("gate", "old", "new")
    team.export("new", "early.zip")
    team.cli("gate", "old", "new", "--suite", "strict.yaml")
    here = team.ok("releases", "list")
    team.export("new", "late.zip")
    team.move_to("elsewhere")
    for archive in ("early.zip", "late.zip", "early.zip"):
        team.ok("runs", "import", archive)
    assert team.ok("releases", "list") == here
    assert team.ok("compare", "old", "new")["verdict"] == "block"


@pytest.mark.parametrize("pattern", ["{missing}", "{subject.__class__}", "{"])
def test_an_archive_with_a_sentence_that_cannot_be_shown_is_refused(team, pattern):
    team.run("old", cases=2), team.run("new", 1, "--against", "old", cases=2)
    rewritten(team.export("new"), lambda found: found["releases"][0]["sentences"]["headline"].update(pattern=pattern))
    team.move_to("elsewhere")
    assert team.cli("runs", "import", "new.zip").code == 2


def test_a_pass_of_the_first_release_stays_on_record_until_labels_overrule_it(team):
    def as_a_pass(manifest):
        [release] = manifest["releases"]
        release["verdict"] = release["rules"][0]["verdict"] = "pass"
        release["signoff"], manifest["signoffs"] = None, []

    rewritten(shutil.copy(OLD_RELEASE / "run.zip", team.project.folder), as_a_pass)
    team.ok("runs", "import", "run.zip")
    record, compared = team.ok("releases", "show", "release/new"), team.ok("compare", "release/old", "release/new")
    assert (record["verdict"], record["current"], record["headline"]) == ("pass", True, "")
    assert compared["verdict"] == "review" and "on record is Pass, as it was decided then" in compared["record_note"]
    team.project.write("labels.csv", "case_id,metric,annotator,label\nship,correct,ann,fail\n")
    team.ok("review", "import", "release/new", "labels.csv")
    assert team.ok("releases", "show", "release/new")["lapsed"] == "relabelled"


def test_a_verdict_of_the_first_release_under_other_rules_is_read_with_those_rules(team):
    rules = ["{metric: correct, no_significant_drop: true}", "{where: {id: 007}, min: 100}"]

    def under_other_rules(manifest):
        manifest["releases"][0]["rules"] = [{"rule": each, "verdict": "review", "why": ""} for each in rules]

    rewritten(shutil.copy(OLD_RELEASE / "run.zip", team.project.folder), under_other_rules)
    team.ok("runs", "import", "run.zip")
    compared = team.ok("compare", "release/old", "release/new")
    assert [each["rule"] for each in compared["rules"]][:2] == rules
    assert "rules of another suite" in compared["record_note"]


def test_a_lapsed_signoff_stays_lapsed_without_its_run(team):
    team.run("old"), team.run("new", 10), team.sign("old", "new")
    team.project.write("labels.csv", "case_id,metric,annotator,label\nc0,correct,ann,pass\n")
    team.ok("review", "import", "new", "labels.csv")
    team.run("next", 9), team.sign("new", "next")
    for name in ("old", "new", "next"):
        team.ok("baseline", "set", "prod", name)
    team.run("last", 9), team.ok("baseline", "set", "prod", "last"), team.sign("next", "last"), team.export("prod")

    def state():
        [found] = (each for each in team.ok("releases", "list")["releases"] if each["candidate_name"] == "new")
        return found["lapsed"], found["signoff"], found["may_ship"]

    team.ok("runs", "delete", "new", "--force")
    assert state() == ("relabelled", None, False)
    team.move_to("elsewhere"), team.ok("runs", "import", "prod.zip")
    assert team.cli("runs", "show", "new").code == 2
    assert state() == ("relabelled", None, False)


def test_a_signoff_of_the_first_release_lapses_on_a_later_label_for_the_gate_too(team):
    team.run("old"), team.run("new", 10)
    signed = team.sign("old", "new")["signoff"]
    with authorize(None, Permission.EDIT) as place:
        ReleaseQueries.of(place.store).add(Signoff(**signed | {"evidence": None, "accepted": None}))
    assert team.cli("gate", "old", "new").code == 0
    team.project.write("labels.csv", "case_id,metric,annotator,label\nc19,correct,ann,fail\n")
    team.ok("review", "import", "new", "labels.csv")
    assert team.cli("gate", "old", "new").code == 4


def test_a_stored_verdict_stays_chinese_when_the_wording_changes(team, monkeypatch):
    team.run("old")
    team.run("new", 10, "--against", "old")
    monkeypatch.setattr(translation, "catalogue", lambda language: {})
    stored = gaugeline.show_release("new").sentences
    assert "从 100 降至 50" in translation.Translator("zh").sentence(stored.headline)


def test_the_worst_of_several_verdicts_opens_and_ends_the_output(shop):
    base = shop.run("good")
    shop.suite("same", "bad", "slip")
    shown = re.findall(r"Verdict: (\w+)", shop.cli("run", "suite.yaml", "--against", base).out)
    assert shown == ["BLOCK", "REVIEW", "PASS", "PASS", "REVIEW", "BLOCK"]


def test_failed_calls_stand_beside_a_stored_verdict(shop):
    base, new = shop.run("good"), shop.with_a_failed_call()
    shop.cli("gate", base, new)
    assert "Failed calls 1" in shop.card() and "Failed calls: 1" in shop.cli("releases", "show", new).out


def test_a_job_shows_what_became_of_its_verdict(team):
    team.run("old"), team.run("unused", 10)
    with Workers(team.project) as workers:
        workers.start()
        job = gaugeline.wait_for_job(gaugeline.submit("suite.yaml", gaugeline.Order(name="new", against="old")).id)
    team.sign("old", "new")
    assert "Signed off by 王芳" in team.cli("jobs", "show", job.id).out
    team.project.write("labels.csv", "case_id,metric,annotator,label\nc0,correct,ann,pass\n")
    team.ok("review", "import", "new", "labels.csv")
    shown = " ".join(team.cli("jobs", "show", job.id).out.split())
    assert "The sign-off by 王芳 no longer holds" in shown and "may ship" not in shown


def test_recorded_answers_are_not_said_to_be_left_out_of_latency(team):
    team.run("old")
    assert "Left out of latency: not known" in " ".join(team.cli("runs", "show", "old").out.split())
