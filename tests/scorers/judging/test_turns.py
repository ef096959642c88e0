APP = """
def answer(case):
    return {"one": "1", "two": "2", "three": "wrong", "mute": " "}[case.input]
"""
TALKER = {"targets": {"app": {"provider": "python", "function": "app.py:answer"}}}
TALK = {"input": "one", "followups": ["two", "three"], "reference": "3", "reference_1": "1", "reference_2": 2}


def test_each_turn_has_its_own_reference(judged):
    judged.project.write("app.py", APP)
    metrics = {str(turn): {"scorer": "exact", "turn": turn} for turn in (1, 2, "last", "all")}
    cases = [TALK, {"input": "one", "reference": "1"}, {"input": "one", "followups": ["mute"], "reference_1": "1"}]
    outcome = judged.run(cases, "", metrics=metrics, **TALKER)
    assert outcome.code == 0, outcome.err
    values = {name: [round(score.value, 2) for score in judged.scores(name)] for name in metrics}
    assert values == {"1": [1, 1, 1], "2": [1], "last": [0, 1], "all": [0.67, 1, 1]}
    assert judged.scores("all")[0].comment.startswith("turn 3: ")
    assert len(set(judged.latest().signatures.values())) == 4


def test_a_judge_sees_the_conversation_up_to_the_turn(judged):
    judged.project.write("app.py", APP)
    run = judged.run([TALK], judged.verdict("pass"), metric={"turn": "all"}, **TALKER).run
    shown = [[judged.shown(call, tag) for tag in ("turns", "input", "answer")] for call in judged.service.calls]
    assert shown == [
        [None, "one", "1"],
        ["[user] one\n[assistant] 1", "two", "2"],
        ["[user] one\n[assistant] 1\n[user] two\n[assistant] 2", "three", "wrong"],
    ]
    assert run["judge_usage"]["calls"] == 3
    judged.run([TALK], judged.verdict("pass"), **TALKER)
    assert judged.service.calls[3].input == judged.service.calls[2].input


def test_a_perturbed_variant_feeds_no_ordinary_metric(judged):
    variants = [{"answer": "b", "parent": "c0", "tags": ["perturbed"]}, {"answer": "c", "parent": "c0"}]
    judged.run(["a", *variants], judged.verdict("pass"))
    assert sorted(judged.shown(call) for call in judged.service.calls) == ["a", "c"]
