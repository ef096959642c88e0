import json
import re

import pytest
from sklearn.metrics import cohen_kappa_score

from support.labelling import RUBRIC, answer_of, judged_run, kind_judge, label_truly
from support.reviewing import label, recorded
from support.service import Service

ANSWERS = [answer_of(n) for n in range(200)]


@pytest.fixture
def judge():
    with Service(kind_judge) as service:
        yield service


@pytest.fixture
def labelled(project, judge):
    """The judge passes 80 where people pass 70. The first 60 cases are labelled, as a random sample."""
    judged_run(project, judge, "first", ANSWERS)
    label_truly(project, "first", ANSWERS, range(60), "--random-sample")
    judge.calls.clear()


def audit(project, run="first", metric="good"):
    return project.cli("judge", "audit", run, "--json").json["metrics"][metric]


def test_the_audit_measures_and_corrects_the_judge(project, labelled, judge):
    found = audit(project)
    people, said = [n % 10 > 2 for n in range(60)], [n % 10 not in (1, 2) for n in range(60)]
    assert (found["labelled"], found["basis"], found["accuracy"]) == (60, "random", 0.9)
    assert found["kappa"] == pytest.approx(cohen_kappa_score(people, said))
    assert found["confusion"] == {"both_pass": 42, "both_fail": 12, "too_kind": 6, "too_harsh": 0}
    assert (found["raw"]["score"], found["corrected"]["score"]) == pytest.approx((80, 70))
    assert found["labels_alone"]["low"] < found["corrected"]["low"] < 70 < found["corrected"]["high"]
    assert found["length"]["favours"] == "long"
    assert (found["confidence"]["informative"], found["confidence"]["auroc"]) == (True, 1)
    assert {miss["case_id"] for miss in found["misses"]} == {f"c{n}" for n in range(0, 60, 10)}
    shown = project.cli("judge", "audit", "first").out
    assert all(text in shown for text in ("70.0 [", "6 of 18", "It favours long answers"))
    assert not judge.calls


def test_picked_labels_never_enter_the_corrected_score(project, labelled):
    before = audit(project)
    label_truly(project, "first", ANSWERS, range(60, 200, 10))
    found = audit(project)
    assert (found["corrected"], found["random"]) == (before["corrected"], before["random"])
    assert (found["labelled"], found["basis"]) == (74, "mixed")
    assert (found["picked"]["labelled"], found["picked"]["accuracy"]) == (14, 0)


def test_without_random_labels_nothing_is_corrected(project, judge):
    judged_run(project, judge, "first", ANSWERS[:60])
    assert (audit(project)["labelled"], audit(project)["kappa"]) == (0, None)
    label_truly(project, "first", ANSWERS, range(40))
    assert (audit(project)["basis"], audit(project)["corrected"]["score"]) == ("picked", None)
    assert "gaugeline review queue" in project.cli("judge", "audit", "first").out


def test_a_label_on_identical_repeats_counts_once(project):
    recorded(project, 40, repeats=3)
    rows = [(f"c{n}", "correct", "ann", "pass" if n % 4 else "fail") for n in range(20)]
    label(project, "first", rows)
    assert audit(project, metric="correct")["labelled"] == 20
    said = " ".join(project.cli("judge", "audit", "first").out.split())
    assert "--metric correct" in said and "again with --random-sample" in said
    label(project, "first", rows, "--random-sample")
    found = audit(project, metric="correct")
    assert (found["labelled"], found["basis"], found["accuracy"], len(found["misses"])) == (20, "random", 0.75, 5)


def test_answers_that_wait_for_adjudication_stay_in_the_corrected_score(project):
    recorded(project, 40, gate=[{"metric": "correct", "min_kappa": 0.6}])
    rows = [(f"c{n}", "correct", who, int(who == "ann" or n >= 10)) for n in range(25) for who in ("ann", "bo")]
    label(project, "first", rows, "--random-sample")
    found = audit(project, metric="correct")
    assert found["corrected"]["score"] == pytest.approx(80)  # ann passes all, and bo 60%
    assert (found["sampled"], found["labelled"], found["random"]["labelled"]) == (25, 15, 15)
    assert "10 random answers, left out" in project.cli("judge", "audit", "first").out
    assert "label: 15, of at least 20" in project.cli("gate", "first", "first", "--json").json["rules"][0]["why"]


def test_only_the_failures_of_a_random_sample_are_no_sample(project, judge):
    judged_run(project, judge, "first", ANSWERS)
    items = project.cli("review", "queue", "first", "--per-task", 100, "--random", 1, "--json").json["items"]
    drawn = [int(item["case_id"][1:]) for item in items]
    label_truly(project, "first", ANSWERS, [n for n in drawn if n % 10 < 4])
    assert audit(project)["corrected"]["score"] is None
    label_truly(project, "first", ANSWERS, drawn)
    assert audit(project)["sampled"] == 100


def test_a_confidence_that_never_varies_means_nothing(project, judge):
    judge.reply = lambda call: json.dumps(json.loads(kind_judge(call)) | {"confidence": 0.99})
    judged_run(project, judge, "first", ANSWERS[:60])
    label_truly(project, "first", ANSWERS, range(60))
    found = audit(project)["confidence"]
    assert (found["informative"], found["auroc"], found["accuracy"]) == (False, 0.5, 0.9)


def test_long_answers_that_are_better_show_no_bias(project, judge):
    answers = [f"fine {n} " + "word " * (20 + n) if n % 2 else f"bad {n}" for n in range(40)]
    judged_run(project, judge, "first", answers)
    label_truly(project, "first", answers, range(40))
    assert audit(project)["length"]["favours"] is None


def teach(project, *options):
    return project.cli("judge", "examples", "first", "--metric", "good", "--rubric", "good.yaml", "--json", *options)


def test_a_rubric_is_taught_tried_and_adopted(project, database, labelled, judge):
    taught = teach(project, "--limit", 1).json
    assert (taught["added"], taught["left"]) == (["c0"], 5)
    assert (project.folder / "good.yaml").read_text().startswith(RUBRIC)

    assert project.cli("judge", "try", "suite.yaml", "--estimate", "--json").json["forecast"]["main"]["calls"] == 60
    assert not judge.calls
    found = project.cli("judge", "try", "suite.yaml", "--json").json["metrics"]["good"]
    beside = found["beside"]
    assert (found["gold"], found["examples"], found["labelled"], found["accuracy"]) == (60, 1, 59, 1)
    assert (beside["in_use"]["labelled"], beside["in_use"]["confusion"]["too_kind"]) == (59, 5)
    assert (beside["fixed"], beside["broken"]) == (["c10", "c20", "c30", "c40", "c50"], [])
    assert beside["p"] == pytest.approx(2 / 2**5)
    assert "It fixes 5 cases and breaks 0" in project.cli("judge", "try", "suite.yaml").out
    assert len(judge.calls) == 60
    assert audit(project)["accuracy"] == 0.9  # the run's own verdicts stand

    project.cli("rescore", "first", "--suite", "suite.yaml", "--name", "second")
    found = audit(project, "second")
    assert (found["labelled"], found["examples"], found["accuracy"]) == (59, 1, 1)
    assert [(each["accuracy"], each["current"]) for each in found["history"]] == [(0.9, False), (1, True)]
    assert len({each["rubric_version"] for each in found["history"]}) == 2
    assert "judge and rubric in use" in project.cli("judge", "try", "suite.yaml").out


def test_a_trial_keeps_to_its_budget_and_goes_on_later(project, labelled, judge):
    project.write("good.yaml", RUBRIC + "tie_breaker: Be strict.\n")
    stopped = project.cli("judge", "try", "suite.yaml", "--max-tokens", 800)
    assert (stopped.code, 0 < len(judge.calls) < 60) == (1, True), stopped.err
    assert project.cli("judge", "try", "suite.yaml", "--json").json["metrics"]["good"]["labelled"] == 60
    assert len(judge.calls) == 60


def test_a_trial_needs_labels_and_finds_them_under_another_name(project, labelled, judge):
    project.write("other.yaml", (project.folder / "suite.yaml").read_text().replace("name: test", "name: next"))
    refused = project.cli("judge", "try", "other.yaml")
    assert (refused.code, "--against" in refused.err) == (2, True)
    assert project.cli("judge", "try", "other.yaml", "--against", "first", "--json").json["suite"] == "test"
    assert "Did you mean 'good'" in project.cli("judge", "try", "suite.yaml", "--metric", "goof").err


LAYOUTS = [
    "examples:\n",
    "examples: []  # none yet\n",
    "examples: [{answer: hello, label: pass}]\n",
    "examples:\n- answer: |\n    hello\n    there\n  label: pass  # sure\n\n# Last of all.\ntie_breaker: Be strict.",
    "examples:\n    - label: pass\n      answer: |\n        hello\n# Last of all.\ntie_breaker: Be strict.\n",
]


def test_examples_leave_the_rest_of_the_file_as_it_was(project, judge):
    from gaugeline.scorers.judging.rubric import read_rubric

    answers = ['flawed: "退款" # 007\n\n  - {x}\u2028😀 ', "flawed " + "x" * 5000, "fine"]
    judged_run(project, judge, "first", answers)
    label_truly(project, "first", answers, range(3))
    for layout in LAYOUTS:
        for ending in ("\n", "\r\n"):
            path = project.write("good.yaml", (RUBRIC + layout).replace("\n", ending).encode())
            taught = teach(project).json
            assert (taught["added"], taught["unfit"]) == (["c0"], ["c1"])
            added = read_rubric(path).examples[-1]
            assert (added.input, added.answer, added.label) == ("question 0", answers[0], "fail")
            text = path.read_bytes().decode()
            assert all(comment + ending in text for comment in re.findall("#.*", RUBRIC + layout))
    assert teach(project).json["added"] == []
    assert teach(project, "--case", "c2").code == 2

    inline = b"{metric: m, scope: s, label_values: [pass, fail], pass_rule: p, fail_rule: f}"
    path = project.write("good.yaml", inline)
    assert (teach(project).code, path.read_bytes()) == (2, inline)


# Correct, correct when swapped, same winner both ways, picked the first shown, and kappa with the gold label.
LLMBAR = {
    "GPT-4/Vanilla": (347, 361, 389, 429, 0.6565),
    "GPT-4/CoT": (340, 341, 374, 438, 0.6231),
    "ChatGPT/Vanilla": (170, 165, 276, 542, -0.1837),
    "LLaMA2/Vanilla": (185, 185, 314, 468, -0.1143),
    "Falcon/Vanilla": (233, 240, 174, 650, 0.1203),
}


@pytest.mark.parametrize("name", LLMBAR)
def test_the_figures_of_real_judges_are_reproduced(project, reference_data, name):
    folder = reference_data / "llmbar"
    pairs, rows = (
        list(map(json.loads, (folder / f"{file}.jsonl").read_bytes().splitlines())) for file in ("pairs", "judgements")
    )
    recorded = {row["id"]: row for row in rows if row["judge"] == name}
    shown_first = {pair["id"]: pair["output_1"] for pair in pairs}

    def replay(call):
        pair = re.search(r"\[pair (\S+)\]", call.input)[1]
        first = re.search(r"<answer-A-\w+>\n(.*)\n</answer-A-", call.input, re.S)[1]
        return recorded[pair]["reply" if first.strip() == shown_first[pair].strip() else "reply_swapped"]

    project.cases(
        {"id": p["id"], "input": f"[pair {p['id']}] {p['input']}", "answer": p["output_1"], "reference": p["output_2"]}
        for p in pairs
    )
    with Service(replay) as service:
        project.suite(judges={"main": service.target(stream=False)}, metrics={"better": {"scorer": "pairwise"}})
        project.cli("run", "suite.yaml", "--name", "first")
    gold = [(pair["id"], "better", "authors", "pass" if pair["label"] == 1 else "fail") for pair in pairs]
    assert label(project, "first", gold, "--random-sample").code == 0

    found = audit(project, metric="better")["position"]
    right = [found[order]["confusion"] for order in ("as_given", "swapped")]
    counts = (*(each["both_pass"] + each["both_fail"] for each in right), found["same_winner"], found["picked_first"])
    assert (*counts, round(found["as_given"]["kappa"], 4)) == LLMBAR[name]
    published = json.loads((folder / "expected.json").read_bytes())[name].values()
    assert found["correct_both"] == sum(subset["correct_both"] for subset in published)


def test_two_long_answers_are_too_few_to_show_a_bias(project, judge):
    judged_run(project, judge, "first", ANSWERS[:20])
    label_truly(project, "first", ANSWERS, range(20))
    found = audit(project)["length"]
    assert (found["favours"], found["p"]) == (None, pytest.approx(1 / 15, abs=0.015))  # 2 of the 6 bad answers
