def test_the_verdict_is_the_score_and_all_of_it_is_kept_for_an_audit(judged):
    def reply(call):
        rude = "fool" in judged.shown(call)
        return judged.verdict("fail" if rude else "pass", "saw [1, 2, ] here", code="Rude", confidence=0.8)

    outcome = judged.run(["Hello", "You fool"], reply, judge={"price": {"input": 1e5, "output": 2e5}})
    assert outcome.run["metrics"]["m"]["score"] == 50
    good, bad = judged.scores()
    assert (good.passed, good.reason, bad.passed, bad.reason) == (True, "meets_rubric", False, "rude")
    assert bad.comment == "saw [1, 2, ] here"
    [call] = [call for call in judged.service.calls if "fool" in call.input]
    assert call.body["temperature"] == 0
    assert (bad.evidence["prompt"], bad.evidence["votes"][0]["reply"]) == (call.input, reply(call))
    assert bad.evidence["confidence"] == 0.8
    assert (bad.usage["calls"], bad.usage["input_tokens"], bad.usage["cost"]) == (1, 10, 2)
