import pytest

import gaugeline
from gaugeline.scorers.judging.rubric import built_in_names, built_in_rubric


def with_labels(judged, labels):
    judged.project.write("rubric.yaml", judged.rubric.replace("[pass, fail]", labels))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("[不通过, 通过]", {"PASS": (1, True), "不通过": (0, False)}),
        ("[0, 1]", {"1": (1, True), "fail": (0, False)}),
        ("[1, 2, 3, 4, 5]", {"4.0": (0.75, True), "3": (0.5, False), "6": (None, None), "pass": (None, None)}),
        ("[1, 2, 3]\npass_at: 2", {"2": (0.5, True)}),
        ("[pass, partial, fail, unsure]", {"部分通过": (0.5, False), "unsure": (None, None)}),
        ("{好: 1, 中: 0.6, 差: 0}", {"中": (0.6, True), "差": (0, False)}),
    ],
)
def test_scales(judged, labels, expected):
    with_labels(judged, labels)
    judged.run(list(expected), lambda call: judged.verdict(judged.shown(call)))
    assert [(score.value, score.passed) for score in judged.scores()] == list(expected.values())


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("pass_rule", "pass_rules", "rubric.yaml:4: the rubric has no key 'pass_rules'"),
        ("[pass, fail]", "[good, bad]", "rubric.yaml:3: the rubric: label_values: say what 'good' is worth"),
        ("[pass, fail]", "[pass, 通过]", "one must fail"),
        ("[pass, fail]", "[pass, Pass, fail]", "appears twice"),
        ("[pass, fail]", "pass/fail", "rubric.yaml:3: the rubric: label_values: should be a list"),
        ("[pass, fail]", "{a: 5, b: 0}", "worth from 0 to 1"),
        ("[It is friendly.]", "[]", "rubric.yaml:4: "),
        ("[It is friendly.]", "\n  - [a, b]", "rubric.yaml:5: "),
        ("reasons", "examples:\n- answer: x\n  label: pas\nreasons", "rubric.yaml:8: the rubric: the example's label"),
        ("scope: ", "scope: {", "not valid YAML"),
    ],
)
def test_a_faulty_rubric_is_told_by_line(judged, old, new, said):
    judged.project.write("rubric.yaml", judged.rubric.replace(old, new))
    outcome = judged.run(["a"], "")
    assert outcome.code == 2
    assert said in outcome.err


def test_a_rubric_as_people_type_it(judged):
    typed = judged.rubric.replace("[It is friendly.]", "\n  - Tone: friendly\n  -") + "tie_breaker:\nexamples:\n"
    judged.project.write("rubric.yaml", typed.replace("\n", "\r\n").encode("utf-8-sig"))
    assert judged.run(["a"], judged.verdict("pass")).code == 0
    assert "\n- Tone: friendly\n\n" in judged.service.calls[0].input


@pytest.mark.parametrize("name", built_in_names())
def test_a_built_in_rubric_says_the_same_in_both_languages(name):
    def shape(rubric):
        examples = [rubric.scale.find(example.label).value for example in rubric.examples]
        labels = [(label.value, label.passed) for label in rubric.scale.labels]
        rules = len(rubric.pass_rule), len(rubric.fail_rule)
        return rubric.metric, rubric.needs, rubric.shows_reference, list(rubric.reasons), labels, examples, rules

    english, chinese = built_in_rubric(name, "en"), built_in_rubric(name, "zh")
    assert (english.written_in, chinese.written_in) == ("en", "zh")
    assert shape(english) == shape(chinese)


def test_a_built_in_rubric_speaks_each_case_s_language(judged):
    cases = [
        {"input": "iPhone 15 Pro 能退吗？", "answer": "Yes"},
        {"input": "What does 退货 mean here?", "answer": "退"},
    ]
    judged.run(cases, judged.verdict("pass"), metric={"rubric": "relevance"})
    assert ["篇幅不加分" in score.evidence["prompt"] for score in judged.scores()] == [True, False]
    judged.run(cases, judged.verdict("pass"), metric={"rubric": "relevance", "language": "zh"})
    assert ["篇幅不加分" in score.evidence["prompt"] for score in judged.scores()] == [True, True]


def test_a_copy_judges_as_the_built_in_one_does_and_is_never_overwritten(judged):
    copy = ("rubric", "copy", "grounding", "--out", "rubrics/mine.yaml", "--language", "zh")
    assert judged.project.cli(*copy).code == 0
    assert judged.project.cli(*copy).code == 2
    for metric in ({"rubric": "rubrics/mine.yaml"}, {"rubric": "grounding", "language": "zh"}):
        judged.run(["a"], judged.verdict("pass"), metric=metric)
    first, second = (call for call in judged.service.calls if judged.shown(call) == "a")
    assert first.input == second.input
    listed = judged.project.cli("rubric", "list", "--json").json["rubrics"]
    assert listed == gaugeline.list_rubrics().model_dump()["rubrics"]
    assert all(each["metrics"] for each in listed)


def test_a_task_tree_names_built_in_metrics(judged):
    names = "instruction_following factual_grounding citation_correctness refusal_appropriateness schema_validity"
    names = [*names.split(), "field_semantics", "missing_field_handling"]
    keys = {"task_tree": {"form": {"capabilities": names}}, "metrics": None}
    run = judged.run([{"answer": '{"city": "Leeds"}', "context": ["x"]}], judged.verdict("pass"), **keys).run
    scores = {name: figure["score"] for name, figure in run["metrics"].items()}
    assert scores == dict.fromkeys(names, 100) | {"citation_correctness": 0}
    assert sum(judged.shown(call) == '{"city": "Leeds"}' for call in judged.service.calls) == 4
    outcome = judged.run(["a"], "", judges=None, **keys)
    line = (judged.project.folder / "suite.yaml").read_text().splitlines().index("    capabilities:") + 1
    assert f"suite.yaml:{line}: the rubric 'grounding' needs a judge, and the suite has none" in outcome.err


def test_with_no_judge_three_built_in_metrics_use_rules(judged):
    names = ["instruction_following", "field_semantics", "missing_field_handling"]
    form = {"reference": '{"city": "Leeds", "phone": null}', "checks": ["no markdown"]}
    answers = ['{"city": "Leeds"}', '{"city": "York"}', '{"city": "Leeds", "phone": "1"}', "**Which** city?"]
    keys = {"task_tree": {"form": {"capabilities": names}}, "metrics": None, "judges": None}
    assert judged.run([form | {"answer": answer} for answer in answers], "", **keys).code == 0
    assert [[score.reason for score in judged.scores(name)] for name in names] == [
        ["followed", "followed", "followed", "markdown"],
        ["match", "wrong_value", "match", "no_fields"],
        ["match", "match", "extra_field", "match"],
    ]
    assert [score.value for score in judged.scores(names[2])] == [1, 1, 0, 1]
