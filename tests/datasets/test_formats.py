import json
import sys
from contextlib import closing
from datetime import date
from decimal import Decimal

import openpyxl
import pytest

from gaugeline.core.errors import InputError
from gaugeline.core.suite import DatasetSource
from gaugeline.datasets.options import FileOptions
from gaugeline.datasets.parsing.raw_rows import SuiteUsage
from gaugeline.datasets.parsing.reader import read_file
from gaugeline.datasets.sources import open_dataset
from gaugeline.lib.tables import json_files


def cases_and_warnings(path, **mapping):
    file = read_file(path, FileOptions(map=mapping))
    with closing(file.spool):
        cases = [json.loads(body) for body in file.spool.bodies()]
    return [{name: case[name] for name in case if name != "id"} for case in cases], "\n".join(file.warnings)


@pytest.fixture
def formats(reference_data):
    return reference_data / "formats"


@pytest.mark.parametrize(("name", "filled"), [("alpaca_en.json", 5), ("alpaca_zh.json", 4)])
def test_alpaca(formats, name, filled):
    rows = json.loads((formats / name).read_bytes())
    assert sum(bool(row["input"]) for row in rows) == filled
    assert cases_and_warnings(formats / name)[0] == [
        {"input": row["instruction"] + (row["input"] and "\n" + row["input"]), "reference": row["output"]}
        for row in rows
    ]


def test_sharegpt(formats):
    cases, warnings = cases_and_warnings(formats / "sharegpt_tools_zh.json")
    for case, row in zip(cases, json.loads((formats / "sharegpt_tools_zh.json").read_bytes()), strict=True):
        turns = row["conversations"]
        at = max(at for at, turn in enumerate(turns) if turn["from"] == "human")
        assert (case["input"], case["reference"]) == (turns[at]["value"], turns[-1]["value"])
        assert len(case.get("history", [])) == at
        assert case.get("expected_calls", []) == [json.loads(turn["value"]) for turn in turns[at + 1 : -1 : 2]]
        results = [tool["result"] for tool in case.get("tools", []) if "result" in tool]
        assert results == [turn["value"] for turn in turns[at + 2 : -1 : 2]]
    _, call, result, _ = cases[2]["history"]
    assert call["tool_calls"][0]["id"] == result["tool_call_id"]
    assert not warnings


def test_openai_evals(formats):
    system = "Complete the phrase as concisely as possible."
    cases, _ = cases_and_warnings(formats / "openai_evals_match.jsonl")
    assert cases[2] == {"input": "OpenAI was founded in 20", "reference": "15", "system": system}
    cases, _ = cases_and_warnings(formats / "openai_evals_fuzzy_match.jsonl")
    rows = map(json.loads, (formats / "openai_evals_fuzzy_match.jsonl").read_bytes().splitlines())
    for case, row in zip(cases, rows, strict=True):
        assert case["history"] == row["input"][1:-1]
        assert row["ideal"] in (case["reference"], [case["reference"]])


def test_promptfoo_files(formats):
    cases, warnings = cases_and_warnings(formats / "promptfoo_metadata.csv")
    assert cases[1] == {"input": "quantum physics", "topic": "quantum physics", "category": "science"} | {
        "tags": ["physics", "advanced,theory", "quantum"],
        "checks": [{"contains": ["quantum"]}],
    }
    assert warnings.endswith("csv:2: an assertion of type 'llm-rubric' was not imported (and 2 more times)")
    with pytest.raises(InputError, match=r"(?s)'target_language', 'text'.*`map="):
        cases_and_warnings(formats / "promptfoo_cases.jsonl")
    cases, _ = cases_and_warnings(formats / "promptfoo_cases.jsonl", input="text")
    assert [case["reference"].split()[5] for case in cases] == ["French:", "Spanish:"]


def test_a_workbook_saved_by_excel(formats, read):
    path = formats / "text2sql_zh.xlsx"
    with pytest.raises(InputError, match="both '用户问题' and 'prompt'"):
        read(file=str(path))
    cases = read(file=str(path), map={"input": "用户问题", "reference": "标准答案SQL", "tags": "自定义标签"})
    rows = list(openpyxl.load_workbook(path).active.values)[1:]
    assert [(case["id"], case["input"], case["reference"], case["prompt"]) for case in cases] == [
        (str(row[0]), row[2], row[5], row[8]) for row in rows
    ]
    assert cases[0]["tags"] == ["KAGGLE_DS_1", "CTE1"]
    assert max(len(case.get("标准结果", "")) for case in cases) == 32_767


CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": json.dumps('{"a": 1}')}}
ASKED = {"role": "user", "content": "q"}


@pytest.mark.parametrize(
    ("row", "case"),
    [
        (
            {"messages": [{"role": "system", "content": "s"}, ASKED, {"role": "assistant", "tool_calls": [CALL]}]},
            {"system": "s", "expected_calls": [{"name": "f", "arguments": {"a": 1}}]},
        ),
        ({"messages": [ASKED, {"role": "assistant", "content": '["a"]', "weight": 1}]}, {"reference": '["a"]'}),
        (
            {"messages": [ASKED | {"content": [{"text": "q"}, {"image_url": {"url": "https://example.com/a"}}]}]},
            {"images": ["https://example.com/a"]},
        ),
        ({"messages": [ASKED], "response": "r"}, {"reference": "r"}),
        ({"system": "s", "query": "q", "response": "r"}, {"system": "s", "reference": "r"}),
        ({"question": "q", "answer": "a", "expected": "r"}, {"answer": "a", "reference": "r"}),
        ({"input": "q", "answer": "a"}, {"answer": "a"}),
        ({"instruction": "q", "output": "a", "reference": "r"}, {"output": "a", "reference": "r"}),
        (
            {"question": "q", "A": 1, "B": "x", "D": "y", "answer": ["A", "B"]},
            {"input": "q\nA. 1\nB. x", "reference": "AB", "A": 1, "B": "x", "D": "y"},
        ),
        ({"input": {"text": "q"}, "expectedOutput": ["a", "b"]}, {"reference": '["a","b"]'}),
        ({"input": {"question": "q", "city": "x"}, "expectedOutput": "r"}, {"reference": "r", "city": "x"}),
        ({"input": {"a": 1, "b": 2}, "expectedOutput": None}, {"input": '{"a":1,"b":2}'}),
        ({"input": {"messages": [ASKED]}, "expectedOutput": "r"}, {"reference": "r"}),
    ],
)
def test_rows_of_other_tools(project, row, case):
    assert cases_and_warnings(project.cases([row]))[0] == [{"input": "q"} | case]


def test_a_recorded_answer_can_be_kept(project):
    path = project.cases([{"question": "q", "answer": "a"}])
    assert "'answer' was read as the reference" in cases_and_warnings(path)[1]
    assert cases_and_warnings(path, reference="") == ([{"input": "q", "answer": "a"}], "")


def test_langfuse_csv(project):
    path = project.write("l.csv", 'input,expectedOutput,status\n"{""q"":""a""}",007,ACTIVE\nb,r,ARCHIVED\n')
    cases, warnings = cases_and_warnings(path)
    assert cases == [{"input": "a", "reference": "007", "status": "ACTIVE"}]
    assert warnings.endswith("l.csv:3: an archived item was left out")


def test_promptfoo_yaml(project):
    path = project.write(
        "promptfooconfig.yaml",
        """
        prompts: ["{{question}}"]
        defaultTest:
          assert: [{type: not-icontains, value: sorry}]
        tests:
          - vars: {question: Price?, city: [Paris, Rome]}
            assert:
              - {type: equals, value: 2.50}
              - {type: contains-any, value: ["{{ city }}", 007]}
              - {type: regex, value: '\\d+', weight: 2}
              - {type: starts-with, value: A}
              - {type: is-json}
              - {type: is-json, value: {type: object}}
              - {type: python, value: "open('ran', 'w')"}
              - {type: contains, value: "file://check.js"}
        """,
    )
    cases, warnings = cases_and_warnings(path)
    assert [case["city"] for case in cases] == ["Paris", "Rome"]
    assert cases[1] == {"input": "Price?", "city": "Rome", "reference": "2.50"} | {
        "checks": [
            *({"not_contains": ["sorry"], "ignore_case": True}, {"contains_any": ["Rome", "007"]}),
            *({"regex": r"\d+"}, {"starts_with": "A"}, {"json": True}),
        ]
    }
    for left_out in ("'prompts'", "'weight'", "yaml:5: an assertion of type 'python'", "'is-json'", "'contains'"):
        assert left_out in warnings


def test_promptfoo_cells(project):
    path = project.write("t.csv", 'q,__expected\na,Note: yes\nb,"icontains-all: x, y"\nc,similar(0.8):z\nd,\n')
    cases, warnings = cases_and_warnings(path)
    assert [case.get("reference") or case.get("checks") for case in cases] == [
        *("Note: yes", [{"contains": ["x", "y"], "ignore_case": True}], None, None)
    ]
    assert "t.csv:4: an assertion of type 'similar'" in warnings


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", '\ufeff[\n{"input": "a", "reference": 2.50},\n{"input": "no", "reference": "007"},\n]'),
        ("t.json", '{"v": 1, "data": [{"input": "a", "reference": 2.50}, {"input": "no", "reference": "007"}]}'),
        ("t.json", '{"input": "a", "reference": 2.50}\n{"input": "no",\n "reference": "007"}'),
        ("t.yaml", "- &a {input: a, reference: 2.50}\n- <<: *a\n  input: no\n  reference: 007\n  note: ~\n"),
        ("t.yml", "cases:\n- {input: a, reference: 2.50}\n- {input: no, reference: 007}\n"),
        ("t.yaml", "input: a\nreference: 2.50\n---\ninput: no\nreference: 007\n---\n"),
    ],
)
@pytest.mark.parametrize("block", [1, 2**18])
def test_shapes_of_json_and_yaml(project, monkeypatch, name, content, block):
    monkeypatch.setattr(json_files, "BLOCK", block)
    cases, _ = cases_and_warnings(project.write(name, content))
    assert cases == [{"input": "a", "reference": "2.50"}, {"input": "no", "reference": "007"}]


BOMB = "- {input: a, x: &a0 [x, x]}\n" + "".join(f"- {{input: a, x: &a{n + 1} [*a{n}, *a{n}]}}\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.json", '[\n{"input": "a"}\n{"input": "b"}]', "t.json:3: not valid JSON: a comma"),
        ("t.json", '[\n{"input": "a"},\n{"input":\n "b', "t.json:4: not valid JSON: Unterminated string"),
        ("t.json", '[{"input": "a"}', "not valid JSON"),
        ("t.json", '[{"input": "a"}][]', "text follows the list"),
        ("t.json", '[\n"a"]', "t.json:2: the item is not an object"),
        ("t.json", "[" * 100_000, "nested more than 64 deep"),
        ("t.json", '{"train": [{"input": "a"}], "dev": [{"input": "b"}]}', "several lists: 'train', 'dev'"),
        ("t.json", '{"data": [{"input": "a"}, {"input": "", "id": 2}]}', "t.json:item 2: the case has no input"),
        ("t.yaml", "- input: a\n- input: b: c\n", "t.yaml:2: not valid YAML"),
        ("t.yaml", "- input: a\n  input: b\n", "t.yaml:2: the key 'input' appears twice"),
        ("t.yaml", "- &a {input: a, x: *a}\n", "levels of nesting"),
        ("t.yaml", "- input: \x01\n", "not valid YAML"),
        ("t.yaml", "- input: a\n- *b\n", "t.yaml:2: not valid YAML: found undefined alias"),
        ("t.yaml", "- " + "[" * 50_000, "not valid YAML"),
        ("t.yaml", BOMB, "over the limit"),
        ("t.yaml", "", "no cases"),
        ("t.yaml", "cases:\n" + "- input: a\n" * 1_000_000, "over 10 MB must be a bare list"),
        ("t.csv", "id,input\n9.0072E+17,a\n", "t.csv:2: the column 'id' is 9.0072E.17: a spreadsheet has rounded it"),
        ("t.jsonl", '{"vars": {"q": "file://q.txt"}}', "t.jsonl:1: a variable names a file"),
        ("t.jsonl", '{"conversations": [{"from": "cat", "value": "a"}]}', "t.jsonl:1: .* a turn by 'cat'"),
        ("t.parquet", "input\na\n", "cannot read it as Parquet"),
    ],
    ids=lambda value: value[:25],
)
def test_faults(project, name, content, message):
    with pytest.raises(InputError, match=message):
        cases_and_warnings(project.write(name, content))


def test_parquet(project, monkeypatch):
    import pyarrow.parquet

    columns = {"input": ["a"], "reference": [Decimal("2.50")], "tags": [["x"]], "day": [date(2027, 1, 2)]}
    columns |= {"order": [9007199254740993], "none": [float("nan")], "share": pyarrow.array([0.1], "float32")}
    columns["images"] = [{"bytes": b"\x89PNG\r\n\x1a\n", "path": None}]
    pyarrow.parquet.write_table(pyarrow.table(columns), project.folder / "t.parquet")
    [case], _ = cases_and_warnings(project.folder / "t.parquet")
    assert case.pop("images")[0].startswith("blob:")
    assert case == {"input": "a", "reference": "2.50", "tags": ["x"], "day": "2027-01-02"} | {
        "order": 9007199254740993,
        "share": 0.1,
    }
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match="pip install pyarrow"):
        cases_and_warnings(project.folder / "t.parquet")


@pytest.mark.parametrize("row", [{"question": "q", "Answer": "a"}, {"instruction": "q", "output": "a"}])
def test_a_column_that_a_target_reads_is_never_the_reference(project, store, suite, row):
    source = DatasetSource(file=project.cases([row]).name)
    with open_dataset(suite, None, source, store, SuiteUsage(recorded={"answer", "output"})) as dataset:
        [case] = dataset.cases()
    assert (case.reference, case[list(row)[1]], dataset.warnings) == (None, "a", [])


@pytest.mark.parametrize("calls", [5, "stock", ["stock"]])
def test_malformed_tool_calls_are_refused(project, calls):
    path = project.cases([{"messages": [ASKED, {"role": "assistant", "tool_calls": calls}]}])
    with pytest.raises(InputError, match=r"jsonl:1: the conversation has `tool_calls` that are not"):
        cases_and_warnings(path)


def test_an_empty_part_of_a_message_is_no_text(project):
    path = project.cases([{"messages": [ASKED | {"content": [None, "q"]}]}])
    assert cases_and_warnings(path)[0] == [{"input": "q"}]


def test_a_recorded_answer_is_not_scored_against_itself(project):
    project.cases([{"question": "1 + 1?", "answer": "3"}])
    outcome = project.cli("run", project.suite())
    assert outcome.code == 2 and "reference" in outcome.err and "no such column" not in outcome.err
    assert project.cli("run", project.suite(metrics={"json": {"scorer": "json"}})).code == 0
