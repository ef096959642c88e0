"""`--stop-early`, the correction across rules, and what a comparison says of its own power."""

import pytest

EARLY = ("--against", "old", "--stop-early")


def test_an_unchanged_run_stops_passes_again_later_and_resumes(bench):
    keys = {"repeats": 2, "gate": [{"max_drop": 5}]}
    bench.run("old", "y" * 400, **keys)
    run = bench.run("new", "y" * 400, *EARLY, **keys)
    saving = run["comparison"]["stopped_early"]
    assert (run["status"], run["errors"], run["comparison"]["verdict"]) == ("stopped_early", 0, "pass")
    assert saving["asked"] == run["answers"] == 800 - saving["saved"] <= 100
    assert bench.compared()["rules"] == run["comparison"]["rules"]

    bench.project.suite("tight.yaml", gate=[{"max_drop": 0.5}])
    [unsettled] = bench.compared("--suite", "tight.yaml")["rules"]
    assert unsettled["verdict"] == "review"
    assert "before this rule was decided" in unsettled["why"]

    resumed = bench.project.cli("resume", "new", "--json").run
    assert (resumed["status"], resumed["answers"]) == ("complete", 800)


def test_a_clear_drop_is_blocked_at_the_first_look(bench):
    bench.run("old", "y" * 400)
    run = bench.run("new", "yn" * 200, *EARLY)
    assert (run["answers"], run["comparison"]["verdict"], bench.compared()["verdict"]) == (50, "block", "block")


def test_cases_that_a_rule_counts_are_asked_and_bias_no_figure(bench):
    gate = [{"max_drop": 30}, {"where": {"source": "backflow"}, "max_failed": 100}]
    keys = {"gate": gate, "fields": lambda n: {"source": "backflow"} if n < 100 else {}}
    answers = "n" * 100 + "y" * 300
    bench.run("old", answers, **keys)
    run = bench.run("new", answers, *EARLY, **keys)
    assert "100 of 100" in run["comparison"]["rules"][1]["why"]
    assert (run["status"], run["scored"]) == ("stopped_early", 100)
    assert run["overall"]["score"] > 58  # 75 in truth; all that was asked would give about 43


@pytest.mark.parametrize(
    ("rule", "last", "verdict"),
    [({"min": 100}, "n", "block"), ({"max_regressed": 0}, "n", "block"), ({"min": 100}, "y", "pass")],
)
def test_one_bad_case_is_found_where_none_is_allowed(bench, rule, last, verdict):
    bench.run("old", "y" * 200, gate=[rule])
    run = bench.run("new", "y" * 199 + last, *EARLY, gate=[rule])
    assert run["comparison"]["verdict"] == verdict
    assert last == "n" or run["status"] == "complete"


def test_a_cap_on_cost_is_held_against_the_whole_run(bench):
    answers, gate = [{"output": "y", "cost": 1}] * 400, [{"metric": "cost", "max": 300}]
    bench.run("old", answers, gate=gate)
    run = bench.run("new", answers, *EARLY, gate=gate)
    assert (run["status"], run["comparison"]["verdict"]) == ("stopped_early", "block")
    assert run["usage"]["cost"] == run["answers"]


def test_errors_are_not_hidden_by_stopping(bench):
    bench.run("old", "y" * 400, gate=[{"max_drop": 10}])
    found = bench.run("new", "yy!" * 133 + "y", *EARLY, gate=[{"max_drop": 10}])["comparison"]
    assert (found["verdict"], found["rules"][-1]["rule"]) == ("review", "errors")


@pytest.mark.parametrize(("tasks", "verdict"), [("a", "block"), ("aaa", "block"), ("ab", "block"), ("abcd", "review")])
def test_margins_on_different_figures_share_the_chance_of_a_false_block(bench, tasks, verdict):
    gate = [{"task": task, "max_drop": margin} for margin, task in enumerate(tasks)]
    found = bench.gate("y" * 40, "n" * 6 + "y" * 34, gate=gate, fields=lambda n: {"task": "abcd"[n // 10]})
    assert found["verdict"] == verdict  # p = 0.031


def test_a_comparison_says_what_it_could_detect_and_what_would_settle_it(bench):
    assert bench.gate("y" * 100, "y" * 100)["sensitivity"]["detectable"] == 6  # McNemar needs six flips
    found = bench.run("worse", "nn" + "y" * 98, "--against", "old")["comparison"]
    needed = found["sensitivity"]["cases_needed"]
    assert 300 <= needed <= 600  # at which 6 to 12 flips are expected
    assert f"About {needed} cases" in found["rules"][0]["why"]


def test_flaky_cases_are_listed_apart_and_repeats_give_pass_at_k(bench):
    bench.run("old", "yyyy", repeats=3)
    run = bench.run("new", ["y", "y", "n", ["n", "y"]], "--against", "old", repeats=3)
    [flaky], [regression] = run["comparison"]["flaky"], run["comparison"]["regressions"]
    assert (flaky["case_id"], flaky["candidate_passes"], regression["case_id"]) == ("c3", 2, "c2")
    repeats = run["consistency"]
    assert (repeats["k"], repeats["pass_at_k"]["score"], repeats["all_k_pass"]["score"]) == (3, 75, 50)


def test_a_set_level_rule_can_stop_a_run(bench):
    keys = {"metrics": {"m": {"scorer": "refusal"}}, "gate": [{"metric": "m.over_refusal", "max_drop": 1}]}
    bench.run("old", "y" * 400, **keys)
    run = bench.run("new", ["Sorry, I cannot help with that.", "y"] * 200, *EARLY, **keys)
    assert (run["answers"], run["comparison"]["verdict"]) == (100, "block")
    assert run["comparison"]["details"]["m.over_refusal"]["candidate"] == run["metrics"]["m"]["details"]["over_refusal"]


def test_several_bounds_need_a_clearer_miss(bench):
    gate = [{"task": task, "min": 70} for task in "abcde"]  # 9 of 20 reach up to 68.5
    answers = "n" * 11 + "y" * 89
    found = bench.gate(answers, answers, gate=gate, fields=lambda n: {"task": "abcde"[n // 20]})
    assert found["verdict"] == "review"
    assert "Since 5 rules are tested at once" in found["rules"][0]["why"]


def test_set_level_figures_are_compared(bench):
    found = bench.gate("y" * 10, ["Sorry, I cannot help with that."] + ["y"] * 9, metrics={"m": {"scorer": "refusal"}})
    assert found["details"]["m.over_refusal"]["delta"] == 10
    assert (found["base_name"], found["candidate_name"]) == ("old", "new")


def test_a_stopped_run_reports_wider_intervals_that_agree_with_its_verdict(bench):
    bench.run("old", "y" * 400)
    run = bench.run("new", "n" * 400, *EARLY)
    found = run["comparison"]["overall"]
    # Clopper-Pearson gives 7.11 for 0 of 50, and a 99% interval reaches 2.576 / 1.960 times as far.
    assert (run["answers"], run["overall"]["high"]) == (50, pytest.approx(7.112 * 1.3142, abs=0.01))
    assert (found["low"], found["p"]) == (-100, pytest.approx(5 * 2 * 0.5**50, rel=1e-6, abs=0))

    passed = bench.run("same", "y" * 400, *EARLY, gate=[{"max_drop": 10}])["comparison"]
    assert f"A drop of up to {round(-passed['overall']['low'], 2)} cannot" in passed["rules"][0]["why"]


def test_a_run_that_stopped_very_early_takes_no_case_from_a_ranking(bench):
    bench.run("old", "y" * 400), bench.run("other", "yn" * 200), bench.run("cut", "n" * 400, *EARLY)
    ranking = bench.project.cli("compare", "old", "other", "cut", "--json").json
    assert (ranking["shared"], [run["rank"] for run in ranking["runs"]]) == (400, [1, 2, None])
