import json

import pytest
from pydantic import ValidationError

from gaugeline.evaluation import routes
from support.service import Service


def test_a_signoff_lets_exactly_this_pair_ship(team, database):
    old, new = team.run("old"), team.run("new", 10)
    team.run("twin", 10)
    assert team.cli("gate", "old", "new").code == 4
    team.sign("old", "new")
    gated = team.ok("gate", old["id"], new["id"])
    assert (gated["verdict"], gated["may_ship"], gated["signoff"]["by"]) == ("block", True, "王芳")
    assert team.cli("resume", "new", "--against", "old").code == 0
    assert team.cli("gate", "old", "twin").code == 4
    team.run("other")
    assert team.cli("gate", "other", "new").code == 4


def test_it_is_bound_to_the_rules_but_not_to_their_order(team):
    rules = [{"max_drop": 1}, {"min": 90}]
    team.run("old", gate=rules), team.run("new", 10, gate=rules)
    team.sign("old", "new")
    team.project.suite("same.yaml", gate=[{"min": 90.0, "max_drop": 1}])
    team.project.suite("strict.yaml", gate=[{"max_drop": 0.5}, {"min": 90}])
    assert team.cli("gate", "old", "new", "--suite", "same.yaml").code == 0
    assert team.cli("gate", "old", "new", "--suite", "strict.yaml").code == 4
    team.sign("old", "new", "--suite", "strict.yaml")
    assert team.cli("gate", "old", "new", "--suite", "strict.yaml").code == 0


@pytest.mark.parametrize("option", ["--by", "--reason", "--rollback"])
@pytest.mark.parametrize("blank", [None, "", " \u3000\u200b"])
def test_all_three_words_are_required(team, option, blank):
    team.run("old", cases=2), team.run("new", 1, cases=2)
    words = {"--by": "me", "--reason": "why", "--rollback": "how", option: blank}
    given = [part for pair in words.items() if pair[1] is not None for part in pair]
    assert team.cli("signoff", "old", "new", *given).code == 2
    assert team.cli("gate", "old", "new").code == 3


def test_new_answers_void_it_and_the_record_stays(team):
    team.project.write(
        "app.py",
        "import os\ndef answer(case):\n    assert case.id != 'c0' or os.path.exists('up')\n    return 'n'\n",
    )
    team.run("old")
    team.run("new", targets={"app": {"provider": "python", "function": "app.py:answer"}})
    team.sign("old", "new")
    team.project.write("up", "")
    team.ok("resume", "new")
    assert team.cli("gate", "old", "new").code == 4
    assert [bool(each["signoff"]) for each in team.ok("releases", "list")["releases"]] == [False, True]


def test_it_survives_automatic_rescoring(team):
    team.project.write("s.py", "def f(case, answer):\n    return answer.output == 'y'\n")
    metrics = {"m": {"scorer": "python", "function": "s.py:f"}}
    team.run("old"), team.run("new", 10, metrics=metrics)
    team.project.write("s.py", "def f(case, answer):\n    return answer.output in 'y'\n")
    before = team.sign("old", "new")
    team.project.write("s.py", "def f(case, answer):\n    return 'y' in answer.output\n")
    after = team.ok("gate", "old", "new")
    assert after["signatures"] != before["signatures"]
    assert after["signoff"] == before["signoff"]


def test_gates_are_recorded_once_and_comparisons_never(team):
    team.run("old"), team.run("new", 1)
    team.ok("compare", "old", "new"), team.ok("report", "new", "--against", "old", "--out", "r.json")
    assert team.ok("releases", "list") == {"releases": []}
    team.cli("gate", "old", "new"), team.cli("gate", "old", "new")
    team.run("third", 0, "--against", "old")
    team.ok("gate", "old", "third")
    passed, reviewed = team.ok("releases", "list")["releases"]
    assert (passed["verdict"], reviewed["verdict"], reviewed["delta"]) == ("pass", "review", -5)
    assert team.ok("releases", "show", reviewed["id"][:8]) == team.ok("releases", "show", "new")
    assert "review" in team.cli("releases", "list").out
    assert team.cli("releases", "show", "old").code == 2


def slide(comparison):
    return [(each["verdict"], each["why"]) for each in comparison["rules"] if each["rule"] == "slow_slide"]


def step(team, name, wrong, **suite):
    """A release of 400 cases, in which four more wrong answers are one point."""
    run = team.run(name, wrong, "--against", "prod", cases=400, **suite)
    team.ok("baseline", "set", "prod", name)
    return run["comparison"]


def test_small_drops_add_up_until_someone_signs(team):
    first = team.run("v0", cases=400)
    team.ok("baseline", "set", "prod", "v0")
    assert [step(team, f"v{n}", 4 * n)["verdict"] for n in (1, 2)] == ["pass", "pass"]
    third = step(team, "v3", 12)
    [(verdict, why)] = slide(third)
    assert (third["verdict"], verdict) == ("review", "review")
    assert f"by 3 since {first['id']}" in why
    assert team.sign(third["base"], "v3")["verdict"] == team.ok("gate", third["base"], "v3")["verdict"] == "review"
    assert [step(team, f"v{n}", 4 * n)["verdict"] for n in (4, 5, 6)] == ["pass", "pass", "review"]
    assert [each["run_name"] for each in team.ok("baseline", "history", "prod")["history"]] == [
        f"v{n}" for n in range(7)
    ]


@pytest.mark.parametrize(("resumed", "verdict"), [(True, "review"), (False, "pass")])
def test_a_signoff_excuses_only_the_slide_that_was_signed_for(team, resumed, verdict):
    team.run("v0", cases=400), team.ok("baseline", "set", "prod", "v0")
    body = "assert case['answer'] == 'y' or os.path.exists('up')\n    return case['answer']"
    team.project.write("app.py", f"import os\ndef answer(case):\n    {body}")
    if not resumed:
        team.project.write("up", "")
    team.run("v1", 12, cases=400, targets={"app": {"provider": "python", "function": "app.py:answer"}})
    team.sign("prod", "v1")  # before a resume, the twelve wrong answers are failed calls and show no drop
    team.project.write("up", ""), team.ok("resume", "v1")
    team.project.write("labels.csv", "case_id,metric,annotator,label\nc0,correct,ann,pass\n")
    team.ok("review", "import", "v1", "labels.csv"), team.ok("baseline", "set", "prod", "v1")
    assert step(team, "v2", 12)["verdict"] == verdict


def test_a_slide_that_could_be_noise_passes(team):
    for n in range(3):
        team.run(f"v{n}", n, cases=100), team.ok("baseline", "set", "prod", f"v{n}")
    assert team.run("v3", 3, "--against", "prod", cases=100)["comparison"]["verdict"] == "pass"


def test_the_history_arrives_by_archive_which_does_not_grow(team):
    team.run("v0", cases=400), team.ok("baseline", "set", "prod", "v0"), team.export("prod")
    verdicts = []
    for n, wrong in enumerate([0, 0, 4, 8, 12], 1):
        team.move_to(f"job{n}")
        verdicts.append(team.run(f"v{n}", wrong, "--against", "prod.zip", cases=400)["comparison"]["verdict"])
        team.ok("baseline", "set", "prod", f"v{n}")
        carried = team.ok("runs", "export", "prod", "--out", "prod.zip")["carried"]
    assert verdicts == ["pass"] * 4 + ["review"]
    assert len(carried) == 2
    assert len(team.ok("baseline", "history", "prod")["history"]) == 6


def test_the_oldest_baseline_is_scored_the_new_way_but_never_judged(team):
    team.run("v0", cases=400), team.ok("baseline", "set", "prod", "v0")
    step(team, "v1", 4), step(team, "v2", 8)
    assert slide(step(team, "v3", 12, metrics={"has": {"scorer": "contains"}}))[0][0] == "review"
    team.project.write("r.yaml", "metric: m\nscope: s\nlabel_values: [pass, fail]\npass_rule: [a]\nfail_rule: [b]\n")
    with Service(lambda call: '{"reason": "fine", "label": "pass"}') as judge:
        suite = {"judges": {"j": judge.target()}, "metrics": {"m": {"scorer": "judge", "rubric": "r.yaml"}}}
        [(verdict, why)] = slide(team.run("v4", 0, "--against", "prod", cases=3, **suite)["comparison"])
        assert len(judge.calls) <= 6
    assert verdict == "pass" and "was not checked" in why


def test_a_harsher_judge_is_no_slide(team):
    team.project.write("r.yaml", "metric: m\nscope: s\nlabel_values: [pass, fail]\npass_rule: [a]\nfail_rule: [b]\n")
    with Service(lambda call: '{"reason": "fine", "label": "pass"}') as judge:
        suite = {"judges": {"j": judge.target()}, "metrics": {"m": {"scorer": "judge", "rubric": "r.yaml"}}}
        team.run("v0", **suite), team.ok("baseline", "set", "prod", "v0")
        judge.reply = lambda call: json.dumps({"reason": "so", "label": "fail" if "q7" in call.input else "pass"})
        for name in ("v1", "v2"):
            assert team.run(name, 0, "--against", "prod", **suite)["comparison"]["verdict"] == "pass"
            team.ok("baseline", "set", "prod", name)


def test_stopping_early_does_not_hide_a_slide(team):
    keys = {"cases": 1000, "gate": [{"max_drop": 10}]}
    for name, wrong in (("v0", 0), ("v1", 18)):
        team.run(name, wrong, **keys), team.ok("baseline", "set", "prod", name)
    found = team.run("v2", 24, "--against", "prod", "--stop-early", **keys)["comparison"]
    [(verdict, why)] = slide(found)
    assert (found["verdict"], verdict) == ("review", "review")
    assert "by 2.4 since" in why


def test_a_stopped_run_is_doubted_only_by_a_history_that_it_did_not_settle(team):
    keys = {"cases": 1000, "gate": [{"max_drop": 10}]}
    for name, wrong in (("v0", 0), ("v1", 15), ("worse", 100)):
        team.run(name, wrong, **keys)
    assert team.run("v2", 15, "--against", "v1", "--stop-early", **keys)["answers"] < 200
    for name in ("v0", "v1"):
        team.ok("baseline", "set", "prod", name)
    assert team.cli("gate", "prod", "v2").code == 3
    team.ok("resume", "v2"), team.ok("gate", "prod", "v2")

    team.run("v3", 15, **keys)
    for name in ("worse", "v3"):
        team.ok("baseline", "set", "risen", name)
    risen = team.run("v4", 15, "--against", "risen", "--stop-early", **keys)
    assert (risen["status"], risen["comparison"]["verdict"]) == ("stopped_early", "pass")


@pytest.mark.parametrize("body", [routes.Pair, routes.Signing])
def test_a_request_cannot_name_a_suite_file_on_the_server(body):
    fields = {"base": "old", "candidate": "new"} | ({"reason": "r", "rollback": "r"} if body is routes.Signing else {})
    assert body(**fields, release="abc").release == "abc"
    with pytest.raises(ValidationError, match="suite"):
        body(**fields, suite="suite.yaml")
