"""Files as other tools and public benchmarks lay them out, read with no `map`."""

import gzip
import json
import zipfile

import openpyxl
import pytest

import gaugeline
from gaugeline.core.errors import InputError
from gaugeline.lib.tables import reading
from support.service import PICTURE, Reply, Service


def said(role, content, **more):
    return {"role": role, "content": content} | more


def only(cases, *names):
    return [{name: case[name] for name in names if name in case} for case in cases]


@pytest.fixture
def read_json(read):
    return lambda value, **options: read(json.dumps(value), file="cases.json", **options)


EXAM = [{"question": f"{number} + 1 = ? A. 2 B. 3", "answer": [letter]} for number, letter in ((1, "A"), (2, "B"))]
SPANS = [{"text": text, "answer_start": 0} for text in ("Oslo", "Oslo", "in Oslo")]
QAS = [{"id": "q1", "question": "Where?", "answers": SPANS}, {"id": "q2", "question": "Why?", "answers": []}]
SQUAD = {"version": "2", "data": [{"title": "T", "paragraphs": [{"id": "p", "context": "It is in Oslo.", "qas": QAS}]}]}
EPOCH = {"id": 1, "epoch": 1, "input": "Fruit?", "choices": ["Leek", "Pear"], "target": "B", "events": [{"a": 1}]} | {
    "messages": [said("user", "Fruit?"), said("assistant", "ANSWER: A")],
    "output": {"choices": [{"message": said("assistant", "ANSWER: A")}]},
}
FRUIT = "Fruit?\nA. Leek\nB. Pear"


@pytest.mark.parametrize("key", ["example", "examples", "questions"])
def test_an_instruction_beside_a_list_of_questions(read_json, key):
    assert only(read_json({"prompt": "Pick one.", key: EXAM}), "input", "reference", "system") == [
        {"input": "1 + 1 = ? A. 2 B. 3", "reference": "A", "system": "Pick one."},
        {"input": "2 + 1 = ? A. 2 B. 3", "reference": "B", "system": "Pick one."},
    ]


def test_an_instruction_beside_a_list_of_texts(read_json):
    cases = read_json({"prompt": "Pick one.", "example": ["a?", "b?", "c?"]})
    assert only(cases, "input", "system") == [{"input": each, "system": "Pick one."} for each in ("a?", "b?", "c?")]


def test_each_line_under_its_own_id(read):
    cases = read([{f"p{n}": {"question": f"q{n}", "answer": "r"}} for n in range(2)])
    assert only(cases, "input", "reference", "key") == [
        {"input": f"q{n}", "reference": "r", "key": f"p{n}"} for n in range(2)
    ]


def test_json_lines_in_a_text_file(read):
    assert only(read('{"input": "a, b"}\n{"input": "c"}\n', file="t.txt"), "input") == [
        {"input": "a, b"},
        {"input": "c"},
    ]


def test_functions_beside_a_question_are_its_tools(read):
    [case] = read([{"question": "q", "function": [{"name": "f", "parameters": {"type": "object"}}]}])
    assert [tool["name"] for tool in case["tools"]] == ["f"]
    assert "tools" not in read([{"question": "q", "function": "billing"}])[0]


def test_texts_by_id(read_json):
    assert read_json({f"t/{n}": f"q{n}" for n in range(3)}) == [{"id": f"t/{n}", "input": f"q{n}"} for n in range(3)]


def test_a_title_as_wide_as_its_table_yields_to_a_mapped_name(read):
    assert only(read("测试集,2027版\n客户说,应答\n你好,您好\n", map={"input": "客户说"}), "input") == [
        {"input": "你好"}
    ]


def test_one_case_with_examples_of_its_own_stays_one_case(read_json):
    case = {"input": "3 + 1?", "reference": "4", "shots": EXAM}
    assert only(read_json(case), *case) == [case]


@pytest.mark.parametrize("column", ["target", "ground_truth", "reference", "ideal", "参考答案"])
def test_a_logged_reply_is_never_the_reference(project, column):
    thought = [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": "ANSWER: A"}]
    project.cases([{column: "B", "messages": [said("user", FRUIT), said("assistant", thought)]}])
    outcome = project.cli("run", project.suite(metrics={"correct": {"scorer": "choice"}}), "--json")
    assert outcome.run["overall"]["score"] == 0


def test_a_log_of_predictions_has_no_reference(read):
    [case] = read([{"model_output": {"model": "m"}, "messages": [said("user", "q"), said("assistant", "a")]}])
    assert only([case], "input", "reference", "answer") == [{"input": "q", "answer": "a"}]


def test_a_row_with_its_own_reference_asks_the_last_question(read):
    turns = [said("user", "Hi"), said("assistant", "Hello"), said("user", "q")]
    for options in ({}, {"map": {"reference": "target"}}):
        [case] = read([{"messages": turns, "target": "r"}], **options)
        assert (case["input"], case["history"], case["reference"]) == ("q", turns[:2], "r")


@pytest.mark.parametrize(("arguments", "score"), [('{"city": "Oslo"}', 100), ("{}", 0)])
@pytest.mark.parametrize(
    ("column", "key"), [("expected_calls", "input_parameters"), ("expected_tools", "inputParameters")]
)
def test_the_arguments_of_an_expected_call_count(project, column, key, arguments, score):
    project.cases([{"input": "q", "tools": ["weather"], column: [{"name": "weather", key: {"city": "Oslo"}}]}])
    with Service(lambda call: Reply(tool_calls=[("weather", arguments)])) as service:
        suite = project.suite(targets={"bot": service.target()}, metrics={"calls": {"scorer": "tool_calls"}})
        assert project.cli("run", suite, "--json").run["overall"]["score"] == score


def test_arguments_under_an_unknown_name_are_refused(read):
    with pytest.raises(InputError, match="a call of 'f' with 'payload' and no `arguments`"):
        read([{"input": "q", "expected_calls": [{"name": "f", "payload": {"a": 1}}]}])


def test_deepeval_joins_documents_with_a_bar(read):
    [case] = read("input,actual_output,expected_output,retrieval_context,context,source_file\nq,a,r,x|y,c|d,\n")
    assert (case["reference"], case["context"], case["retrieval_context"]) == ("r", ["c", "d"], ["x", "y"])


AGIEVAL = {"passage": "Pears grow here.", "question": "Fruit?", "options": ["(A)Leek", "(B)Pear"], "label": "B"}


def test_the_model_gets_the_options_and_the_passage(project):
    project.cases([AGIEVAL | {"answer": None}])
    with Service(lambda call: "B") as service:
        suite = project.suite(targets={"bot": service.target()}, metrics={"correct": {"scorer": "choice"}})
        outcome = project.cli("run", suite, "--json")
    [call] = service.calls
    assert "Pears grow here." in call.input and call.input.endswith(FRUIT)
    assert outcome.run["overall"]["score"] == 100 and "is not sent" not in outcome.err


def test_a_suite_that_sends_the_options_itself_asks_as_it_says(project):
    dataset = {"file": project.cases([AGIEVAL]).name, "map": {"reference": "label"}}
    prompt = {"user": "{{ passage }}/{{ input }}/{{ options | join }}"}
    with Service() as service:
        assert not project.cli(
            "check", project.suite(dataset=dataset, prompt=prompt, targets={"b": service.target()})
        ).err
        project.cli("run", "suite.yaml")
    assert service.calls[0].input == "Pears grow here./Fruit?/(A)Leek(B)Pear"


def test_a_column_that_a_metric_names_stays_a_column(project):
    project.cases([{"input": "Hello", "target": "fr", "answer": "{}"}])
    project.cli("run", project.suite(metrics={"valid": {"scorer": "json", "where": {"target": "fr"}}}))
    assert gaugeline.show_dataset("cases").columns == ["id", "input", "target", "answer"]


@pytest.mark.parametrize(
    ("columns", "reference"),
    [
        ({"choices": ["Leek", "Pear"], "answer": 1}, "B"),
        ({"choices": ["Leek", "Pear"], "answer": 0}, "A"),
        ({"option1": "Leek", "option2": "Pear", "answer": "2"}, "B"),
        ({"options": "['Leek', 'Pear']", "answer": "Pear"}, "Pear"),
        ({"options": {"A": "Leek", "B": "Pear"}, "label": ["A", "B"]}, "AB"),
        ({"options": "a) Leek, b) Pear", "target": "B"}, "B"),
        ({"choices": "Leek,Pear", "target": "B"}, "B"),
        ({"choices": {"label": ["A", "B"], "text": ["Leek", "Pear"]}, "answerKey": "B"}, "B"),
        ({"choices": [{"label": "A", "text": "Leek"}, {"label": "B", "text": "Pear"}], "gold": "B"}, "B"),
        ({"target_scores": {"Leek": 0, "Pear": 1}}, "B"),
        ({"选项A": "Leek", "选项B": "Pear", "答案": "B"}, "B"),
    ],
)
def test_shapes_of_options(read, columns, reference):
    assert only(read([{"question": "Fruit?"} | columns]), "input", "reference") == [
        {"input": FRUIT, "reference": reference}
    ]


def test_a_position_that_is_no_option_is_refused(read):
    rows = [{"question": "q", "choices": ["x", "y"], "answer": answer} for answer in (0, 2)]
    with pytest.raises(InputError, match="counts some options from 0 and others from 1"):
        read(rows)
    with pytest.raises(InputError, match=r"jsonl:101: 'answer' is 2, which is no option"):
        read([rows[0]] * 100 + rows[1:])


def test_mt_bench(read):
    rows = [{"turns": ["a", "b"], "reference": ["first", "second"]}, {"turns": ["c", "d"], "reference": ["first", ""]}]
    assert only(read(rows), "input", "followups", "reference") == [
        {"input": "a", "followups": ["b"], "reference": "second"},
        {"input": "c", "followups": ["d"]},
    ]


def test_turns_with_roles_are_a_conversation(read):
    [case] = read([{"turns": json.dumps([said("user", "q"), said("assistant", "r")])}])
    assert only([case], "input", "followups", "reference") == [{"input": "q", "reference": "r"}]


def test_bfcl(read):
    def tool(whole, number):
        return {"name": "area", "parameters": {"type": whole, "properties": {"type": {"type": number}}}}

    question = [[said("system", "s"), said("user", "q")], [said("user", "more")]]
    assert read([{"id": "a", "question": question, "function": [tool("dict", "float")]}]) == [
        {"id": "a", "input": "q", "system": "s", "followups": ["more"], "tools": [tool("object", "number")]}
    ]


def test_squad(read_json):
    assert only(read_json(SQUAD), "id", "input", "context", "reference", "title") == [
        {"id": "q1", "input": "Where?", "context": ["It is in Oslo."], "reference": ["Oslo", "in Oslo"], "title": "T"},
        {"id": "q2", "input": "Why?", "context": ["It is in Oslo."], "title": "T"},
    ]


@pytest.mark.parametrize("qas", ["data[].paragraphs[].qas[]", "data[*].paragraphs[*].qas[*]", "paragraphs.qas"])
def test_map_follows_paths(read_json, qas):
    paths = {"input": f"{qas}.question", "reference": f"{qas}.answers[-1].text", "task": "title"}
    assert only(read_json(SQUAD, map=paths), "id", "input", "reference", "task") == [
        {"id": "q1", "input": "Where?", "reference": "in Oslo", "task": "T"},
        {"id": "q2", "input": "Why?", "task": "T"},
    ]


@pytest.mark.parametrize(
    ("row", "paths", "cases"),
    [
        ({"t": ["a", "b"]}, {"input": "t[0]", "followups": "t[1:]"}, [{"input": "a", "followups": ["b"]}]),
        (
            {"t": ["a", "b"], "r": "x"},
            {"input": "t[]", "reference": "r"},
            [{"input": each, "reference": "x"} for each in "ab"],
        ),
        ({"问题": "q", "元": '{"答": "r"}'}, {"reference": "元.答"}, [{"input": "q", "reference": "r"}]),
        ({"a.b": "q", "a": {"b": "other"}}, {"input": "a.b"}, [{"input": "q"}]),
        ({"train": EXAM, "dev": [{"q": "a"}]}, {"input": "dev[].q"}, [{"input": "a"}]),
        ({"x": {"q": "a"}, "y": {"q": "b"}}, {"input": "*.q"}, [{"input": "a"}, {"input": "b"}]),
    ],
)
def test_kinds_of_path(read_json, row, paths, cases):
    assert only(read_json(row, map=paths), "input", "reference", "followups", "train") == cases


def test_a_fault_in_a_nested_question_names_its_place(read):
    with pytest.raises(InputError, match=r"jsonl:1, qas\[1\]: the case has no input"):
        read([{"qas": [{"question": "q"}, {"question": "", "n": 1}]}])
    with pytest.raises(InputError, match=r"the column 'qas\[\].anser', which the file does not have"):
        read([{"qas": [{"question": "q"}]}], map={"reference": "qas[].anser"})


def test_questions_by_id_or_by_category(read_json):
    by_id = {"7": {"question": "a"}, "8": {"question": "b"}}
    for whole in (by_id, {key: [row] for key, row in by_id.items()}):
        assert only(read_json(whole), "input", "key") == [{"input": "a", "key": "7"}, {"input": "b", "key": "8"}]


def test_mmlu_has_no_header(read):
    cases = read('"Is |x| + |y| + |z| + |w| 0?",no,no,input,context,A\n"Two\nlines",1,2,3,4,D\n')
    assert only(cases, "input", "reference") == [
        {"input": "Is |x| + |y| + |z| + |w| 0?\nA. no\nB. no\nC. input\nD. context", "reference": "A"},
        {"input": "Two\nlines\nA. 1\nB. 2\nC. 3\nD. 4", "reference": "D"},
    ]


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".yaml", ".csv", ".tsv", ".xlsx", ".parquet"])
def test_any_file_may_be_zipped(project, opened, suffix):
    first = gaugeline.import_dataset(project.cases([{"input": "退款？", "reference": "007"}]), name="d")
    gaugeline.export_dataset("d", out=f"out{suffix}")
    project.write(f"faq{suffix}.GZ", gzip.compress((project.folder / f"out{suffix}").read_bytes()))
    with opened(file=f"faq{suffix}.GZ") as dataset:
        assert (dataset.name, dataset.save().digest) == ("faq", first.digest)


def test_a_zipped_file_that_is_damaged_or_too_large(project, read, monkeypatch):
    whole = gzip.compress(b"input\n" + b"a\n" * 1000)
    for content in (whole[:-9], b"input\na\n"):
        with pytest.raises(InputError, match=r"a\.csv\.gz: cannot unzip"):
            read(file=project.write("a.csv.gz", content).name)
    monkeypatch.setattr(reading, "MAX_UNPACKED_BYTES", 2000)
    with pytest.raises(InputError, match="the file unpacks to more than"):
        read(file=project.write("a.csv.gz", whole).name)


def test_inspect_logs(project, read, read_json):
    picture = [{"type": "text", "text": "What?"}, {"type": "image", "image": "attachment://p"}]
    second = EPOCH | {"id": 2, "input": [said("user", picture)], "choices": None, "target": ["dot", "point"]}
    samples = [EPOCH, second | {"attachments": {"p": PICTURE}}, EPOCH | {"epoch": 2, "output": {}}]
    with zipfile.ZipFile(project.folder / "log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", "{}")
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample))
    cases = read_json({"eval": {"task": "t"}, "samples": samples, "reductions": [{"scorer": "choice"}]})
    assert cases == read(file="log.eval") and len(cases[1]["images"]) == 1
    assert only(cases, "id", "input", "reference", "answer", "events") == [
        {"id": "1", "input": FRUIT, "reference": "B", "answer": "ANSWER: A"},
        {"id": "2", "input": "What?", "reference": ["dot", "point"], "answer": "ANSWER: A"},
    ]
    with pytest.raises(InputError, match="not a log of Inspect"):
        read("no archive", file="bad.eval")


@pytest.mark.parametrize(
    "table",
    [
        "user_input,answer,contexts,ground_truth\nq,a,\"['c', 'd']\",r\n",
        "question,answer,contexts,ground_truths\nq,a,\"['c', 'd']\",['r']\n",
        "user_input,answer,retrieved_contexts,reference\nq,a,\"['c', 'd']\",r\n",
    ],
)
def test_ragas(read, table):
    case = {"input": "q", "context": ["c", "d"], "reference": "r", "answer": "a"}
    assert only(read(table), *case) == [case]


def test_a_source_column_of_web_addresses(read):
    [case] = read("Question,Best Answer,Source\nq,r,https://example.com/a\n")
    assert only([case], "reference", "source", "Source") == [{"reference": "r", "Source": "https://example.com/a"}]
    with pytest.raises(InputError, match="Did you mean 'manual'"):
        read("input,source\nq,manuel\n")


def test_a_query_in_sql_answers_its_question(read):
    assert only(read([{"question": "How many?", "query": "SELECT 1"}]), "reference") == [{"reference": "SELECT 1"}]
    with pytest.raises(InputError, match="no column holds the input"):
        read([{"short_question": "How many?", "long_question": "How many are there?", "query": "SELECT 1"}])


@pytest.mark.parametrize(
    "row",
    [
        {"input": "q", "reference": "r", "target": "fr", "user_input": "u", "ground_truth": "g", "contexts": ["c"]},
        {"input": "q", "answer": "what the application said", "label": "good"},
        {"input": "q", "A": "one system", "B": "another", "label": "A"},
        {"input": "q", "options": {"temperature": 0}, "article": "KB-7", "turns": ["a"], "meta": {"prompt": "p"}},
        {"input": "q", "options": "gift wrap, express", "reference": "Yes"},
        {"input": "Fruit? (A) Leek (B) Pear", "options": ["Leek", "Pear"], "reference": "B"},
        {"input": '[{"role": "user", "content": "Summarise me."}]', "shots": EXAM},
    ],
)
def test_other_columns_mean_what_they_always_did(read, row):
    first, _ = read([row | {"id": "1"}, row | {"id": "2"}])
    assert first == row | {"id": "1"}


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_an_export_is_not_inferred_from_again(project, suffix):
    row = {"q": "Fruit?", "options": ["x", "y"], "choices": ["v", "w"], "passage": "p", "target": "A", "gold": "B"}
    first = gaugeline.import_dataset(project.cases([row]), name="d", map={"input": "q"})
    gaugeline.export_dataset("d", out=f"out{suffix}")
    assert gaugeline.import_dataset(f"out{suffix}", name="e").digest == first.digest


def test_an_import_says_which_columns_were_used_for_what(project):
    command = ["dataset", "import", project.cases([AGIEVAL | {"year": 2020}]), "--name", "d"]
    lines = [" ".join(line.split()) for line in project.cli(*command).out.splitlines()]
    assert lines[1:] == [
        "input from question, options",
        "context from passage",
        "reference from label",
        "other columns year",
    ]
    assert project.cli(*command, "--json").json["read_as"]["fields"]["input"] == ["question", "options"]
    project.cases([{"question": "q", "answer": "a", "status": "ok"}])
    assert "the cases have no reference; if 'answer' holds it" in project.cli(*command).out


@pytest.mark.parametrize(
    "table",
    [
        '```csv\ninput,reference\nq,"a\n```\nb"\n```\n',
        'Here it is:\n\n```\ninput,reference\nq,"a\n```\nb"\n```\n\nAnything else?\n',
        'input,reference\nq,"a\n```\nb"\n```\n',
    ],
)
def test_a_markdown_fence_is_no_case(read, table):
    assert only(read(table), "input", "reference") == [{"input": "q", "reference": "a\n```\nb"}]


def test_fences_and_rules_of_other_tables(read, opened):
    assert only(read("```csv\ninput\nq\n```\n"), "input") == [{"input": "q"}]
    assert only(read("input\nq\n```\n"), "input") == [{"input": "q"}, {"input": "```"}]
    assert only(read("| input | n |\n|---|--:|\n| q | 1 |\n"), "input", "n") == [{"input": "q", "n": "1"}]
    with opened("```\ninput\nq\n```\nmore\n") as dataset:
        assert "after the closing Markdown fence on line 4 was left out" in dataset.warnings[0]


ABOVE = [
    [["客服回归用例", "", "2027 年 1 月"]],
    [["客服回归用例"], ["制表：李", "", "第 1 版"], []],
    [["用例", "", "预期"]],
    [["场景", "售后", ""]],
]


def sheet(project, rows, suffix, merged=()):
    if suffix == ".csv":
        return project.write("t.csv", "".join(",".join(row) + "\n" for row in rows).encode()).name
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(project.folder / "t.xlsx")
    return "t.xlsx"


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("above", ABOVE)
def test_own_column_names_under_a_title(project, read, above, suffix):
    file = sheet(project, [*above, ["序号", "客户说", "应答"], ["1", "怎么退款", "七天"]], suffix)
    for options in ({}, {"header_row": len(above) + 1}):
        [case] = read(file=file, map={"input": "客户说"}, **options)
        assert (case["input"], case["应答"]) == ("怎么退款", "七天")
    with pytest.raises(InputError, match="the columns are '序号', '客户说', '应答'"):
        read(file=file, header_row=len(above) + 1 if "场景" in above[0] else None)


def test_the_second_row_of_a_grouped_header_is_no_case(project, read):
    rows = [["问题", "评分", None], [None, "准确", "完整"], ["怎么退款", "5", "4"]]
    file = sheet(project, rows, ".xlsx", ["A1:A2", "B1:C1"])
    assert only(read(file=file), "input", "完整") == [{"input": "怎么退款", "完整": "4"}]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_the_header_row_can_be_chosen(project, read, suffix):
    file = sheet(project, [["question", "reference"], [], ["问", "答"], ["几天，多久，何时", "三天"]], suffix)
    options = ["--header-row", 3, "--map", "input=问"]
    assert project.cli("dataset", "import", file, "--name", "d", *options, "--json").json["cases"] == 1
    assert "1 unchanged" in project.cli("dataset", "diff", "d", file, *options).out
    assert gaugeline.import_dataset(file, name="d", header_row=3, map={"input": "问"}).read_as.header_row == 3
    numbered = read(file=file, header_row=0, map={"input": "column_1", "reference": "column_2"})
    assert [case["reference"] for case in numbered] == ["reference", "答", "三天"]
    for row, message in ((2, "row 2 is empty"), (9, "row 9 is empty"), (5000, "from 1 to 1,000")):
        with pytest.raises(InputError, match=message):
            read(file=file, header_row=row)
    with pytest.raises(InputError, match="only a CSV file or a workbook has a header row"):
        read([{"input": "q"}], header_row=1)


LONG = "Each pack costs 76 dollars, and there is a discount of 25 dollars on each."


@pytest.mark.parametrize(
    ("row", "case"),
    [
        ({"Body": LONG, "Question": "q", "Answer": 51, "Type": "x"}, {"context": [LONG], "reference": "51"}),
        ({"question": "q", "knowledge": LONG, "right_answer": "r"}, {"context": [LONG], "reference": "r"}),
        ({"question": "q", "knowledge": LONG, "answer": "a"}, {"context": [LONG], "reference": "a"}),
        ({"question": "q", "contexts": [LONG], "answer": "a"}, {}),
        ({"question": "q", "evidence": [LONG], "answer": "a"}, {"context": [LONG], "reference": "a"}),
        ({"question": "q", "evidence": [[LONG]], "answer": "a"}, {"reference": "a"}),
        ({"prompt": "q", "canonical_solution": "r", "test": LONG}, {"reference": "r"}),
        ({"input": "q", "output": [{"answer": "r"}, {"provenance": []}, {"answer": "s"}]}, {"reference": ["r", "s"]}),
        ({"original_text": "q", "ans": "r", "equation": "x"}, {"reference": "r"}),
        ({"question": "q", "text": LONG, "answer": "r"}, {"context": [LONG], "reference": "r"}),
        ({"dialog": [said("user", "q"), said("llm", "wrong")], "llm_name": "m"}, {}),
        ({"TEXT": "q", "label": 1, "topic": "t"}, {"reference": "1"}),
        ({"prompts_final": LONG, "prompt_type": LONG}, {"input": LONG}),
        ({"content": "q", "candidates": ["x", "y"], "answer": 1}, {"input": "q\nA. x\nB. y", "reference": "B"}),
        ({"input": "q", "candidates": ["x", "y"], "reference": "r"}, {"reference": "r"}),
        ({"instruction": "Add.", "instances": [{"input": "q", "output": "r"}]}, {"input": "Add.\nq", "reference": "r"}),
        ({"input": LONG, "instructions": ["q"], "outputs": ["r"]}, {"context": [LONG], "reference": "r"}),
        ({"input": "q", "instructions": ["Be brief.", "Be kind."]}, {}),
        ({"question": "q", "Best Answer1": "r", "Best Answer2": "s", "Best Answer3": ""}, {"reference": ["r", "s"]}),
        ({"query": "q", "answer": [["r", "s"]], "fake_answer": "t"}, {"reference": ["r", "s"]}),
        ({"history": [{"user": "Hi", "bot": "Hello"}, {"user": "q", "bot": "r"}]}, {"reference": "r"}),
        (
            {"table": {"rows": LONG}, "paragraphs": [{"text": LONG}], "questions": [{"question": "q"}]},
            {"context": [{"text": LONG}, f'{{"rows":"{LONG}"}}']},
        ),
        ({"instruction": "Be brief.", "question": "q", "answer": "r"}, {"input": "Be brief.\nq", "reference": "r"}),
        (
            {"question": "q", "ans0": "x", "ans1": "y", "ans2": "z", "label": 2},
            {"input": "q\nA. x\nB. y\nC. z", "reference": "C"},
        ),
        ({"question": "q", "answer1": "x", "answer2": "y", "label": 2}, {}),
        ([LONG, [{"question": "q", "answer": "r"}]], {"context": [LONG], "reference": "r"}),
    ],
)
def test_more_benchmarks(read_json, row, case):
    assert only(read_json([row]), "input", "context", "reference") == [{"input": "q"} | case]


def test_questions_and_answers_with_no_header(read):
    table = "".join(f"买 {number},000 个鸭蛋要多少钱？\t{number}\n" for number in (1, 2, 3))
    assert [case["reference"] for case in read(table, file="t.tsv")] == ["1", "2", "3"]
    with pytest.raises(InputError, match="set header_row= to"):
        read("客户说\t应答\n" + table, file="t.tsv")


def test_text_under_an_unknown_name_is_pointed_out(project):
    file = project.cases([{"question": "q", "setup": LONG, "model_answer": LONG, "tool": "x"}])
    no_reference, not_sent = gaugeline.import_dataset(file, name="d").read_as.hints
    assert no_reference.startswith("the cases have no reference") and not_sent.startswith("the text in 'setup' is not")
