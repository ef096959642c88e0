"""Importing Inspect logs and Ragas results. The files in `external/` were written by those tools."""

import gzip
import json
from pathlib import Path

import pytest

import gaugeline
from gaugeline import InputError, Workspace, evaluate, import_run

pytestmark = pytest.mark.usefixtures("project")

FILES = Path(__file__).parent / "external"
CASES = [
    {"input": "Largest planet?", "reference": "Jupiter"},
    {"input": "2 + 2?", "reference": "4"},
    {"input": "退款多久到账？", "reference": "三个工作日"},
    {"input": "Capital of France?", "reference": "Paris"},
]


@pytest.fixture
def log():
    return json.loads(gzip.decompress((FILES / "quiz.json.gz").read_bytes()))


def saved(project, log, name="log.json"):
    return project.write(name, json.dumps(log).encode())


def scores_of(result):
    return {name: metric.score for name, metric in result.run.metrics.items()}


def ragas_rows(count, wrong=0):
    return [
        {
            "user_input": f"q{n}",
            "reference": "a",
            "response": "b" if n < wrong else "a",
            "faithfulness": int(n >= wrong),
        }
        for n in range(count)
    ]


@pytest.mark.parametrize("file", ["quiz.eval", "quiz.json.gz"])
def test_the_figures_are_inspects_own(project, log, file):
    result = import_run(FILES / file)
    theirs = [next(iter(each["metrics"].values()))["value"] for each in log["results"]["scores"]]
    assert theirs == [0.5, 0.5, 0.75, 3.625]
    assert scores_of(result) == {"includes": 50, "model_graded_qa": 50, "shape_short": 75, "shape_length": 3.625}
    run, used = result.run, log["stats"]["model_usage"]
    assert (run.status, run.cases, run.repeats, run.errors, run.unscored) == ("complete", 4, 2, 1, 1)
    for ours, model in ((run.usage, used["mockllm/model"]), (run.judge_usage, used["mockllm/grader"])):
        assert ours.input_tokens == model["input_tokens"] + model["input_tokens_cache_read"]
        assert ours.output_tokens == model["output_tokens"]
    lines = {(line["case_id"], line["repeat"]): line for line in project.answers()}
    assert "the model is down" in lines["3", 2]["error"]["message"]
    assert [lines["2", repeat]["scores"]["model_graded_qa"]["value"] for repeat in (1, 2)] == [0.5, None]


@pytest.mark.parametrize("file", ["ragas.csv", "ragas.json", "ragas.jsonl", "ragas.parquet"])
def test_the_figures_are_those_that_ragas_printed(project, file):
    outcome = project.cli("runs", "import", str(FILES / file), "--json")
    scores = {name: metric["score"] for name, metric in outcome.run["metrics"].items()}
    assert scores == {"exact_match": 50, "non_llm_string_similarity": 65.625, "faithfulness": 75}
    first, _, third, _ = project.answers()
    assert [each["text"] for each in first["documents"]] == ["Paris is France's capital.", "Lyon, a city"]
    assert (third["output"], third["reference"], third["scores"]["faithfulness"]["value"]) == ("5", "4", None)


def test_the_older_columns_of_ragas(project):
    result = import_run(FILES / "ragas_0_1.csv")
    assert scores_of(result) == {"answer_similarity": pytest.approx(89.48451994618795)}
    assert "context_precision" in result.warnings[0]  # its judge failed on every row
    assert (len(project.answers()[0]["documents"]), project.answers()[0]["reference"]) == (2, "Paris")
    import_run(project.write("oldest.csv", "question,answer,ground_truths,answer_relevancy\nq,a,['a' 'b'],1\n"))
    assert project.answers()[0]["reference"] == ["a", "b"]


def test_ragas_columns_of_other_kinds(project):
    row = {"user_input": "q", "response": "a", "id": 1, "topic": "refunds", "domain_specific_rubrics": 1}
    rows = [
        row | {"noise_sensitivity(mode=relevant)": noise, "faithfulness": f} for noise, f in ((0, 1), (0.5, "oops"))
    ]
    result = import_run(project.cases(rows))
    assert scores_of(result) == {
        "domain_specific_rubrics": 1,
        "noise_sensitivity_mode_relevant": 0.25,
        "faithfulness": 100,
    }
    assert (result.run.cases, result.run.overall.score) == (2, 100)
    assert project.answers()[0]["metadata"]["topic"] == "refunds"
    assert list(scores_of(import_run("cases.jsonl", metrics=["faithfulness"]))) == ["faithfulness"]


def test_a_ragas_conversation(project):
    turns = [{"content": text, "type": kind} for text, kind in zip("abcd", ["human", "ai"] * 2, strict=True)]
    import_run(project.cases([{"user_input": turns, "agent_goal_accuracy": 1.0}]))
    assert [(line["input"], line["output"]) for line in project.answers()] == [("c", "d")]


def test_a_score_that_inspect_could_not_give_is_not_zero(project, log):
    failures = [{"value": "I", "explanation": "Grade not found in model output: ?"}, {"value": "maybe"}, {"value": [1]}]
    for sample in log["samples"]:
        sample["scores"] = {"mine": failures.pop() if failures else {"value": "C"}}
    result = import_run(saved(project, log))
    assert (scores_of(result), result.run.unscored) == ({"mine": 100}, 3)


def test_an_unfinished_log_stays_incomplete(project, log):
    result = import_run(saved(project, log | {"status": "cancelled", "samples": log["samples"][:2]}))
    assert result.run.status == "incomplete" and "2 of 8 samples" in result.warnings[0]


@pytest.mark.parametrize("file", ["quiz.eval", "ragas.csv"])
def test_rescoring_keeps_or_replaces_the_scores(project, file):
    imported = import_run(FILES / file, name="theirs")
    assert scores_of(gaugeline.rescore(imported)) == scores_of(imported)
    expected = {"quiz.eval": 50, "ragas.csv": 75}[file]
    assert scores_of(gaugeline.rescore(imported, metrics="contains")) == {"contains": expected}
    project.cases([case | {"context": ["a note"], "answer": "-"} for case in CASES])
    project.suite(metrics={"correct": {"scorer": "contains"}})
    assert project.cli("rescore", "theirs", "--suite", "suite.yaml", "--json").run["overall"]["score"] == expected


@pytest.mark.parametrize(("reply", "verdict"), [("a", "pass"), ("b", "block")])
def test_as_the_baseline_of_a_later_run(project, reply, verdict):
    base = import_run(project.cases(ragas_rows(400)))
    cases = [{"id": f"mine-{n}", "input": f"q{n}", "reference": "a"} for n in reversed(range(400))]
    assert evaluate(cases, lambda case: reply, "exact", against=base).verdict == verdict


def test_a_metric_of_the_same_name_is_scored_anew():
    def includes(case, answer):
        return answer.output == "5"

    cases = [CASES[0] | {"reference": "Saturn"}, *CASES[1:]]
    comparison = evaluate(cases, lambda case: "5", includes, against=import_run(FILES / "quiz.eval")).run.comparison
    difference = comparison.metrics["includes"]
    assert (difference.cases, difference.base, difference.candidate) == (3, pytest.approx(100 / 3), 100)


def test_only_scores_that_were_made_alike_are_compared(project):
    first, again, other = (import_run(FILES / each) for each in ("quiz.eval", "quiz.json.gz", "other_grader.eval"))
    with pytest.raises(InputError, match="imported scores for shape_short, shape_length, and"):
        gaugeline.gate(first, again)  # the log does not show the code of that scorer
    first, again, other = (
        import_run(FILES / each, scored_by="v1") for each in ("quiz.eval", "quiz.json.gz", "other_grader.eval")
    )
    assert gaugeline.gate(first, again).overall.delta == 0
    with pytest.raises(InputError, match="imported scores for model_graded_qa, and"):
        gaugeline.gate(first, other)
    own = evaluate(CASES, lambda case: "5", {"includes": "contains"})
    with pytest.raises(InputError, match="imported scores for includes"):
        gaugeline.gate(own, first)


def test_two_ragas_results_are_compared_only_if_the_user_vouches_for_them(project):
    files = [project.cases(ragas_rows(40, wrong), f"{wrong}.jsonl") for wrong in (0, 30)]
    with pytest.raises(InputError, match="scored_by"):
        gaugeline.gate(*map(import_run, files))
    assert gaugeline.gate(*(import_run(each, scored_by="gpt") for each in files)).verdict == "block"


def test_it_travels_in_an_archive_and_cannot_be_resumed(project):
    imported = import_run(FILES / "quiz.eval")
    gaugeline.export_run(imported, "run.zip")
    assert scores_of(import_run("run.zip", workspace=Workspace.local(project.folder / "other"))) == scores_of(imported)
    with pytest.raises(InputError, match="imported from Inspect have no target"):
        gaugeline.resume(imported)
    with pytest.raises(InputError, match="name applies only to an Inspect log"):
        import_run("run.zip", name="x")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "input,reference\nq,a\n", "neither an exported run"),
        ("a.csv", "user_input,response\nq,a\n", "no scored answers"),
        ("a.csv", "user_input,context_recall\nq,1\n", "a.csv:2: the result has no column `response`"),
        ("a.csv", "user_input;response;mine\nq;a;1\nr;b;0,5\n", "a.csv:3: the column 'mine' should hold plain numbers"),
        ("a.csv", "user_input,response,mine\nq,a,1\n,b,1\n", "a.csv:item 2: the case has no input"),
        ("a.json", '{"eval": {"task": "t", "model": "m"}, "status": "success"}', "no scored answers"),
        ("a.json", '{"eval": {"task": "t", "model": "m"}, "samples": [{"id": 1, "epoch": 101}]}', "item 1: .* epoch"),
        ("a.eval", "text", "not a log of Inspect"),
    ],
)
def test_a_bad_file_is_refused_and_stores_nothing(project, name, content, message):
    with pytest.raises(InputError, match=message):
        import_run(project.write(name, content).name)
    assert gaugeline.list_runs().runs == []


@pytest.mark.parametrize("metric", ["retrieval", "citations", "tool_calls"])
def test_what_a_ragas_result_does_not_record_is_not_a_failure(project, metric):
    row = {"response": "See [doc-7].", "retrieved_contexts": ["text"], "faithfulness": 1}
    base = import_run(project.cases([row | {"user_input": f"q{n}"} for n in range(20)]))
    needs = {"relevant": ["doc-7"], "expected_calls": [{"name": "search", "arguments": {}}]}
    cases = [{"input": f"q{n}", "reference": "a"} | needs for n in range(20)]
    broken = gaugeline.Answer("a", documents=[{"id": "other", "text": "text"}])
    comparison = evaluate(cases, lambda case: broken, ["contains", metric], against=base).run.comparison
    assert comparison.metrics[metric].base is None
    assert {each.rule: each.verdict for each in comparison.rules}["baseline_errors"] == "review"


def test_a_function_that_reads_what_was_not_imported_does_not_pass(project):
    def searched(case, answer):
        return bool(answer.tool_calls)

    base = import_run(project.cases(ragas_rows(20)))
    cases = [{"input": f"q{n}", "reference": "a"} for n in range(20)]
    result = evaluate(cases, lambda case: "a", ["exact", searched], against=base)
    assert result.verdict == "review" and "0 or no score for searched" in result.run.comparison.headline


def test_what_a_ragas_result_records_is_scored(project):
    call = {"type": "ai", "content": "", "tool_calls": [{"name": "search", "args": {"q": "退款"}}]}
    turns = [{"type": "human", "content": "q"}, call, {"type": "tool", "content": "-"}, {"type": "ai", "content": "a"}]
    base = import_run(project.cases([{"user_input": turns, "retrieved_context_ids": [7], "goal_accuracy": 1}]))
    case = {"input": "q", "relevant": [7], "expected_calls": [{"name": "search", "arguments": {"q": "退款"}}]}
    comparison = evaluate([case], lambda case: "a", ["tool_calls"], against=base).run.comparison
    assert comparison.metrics["tool_calls"].base == 100
    found = gaugeline.Answer("a", documents=[{"id": 7, "text": ""}])
    assert evaluate([case], lambda case: found, ["retrieval"], against=base).run.comparison.overall.base == 100


def test_a_score_that_is_raw_in_one_import_only_is_named(project):
    rows = ragas_rows(2)
    first = import_run(project.cases(rows), scored_by="gpt")
    second = import_run(project.cases([rows[0], rows[1] | {"faithfulness": -0.1}]), scored_by="gpt", name="new")
    with pytest.raises(InputError, match="'faithfulness' is a raw number in run new"):
        gaugeline.gate(first, second)
