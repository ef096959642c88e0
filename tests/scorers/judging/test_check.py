"""A judge is tried on answers known to be right or wrong."""

import pytest

from support.service import Raw

CORRECTNESS = {"rubric": "correctness"}
EXAMPLES = """
examples:
  - {input: Where is it?, answer: Gladly. It is on its way., label: pass}
  - {input: Where is it?, answer: Look it up yourself., label: fail}
"""


def cases(wrong, count=100):
    return [
        {"reference": f"{n} kettles", "answer": "no idea" if n < wrong else f"It is {n} kettles."} for n in range(count)
    ]


def honest(judged):
    def reply(call):
        answer, reference = judged.shown(call), judged.shown(call, "reference") or "Gladly"
        return judged.verdict("pass" if reference in answer or "a week from delivery" in answer else "fail")

    return reply


def fired(outcome):
    return [each["rule"] for each in outcome.run["comparison"]["rules"] if each["verdict"] != "pass"]


def test_a_sound_judge_costs_six_calls_that_enter_no_score(judged):
    first = judged.run(cases(20), honest(judged), "--name", "old", metric=CORRECTNESS)
    metric = first.run["metrics"]["m"]
    assert (metric["score"], metric["scored"], first.run["judge_usage"]["calls"], first.err.count("judge of")) == (
        80,
        100,
        106,
        0,
    )
    assert judged.run(cases(20), honest(judged), "--against", "old", metric=CORRECTNESS).code == 0
    judged.service.calls.clear()
    for command in (["resume", "old"], ["rescore", "old"], ["run", "suite.yaml", "--reuse", "old"]):
        assert judged.project.cli(*command).code == 0
    assert judged.service.calls == []


@pytest.mark.parametrize(
    ("label", "before", "wrong"), [("pass", None, 45), ("pass", "pass", 45), ("fail", "fail", 100)]
)
def test_a_judge_that_always_says_the_same_is_reported_early_and_caps_the_verdict(judged, label, before, wrong):
    judged.run(cases(20), judged.verdict(before) if before else honest(judged), "--name", "old", metric=CORRECTNESS)
    found = judged.run(cases(wrong), judged.verdict(label), "--against", "old", metric=CORRECTNESS)
    assert (found.code, found.run["status"], "judge_check" in fired(found)) == (3, "complete", True)
    assert "The judge of metric m cannot tell right from wrong" in found.err
    assert found.run["comparison"]["headline"].startswith("The judge of metric m cannot tell right from wrong")
    assert judged.project.cli("gate", "old", "latest").code == 3


def test_a_rubric_that_sees_no_reference_is_tried_on_its_examples_alone(judged):
    judged.project.write("rubric.yaml", judged.rubric + EXAMPLES)
    found = judged.run(cases(0, 5), judged.verdict("pass"))
    tried = sorted(judged.shown(call) for call in judged.service.calls[:2])
    assert (tried, len(judged.service.calls)) == (["Gladly. It is on its way.", "Look it up yourself."], 7)
    assert (found.code, "it passed 1 of 1 answers known to be right, and 1 of 1 known" in found.err) == (0, True)


@pytest.mark.parametrize(("before", "now"), [(None, "pass"), ("fail", "fail")])
def test_with_no_known_answers_the_scores_themselves_give_it_away(judged, before, now):
    def sensible(call):
        return judged.verdict("fail" if judged.shown(call) == "no idea" else "pass")

    judged.run(cases(20), judged.verdict(before) if before else sensible, "--name", "old")
    assert len(judged.service.calls) == 100
    assert "judge_check" in fired(judged.run(cases(45), judged.verdict(now), "--against", "old"))


def test_a_judge_that_wants_more_than_the_bare_reference_is_not_taken_for_broken(judged):
    def strict(call):
        return judged.verdict("pass" if judged.shown(call).startswith("It is") else "fail")

    judged.run(cases(20), strict, "--name", "old", metric=CORRECTNESS)
    assert judged.run(cases(20), strict, "--against", "old", metric=CORRECTNESS).code == 0


def test_a_judge_that_always_prefers_the_first_answer_fails_its_check(judged):
    metrics = {"m": {"scorer": "pairwise"}}
    judged.run(cases(0, 10), judged.verdict("A"), "--name", "old", metrics=metrics)
    assert fired(judged.run(cases(10, 10), judged.verdict("A"), "--against", "old", metrics=metrics)) == ["judge_check"]


def test_a_check_that_gets_no_verdict_stops_nothing(judged):
    def reply(call):
        return judged.verdict("pass") if judged.shown(call).startswith("It is") else Raw(status=400)

    found = judged.run(cases(0, 5), reply, metric=CORRECTNESS)
    assert (found.code, found.run["overall"]["score"]) == (0, 100)
    assert "the judge of metric m gave no verdict" in found.err


def test_a_judge_is_not_blamed_when_the_references_of_other_cases_are_right_too(judged):
    references = ["three days", "72 hours", "half a week", "by Thursday"]
    cases = [{"reference": references[n % 4], "answer": "no idea" if n < 8 else "3 days"} for n in range(40)]

    def sensible(call):
        return judged.verdict("fail" if judged.shown(call) == "no idea" else "pass")

    assert "cannot tell" in judged.run(cases, sensible, "--name", "old", metric=CORRECTNESS).err
    assert judged.run(cases, sensible, "--against", "old", metric=CORRECTNESS).code == 0
