import csv

from pytest import approx
from statsmodels.stats.contingency_tables import mcnemar

TWO_METRICS = {name: {"scorer": "contains", "value": name} for name in "ab"}


def ids(changes):
    return [change["case_id"] for change in changes]


def recorded(project, name, cases, file="cases.jsonl", **suite):
    project.cases(cases, file)
    project.suite(**{"dataset": file} | suite)
    assert project.cli("run", "suite.yaml", "--name", name).code == 0


def case(id, **fields):
    return {"id": id, "input": f"q {id}", "reference": "y", "answer": "y"} | fields


def test_banking77(bench, reference_data):
    questions, predictions = (
        list(csv.DictReader((reference_data / "banking77" / name).read_text().splitlines(keepends=True)))
        for name in ("test.csv", "predictions.csv")
    )
    for name, model in (("old", "naive_bayes"), ("new", "svm")):
        rows = zip(questions, predictions, strict=True)
        cases = [case(p["row"], input=q["text"], reference=q["category"], answer=p[model]) for q, p in rows]
        recorded(bench.project, name, cases)
    found = bench.compared()
    assert (found["paired"], found["improved"], found["regressed"], found["verdict"]) == (3080, 394, 66, "pass")
    assert found["overall"]["delta"] == approx(10.6494, abs=5e-5)
    assert found["overall"]["p"] == approx(mcnemar([[0, 66], [394, 0]], exact=True).pvalue, rel=1e-6, abs=0)


def test_only_steady_flips_count(bench):
    found = bench.gate(["y", "y", ["y", "n"], "n", "n"], ["n", ["y", "n"], "n", "y", ["y", "n"]], repeats=2)
    assert (ids(found["regressions"]), ids(found["improvements"])) == (["c0"], ["c3"])


def test_a_failing_case_that_loses_another_metric_is_listed_apart(bench):
    gate = [{"max_regressed": 1}, {"metric": "a", "max_regressed": 1}]
    found = bench.gate(["a b", "a", "a"], ["b", "b", "a"], metrics=TWO_METRICS, gate=gate)
    assert (ids(found["regressions"]), ids(found["worsened"])) == (["c0"], ["c1"])
    assert list(found["worsened"][0]["reasons"]) == ["a"]
    assert [rule["verdict"] for rule in found["rules"]] == ["pass", "block"]


def test_an_error_on_one_side_is_left_out_of_both(bench):
    overall = bench.gate("yyn!", "y!yy")["overall"]
    assert (overall["base"], overall["candidate"], overall["cases"]) == (50, 100, 2)


def test_cases_pair_by_id_and_content(bench):
    recorded(bench.project, "old", [case("same"), case("retagged", note="a"), case("edited"), case("gone")])
    retagged = case("retagged", tags=["x"], note="b", answer="n", kind="positive", reference=["y"])
    recorded(bench.project, "new", [case("new"), case("edited", reference="n"), retagged, case("same")], "other.jsonl")
    found = bench.compared()
    assert (found["added"], found["removed"], found["changed"]) == (["new"], ["gone"], ["edited"])
    assert (found["paired"], ids(found["regressions"])) == (2, ["retagged"])


def test_a_column_that_the_target_may_read_is_content(bench):
    bench.run("old", "yy", fields=lambda n: {"city": "北京"})
    bench.run("new", "yy", fields=lambda n: {"city": ["北京", "上海"][n], "extra": 1})
    assert bench.compared()["changed"] == ["c1"]


def test_datasets_may_share_ids(bench):
    for name, files, answer in (("old", ["a.jsonl", "b.jsonl"], "y"), ("new", ["b.jsonl", "a.jsonl"], "n")):
        bench.project.cases([case("1", input="first")], "a.jsonl")
        recorded(bench.project, name, [case("1", input="second", answer=answer)], "b.jsonl", dataset=files)
    found = bench.compared()
    assert (found["paired"], found["regressed"], found["changed"]) == (2, 1, [])


def test_the_candidates_metrics_and_weights_hold_for_both(bench):
    tasks = {"fields": lambda n: {"task": "st"[n]}}
    bench.run("old", ["a", "b"], metrics={"a": TWO_METRICS["a"]}, **tasks)
    tree = {"s": {"weight": 1}, "t": {"weight": 3}}
    bench.run("new", ["a", "b"], metrics={"b": TWO_METRICS["b"]}, task_tree=tree, **tasks)
    overall = bench.compared()["overall"]
    assert (overall["base"], overall["delta"], overall["p"]) == (75, 0, 1)
    assert overall["low"] < 0 < overall["high"]


def test_totals_are_compared_at_the_same_number_of_repeats(bench):
    answers = [{"output": "y", "cost": 0.5}] * 4
    bench.run("old", answers)
    bench.run("new", answers, repeats=3)
    cost = bench.compared()["usage"]["cost"]
    assert (cost["base"], cost["candidate"], cost["p"]) == (6, 6, 1)
    assert cost["low"] < 0 < cost["high"]


def test_a_failed_requirement_does_not_hide_the_cause(bench):
    metrics = TWO_METRICS | {"b": TWO_METRICS["b"] | {"requires": "a"}}
    keys = {"metrics": metrics, "fields": lambda n: {"task": "t"}}
    bench.run("old", ["a b"], **keys)
    run = bench.run("new", ["b"], "--against", "old", **keys)
    assert run["comparison"]["regressions"][0]["reasons"] == {"a": "not_found"}
    assert run["tasks"]["t"]["reasons"] == run["comparison"]["tasks"]["t"]["reasons"] == {"not_found": 1}
    assert run["metrics"]["b"]["reasons"] == {"requirement_failed": 1}
