def cases(count):
    return [
        {"id": f"c{n}", "input": f"q{n}", "reference": "a", "answer": "a", "task": "ab"[n % 2], "source": "manual"}
        for n in range(count)
    ]


TIERS = {"quick": {"per_task": 20}, "core": {"per_task": 60}}


def asked(project, *options):
    outcome = project.cli("run", "suite.yaml", *options)
    assert outcome.code == 0, outcome.out + outcome.err
    return {line["case_id"] for line in project.answers()}


def test_tiers_are_nested_and_stay_stable_when_cases_are_added_or_reordered(project):
    project.cases(cases(400))
    project.suite(tiers=TIERS)
    quick, core, full = (asked(project, "--tier", tier) for tier in ("quick", "core", "full"))
    assert (len(quick), len(core), len(full)) == (40, 120, 400) and quick < core < full
    project.cases(cases(440)[::-1])
    later = asked(project, "--tier", "quick")
    assert len(later) == 40 and later & full <= quick and len(later & quick) >= 30


def test_a_quick_run_pairs_with_a_full_baseline_and_can_pass(project):
    project.cases(cases(400))
    project.suite(tiers=TIERS)
    project.cli("run", "suite.yaml", "--name", "full")
    outcome = project.cli("run", "suite.yaml", "--tier", "quick", "--against", "full", "--json")
    comparison = outcome.run["comparison"]
    assert (outcome.code, comparison["paired"], comparison["removed"]) == (0, 40, [])
    assert "Did you mean 'quick'?" in project.cli("run", "suite.yaml", "--tier", "quik").err


def test_a_tier_holds_variants_and_the_cases_that_a_rule_counts(project):
    variants = [
        case | {"id": f"v{case['id']}", "input": "?" + case["input"], "parent": case["id"]} for case in cases(400)
    ]
    complaints = [{**cases(1)[0], "id": f"b{n}", "input": f"b{n}", "source": "backflow"} for n in range(30)]
    project.cases(cases(400) + variants + complaints)
    project.suite(tiers=TIERS, gate=[{"where": {"source": "backflow"}, "max_failed": 0}])
    quick = asked(project, "--tier", "quick")
    assert {f"b{n}" for n in range(30)} <= quick and len(quick) <= 30 + 80
    assert {each[1:] for each in quick if each[0] == "v"} == {each for each in quick if each[0] == "c"}


def test_a_case_in_both_a_frozen_and_a_rolling_version_is_asked_once(project):
    project.cases(cases(10))
    project.suite()
    project.cli("run", "suite.yaml")
    project.cases(cases(14))
    project.suite(dataset=["cases.jsonl", "cases@1"])
    run = project.cli("run", "suite.yaml", "--json").run
    assert (run["cases"], run["datasets"]) == (14, ["cases@2", "cases@1"])
