PAIRWISE = {"scorer": "pairwise"}


def prefers_good(judged):
    def reply(call):
        first, second = ("good" in judged.shown(call, f"answer-{side}") for side in "AB")
        return judged.verdict("tie" if first == second else "A" if first else "B")

    return reply


def test_against_the_reference_in_both_orders(judged):
    pairs = [("good", "bad"), ("bad", "good"), ("good", "good too"), ("same", "same")]
    cases = [{"answer": answer, "reference": reference} for answer, reference in pairs]
    # The order of the cases decides which answers the judge is checked on, and so how many.
    outcome = judged.run([*cases, "no reference"], prefers_good(judged), metrics={"m": PAIRWISE}, seed=1)
    metric = outcome.run["metrics"]["m"]
    found = [(score.value, score.passed, score.reason) for score in judged.scores()]
    assert found == [(1, True, "won"), (0, False, "lost"), (0.5, True, "tied"), (0.5, True, "tied")]
    assert metric["details"] == {"wins": 25, "ties": 50, "losses": 25, "order_dependent": 0}
    assert len(judged.service.calls) == 6 + 6  # and three wrong answers, to check the judge
    assert not any(judged.shown(call, "reference") for call in judged.service.calls)


def test_a_judge_that_always_picks_the_first_gives_a_tie(judged):
    run = judged.run([{"answer": "a", "reference": "b"}], judged.verdict("A"), metrics={"m": PAIRWISE}).run
    assert (run["overall"]["score"], run["metrics"]["m"]["details"]["order_dependent"]) == (50, 100)


def test_one_order_is_not_enough(judged):
    def reply(call):
        return judged.verdict("A") if judged.shown(call, "answer-A") == "x" else "hm"

    judged.run([{"answer": "x", "reference": "y"}], reply, metrics={"m": PAIRWISE})
    assert [(score.value, score.reason) for score in judged.scores()] == [(None, "judge_unreadable")]


def test_against_a_run_which_is_pinned_and_must_have_been_asked_the_same(judged):
    old = judged.run(["bad", "good", "bad"], "", metrics={"m": {"scorer": "contains", "value": "good"}}).run
    cases = ["good", "bad", {"input": "changed", "answer": "good"}, "good"]
    judged.run(cases, prefers_good(judged), metrics={"m": PAIRWISE | {"against": "latest"}})
    assert [score.reason for score in judged.scores()] == ["won", "lost", "nothing_to_compare", "nothing_to_compare"]
    assert judged.latest().suite.metrics["m"].options["against"] == old["id"]
    outcome = judged.run(cases, "", metrics={"m": PAIRWISE | {"against": "prod"}})
    assert (outcome.code, "there is no run or baseline 'prod'" in outcome.err) == (2, True)
