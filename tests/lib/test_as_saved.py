"""Files as spreadsheets and Windows editors save them, through the commands that read and write them."""

import json
from pathlib import Path

import openpyxl
import pytest

from support.server import serving
from support.service import Service

ORDER = "9007199254740993"


def ok(project, command):
    outcome = project.cli(*command.split())
    assert outcome.code == 0, (command, outcome.err)
    return outcome


def exported(project, file):
    ok(project, f"dataset import {file} --name d")
    ok(project, "dataset export d --out out.jsonl")
    return [json.loads(line) for line in Path("out.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize(
    ("encoding", "header"),
    [("utf-8-sig", "input,reference"), ("gb18030", "问题,参考答案"), ("utf-16", "input,reference")],
)
def test_every_command_reads_a_byte_order_mark_and_gb18030(project, encoding, header):
    question = "我上周买的耳机到现在还没有发货，请问什么时候能发？"
    files = {
        "cases.csv": f"{header},id,answer\n{question},明天发货,一号,明天发货",
        "log.csv": f"{header},answer\n{question},明天发货,不知道",
        "labels.csv": "case_id,annotator,label\n一号,王芳,通过",
        "corpus.txt": question,
        "prompt.yaml": "system: 你是商店的客服，请礼貌回答。",
        "policy.yaml": "skip: [kinds, negative, adversarial]  # 用例还太少",
        "tree.yaml": "task_tree: {售后服务: {description: 发货和退款}}",
        "suite.yaml": "dataset: cases.csv\ntask_tree: tree.yaml\ntargets: {线上版本: {provider: recorded}}\n"
        "metrics: {答案正确: {scorer: exact}}",
    }
    for name, text in files.items():
        project.write(name, f"{text}\n".replace("\n", "\r\n").encode(encoding))
    case = {"id": "一号", "input": question, "reference": "明天发货", "answer": "明天发货"}
    assert exported(project, "cases.csv") == [case]
    ok(project, "check suite.yaml")
    assert ok(project, "run suite.yaml --json").run["metrics"]["答案正确"]["score"] == 100
    assert "1 unchanged" in ok(project, "dataset diff d cases.csv").out
    ok(project, "dataset lint cases.csv --policy policy.yaml")
    assert "一号: exact match" in ok(project, "dataset overlap cases.csv corpus.txt --dry-run").out
    ok(project, "dataset sample cases.csv --name s --size 1")
    assert "1 unchanged" in ok(project, "dataset diff d s").out
    ok(project, "dataset perturb cases.csv --name p")
    assert "0 removed, 1 unchanged" in ok(project, "dataset diff d p").out
    ok(project, "dataset generate cases.csv --name g --methods long")
    ok(project, "dataset commit g")
    assert "1 added, 0 changed, 0 removed, 1 unchanged" in ok(project, "dataset diff d g").out
    assert ok(project, "review import latest labels.csv --json").json["reviewers"] == ["王芳"]
    ok(project, "prompt save prompt.yaml --name shop")
    assert ok(project, "prompt show shop --json").json["system"] == "你是商店的客服，请礼貌回答。"
    ok(project, "traces import log.csv")
    assert f'"{question}"' in ok(project, "traces list --json").out


@pytest.mark.parametrize("cell", ["007", "N/A", "None", "1.10", '{"ok":true}', "x" * 200_000], ids=lambda c: c[:11])
def test_a_cell_stays_as_typed(project, cell):
    project.write("t.csv", f"input,reference\n,\nq,{cell}\n,,\n")
    assert [case["reference"] for case in exported(project, "t.csv")] == [cell]


def test_a_cell_too_many_names_its_line(project):
    project.write("t.csv", "input,reference\nprice?,1,200\n")
    outcome = project.cli("dataset", "import", "t.csv", "--name", "d")
    assert outcome.code == 2 and "t.csv:2: the row has 3 cells" in outcome.err


def test_digits_and_documents_come_back_from_csv(project):
    case = {"id": "1", "input": "880123", "context": ["a | b", "c, d"]}
    project.cases([case])
    ok(project, "dataset import cases.jsonl --name first")
    ok(project, "dataset export first --out t.csv")
    assert exported(project, "t.csv") == [case]


def test_a_long_number_and_chinese_reach_prompts_pages_and_spreadsheets(project):
    project.write("cases.jsonl", f'{{"id": "1", "input": {ORDER}, "order": {ORDER}, "reference": "no"}}')
    with Service(lambda call: "已退款") as service:
        project.suite(targets={"app": service.target()}, prompt={"user": "{{ input }} {{ order }}"})
        ok(project, "run suite.yaml --name v1")
    assert [call.input for call in service.calls] == [f"{ORDER} {ORDER}"]
    with serving(project) as server:
        assert server.get("/datasets/cases/case?id=1").text.count(ORDER) >= 2
        assert server.get("/runs/v1/case?case=1").text.count(ORDER) >= 2
    for suffix in ("xlsx", "csv", "jsonl", "html"):
        ok(project, f"report v1 --out r.{suffix}")
    ok(project, "dataset export cases --out d.xlsx")
    assert {ORDER, "已退款"} <= {cell for row in openpyxl.load_workbook("r.xlsx")["answers"].values for cell in row}
    assert list(openpyxl.load_workbook("d.xlsx").active.values)[1].count(ORDER) == 2
    for name in ("r.csv", "r.jsonl", "r.html"):
        assert ORDER.encode() in Path(name).read_bytes() and "已退款".encode() in Path(name).read_bytes()
    assert Path("r.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_an_assertion_is_applied_or_reported_and_none_is_no_pass(project):
    asserted = {"a": {"type": "contains", "value": "refund"}, "b": {"type": "javascript", "value": "true"}}
    project.cases(
        {"vars": {"id": key, "input": key, "answer": "no"}, "assert": [each]} for key, each in asserted.items()
    )
    project.suite(metrics={"checks": {"scorer": "instructions"}})
    outcome = ok(project, "run suite.yaml")
    assert "javascript" in outcome.err + outcome.out
    passes = {each["case_id"]: [score["passed"] for score in each["scores"].values()] for each in project.answers()}
    assert passes == {"a": [False], "b": []}
    project.suite(metrics={"short": {"scorer": "contains", "value": "no"}})
    assert "no metric applies the `checks` of 1 case" in ok(project, "run suite.yaml").err


def test_two_runs_and_a_server_share_a_home(project):
    project.cases({"input": f"q{n}", "reference": "a", "answer": "a"} for n in range(1000))
    project.suite()
    with serving(project) as server:
        runs = [project.spawn("run", "suite.yaml") for _ in range(2)]
        upload = {"files": {"file": ("t.csv", b"input\nq\n")}, "form": {"name": "other"}}
        assert server.post("/api/v1/datasets", **upload).status in (200, 201)
        assert [(each.communicate()[1].count("Traceback"), each.returncode) for each in runs] == [(0, 0)] * 2
        assert [run["answers"] for run in server.get("/api/v1/runs").json["runs"]] == [1000, 1000]


def test_a_gate_blocks_also_with_json_and_names_the_question(project):
    project.cases({"input": f"第{n}个问题", "reference": "a", "old": "a", "new": "b"} for n in range(30))
    project.suite(targets={name: {"provider": "recorded", "column": name} for name in ("old", "new")})
    ok(project, "run suite.yaml --name v")
    shown, as_json = (project.cli("gate", "v/old", "v/new", *options) for options in ([], ["--json"]))
    assert (shown.code, as_json.code, as_json.json["verdict"]) == (4, 4, "block")
    assert shown.out.count("个问题") == 5
