from collections import Counter

import pytest
from openpyxl import load_workbook

from support.reviewing import history, label, label_all, recorded, settled, stored


def queue(project, run="first", *options):
    return project.cli("review", "queue", run, "--json", *options).json


def at_random(found):
    return [item for item in found["items"] if "random" in item["why"]]


def in_order_of_draw(run):
    with stored(run) as (labels, found):
        items = sorted((item for item in labels.queue(found) if item.is_random), key=lambda item: item.rank)
    return [item.model_dump() for item in items]


def test_each_task_gets_a_random_sample_and_disputed_answers(project):
    recorded(project, 600, wrong=range(300), tasks=2)
    found = queue(project)
    assert Counter(item["task"] for item in found["items"]) == {"t0": 100, "t1": 100}
    assert (found["random"], found["disputed"], found["shared"], found["wanted"]) == (100, 100, 20, 220)
    assert {item["probability"] for item in at_random(found)} == {50 / 300}
    for item in found["items"]:
        assert ("low_score" in item["why"]) == (int(item["case_id"][1:]) < 300)
        assert (item["probability"] is None) == ("random" not in item["why"])
    assert {len(item["why"]) for item in at_random(found)} == {1, 2}  # being disputed does not keep an answer out


def test_a_small_task_is_taken_whole(project):
    recorded(project, 70, wrong=range(60))
    assert [item["probability"] for item in queue(project)["items"]] == [1] * 70


def test_drawing_again_extends_the_sample_and_corrects_every_probability(project):
    recorded(project, 200, wrong=range(100))
    small = queue(project, "first", "--per-task", 20)
    assert queue(project, "first", "--per-task", 20) == small | {"added": 0}
    large = queue(project, "first", "--per-task", 80, "--double", 1, "--reviewers", 3)
    assert {item["case_id"] for item in at_random(small)} < {item["case_id"] for item in at_random(large)}
    assert [item["probability"] for item in at_random(large)] == [40 / 200] * 40
    assert {item["reviewers"] for item in large["items"]} == {3}


def test_one_repeat_of_a_case_is_drawn(project):
    recorded(project, 60, repeats=3)
    items = queue(project, "first", "--per-task", 30)["items"]
    assert len({item["case_id"] for item in items}) == 30
    assert {item["repeat"] for item in items} == {1, 2, 3}
    assert {item["probability"] for item in items} == {30 / 60 / 3}


def test_regressions_and_differences_between_models_are_disputed(project):
    project.cases(
        {"id": f"c{n}", "input": str(n), "reference": "y", "old": "yn"[n == 1], "new": "yn"[n == 0]} for n in range(3)
    )
    project.suite(targets={name: {"provider": "recorded", "column": name} for name in ("old", "new")})
    project.cli("run", "suite.yaml", "--name", "both")
    why = {item["case_id"]: item["why"][1:] for item in queue(project, "both/new", "--against", "both/old")["items"]}
    assert why == {"c0": ["regressed", "models_differ", "low_score"], "c1": ["models_differ"], "c2": []}


def test_a_judge_in_doubt_is_disputed(project):
    project.write(
        "judges.py",
        """
        import json

        def kind(case):
            return json.dumps({"label": "pass", "reason": "ok", "confidence": 0.5 if "question 1" in case.input else 1})

        def harsh(case):
            return json.dumps({"label": "fail" if "question 2" in case.input else "pass", "reason": "ok"})
        """,
    )
    judges = {name: {"provider": "python", "function": f"judges.py:{name}"} for name in ("kind", "harsh")}
    good = {"scorer": "judge", "rubric": "correctness", "judge": list(judges)}
    recorded(project, 4, wrong=[3], judges=judges, metrics={"good": good, "correct": {"scorer": "exact"}})
    assert {(item["case_id"], item["metric"]): item["why"][1:] for item in queue(project)["items"]} == {
        ("c0", "good"): [],
        ("c1", "good"): ["low_confidence"],
        ("c2", "good"): ["judges_disagree", "rule_disagrees", "low_score"],
        ("c3", "good"): ["rule_disagrees"],
    }


@pytest.mark.parametrize(
    ("option", "message"),
    [(("--double", 10), "--double must be a number from 0 to 1"), (("--metric", "corect"), "mean 'correct'")],
)
def test_bad_options(project, option, message):
    recorded(project)
    outcome = project.cli("review", "queue", "first", *option)
    assert outcome.code == 2 and message in outcome.err


def test_a_sample_that_is_partly_labelled_counts_from_its_start(project):
    recorded(project, 200)
    queue(project, "first", "--per-task", 50)
    sample = in_order_of_draw("first")
    label_all(project, "first", sample[30::3])  # as if someone had picked these
    assert {verdict.probability for verdict in settled("first").values()} == {None}
    label_all(project, "first", sample[:12])
    chances = {case: verdict.probability for case, verdict in settled("first").items() if verdict.probability}
    assert chances == {item["case_id"]: pytest.approx(12 / 200) for item in sample[:12]}
    label_all(project, "first", sample)
    assert [verdict.probability for verdict in settled("first").values()] == [0.25] * 50


def test_imported_labels_are_random_only_if_declared(project):
    recorded(project)
    rows = [(f"c{n}", "correct", "ann", "pass") for n in range(10)]
    assert label(project, "first", rows).json["random"] == 0
    assert label(project, "first", rows[:8], "--random-sample").json["random"] == 8
    assert Counter(verdict.probability for verdict in settled("first").values()) == {8 / 40: 8, None: 2}


def test_a_declared_sample_can_be_taken_back_for_good(project):
    recorded(project)
    rows = [(f"c{n}", "correct", "ann", "pass") for n in range(10)]
    label(project, "first", rows, "--random-sample")
    project.cli("runs", "export", "first", "--out", "before.zip")
    assert label(project, "first", rows[:6], "--no-random-sample").json["random"] == 0
    assert project.cli("runs", "import", "before.zip").code == 0
    assert Counter(verdict.probability for verdict in settled("first").values()) == {4 / 40: 4, None: 6}
    assert label(project, "first", rows, "--random-sample").json["random"] == 10


def test_disputed_answers_cannot_be_declared_random(project):
    recorded(project, 200, wrong=range(100))
    rows = [(item["case_id"], "correct", "ann", "pass") for item in queue(project)["items"]]
    others = [row for n in range(200) if (row := (f"c{n}", "correct", "ann", "pass")) not in rows]
    for file in (rows, rows + others[:10]):
        outcome = label(project, "first", file, "--random-sample")
        assert outcome.code == 2 and "not drawn at random" in outcome.err
    assert history("first") == []
    assert label(project, "first", rows[:20] + others[:20], "--random-sample").json["random"] == 40
    assert label(project, "first", rows, "--random-sample").code == 2


def test_a_workbook_with_disputed_answers_cannot_be_declared_random(project):
    recorded(project, 12, wrong=range(12))
    queue(project, "first", "--per-task", "10")
    project.cli("review", "export", "first", "--out", "w.xlsx")
    book = load_workbook(project.folder / "w.xlsx")
    for [cell] in book.active["F2:F11"]:
        cell.value = "pass"
    book.save(project.folder / "w.xlsx")
    unnamed = project.cli("review", "import", "first", "w.xlsx").err
    assert unnamed.count("error") == 1 and "w.xlsx:2: the row names no annotator, nor do 9 more" in unnamed
    assert "not drawn at" in project.cli("review", "import", "first", "w.xlsx", "--by", "bo", "--random-sample").err


def test_a_label_carries_over_to_an_identical_answer_only(project):
    first = recorded(project, 3)
    label(project, "first", [("c0", "correct", "ann", "fail"), ("c1", "correct", "ann", "fail")])
    recorded(project, 3, "second", wrong=[1])
    assert {case: (v.passed, v.carried_from) for case, v in settled("second").items()} == {"c0": (False, first["id"])}
    label(project, "second", [("c0", "correct", "ann", "pass"), ("c0", "correct", "bo", "fail")])
    assert settled("second") == {}


def test_a_carried_label_is_asked_for_again_once_the_rubric_is_mended(project):
    project.write("judge.py", "def judge(case):\n    return 'pass'")
    rubric = "metric: m\nscope: s\nlabel_values: [pass, fail]\nfail_rule: [rude]\npass_rule: [{}]"
    suite = {
        "judges": {"main": {"provider": "python", "function": "judge.py:judge"}},
        "metrics": {"correct": {"scorer": "judge", "rubric": "rubric.yaml"}},
    }
    for name, rule in (("first", "polite"), ("same", "polite"), ("mended", "polite and brief")):
        project.write("rubric.yaml", rubric.format(rule))
        recorded(project, 3, name, **suite)
    label_all(project, "first", queue(project)["items"])
    given = [queue(project, run, "--double", 0, "--recheck", 0)["given"] for run in ("same", "mended")]
    assert (given, len(settled("mended"))) == ([3, 0], 3)


@pytest.mark.sqlite_only
def test_labels_and_the_queue_travel_with_the_run(project, monkeypatch):
    recorded(project, 60)
    drawn = queue(project, "first", "--per-task", 20)
    label_all(project, "first", drawn["items"])
    before, home = settled("first"), project.folder / ".gaugeline"
    project.cli("runs", "export", "first", "--out", "run.zip")
    monkeypatch.setenv("GAUGELINE_HOME", str(project.folder / "elsewhere"))
    for _ in range(2):
        assert project.cli("runs", "import", "run.zip").code == 0
        assert (settled("first"), len(history("first"))) == (before, 20)
    label_all(project, "first", queue(project, "first", "--per-task", 30)["items"], by="bo")
    project.cli("runs", "export", "first", "--out", "back.zip")
    monkeypatch.setenv("GAUGELINE_HOME", str(home))
    for archive in ("back.zip", "run.zip"):
        assert project.cli("runs", "import", archive).code == 0
        assert ([each.probability for each in settled("first").values()], len(history("first"))) == ([0.5] * 30, 50)
