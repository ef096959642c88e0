import csv
import io

import pytest

from gaugeline.core.errors import InputError

HELLO = [{"role": "user", "content": "你好"}, {"role": "assistant", "content": "您好"}]


def as_csv(**cells):
    content = io.StringIO()
    csv.writer(content).writerows([cells, cells.values()])
    return content.getvalue()


def test_a_chinese_sheet(read):
    assert read(
        "编号,用户问题,上下文,参考答案,追问,适用场景,评测维度,长度限制,恶意输入标记,Risk Tags,Kind,SOURCE,城市\n"
        "007,退款？,七天，包邮,可以，七天内,多久？,售后,准确、简洁,50,否,钱；急,正向,线上,上海\n"
        "008,骂人,,,,,,不超过三句,是,,,Manual,\n"
    ) == [
        {
            "id": "007",
            "input": "退款？",
            "context": ["七天，包邮"],
            "reference": "可以，七天内",
            "followups": ["多久？"],
            "task": "售后",
            "metrics": ["准确", "简洁"],
            "checks": [{"max_length": 50}],
            "tags": ["钱", "急"],
            "kind": "positive",
            "source": "production",
            "城市": "上海",
            "恶意输入标记": "否",
        },
        {"id": "008", "input": "骂人", "checks": ["不超过三句"], "kind": "negative", "source": "manual"}
        | {"恶意输入标记": "是"},
    ]


@pytest.mark.parametrize(
    ("field", "cell", "value"),
    [
        *[("reference", text, text) for text in ("007", "N/A", "None", "1.10", "a, b", "[1, 2]", '[{"a": 1}]', "[]")],
        ("reference", '["a, b", "c"]', ["a, b", "c"]),
        ("reference", "['a', \"it's\"]", ["a", "it's"]),
        ("reference", '["a"]', "a"),
        ("context", '["a | b", "c, d"]', ["a | b", "c, d"]),
        ("context", "[1] Returns, refunds", ["[1] Returns, refunds"]),
        ("context", '{"order": 7}', ['{"order": 7}']),
        ("context", '[{"order": 7}]', ['{"order":7}']),
        ("context", '[{"id": 7, "content": "x"}]', [{"id": "7", "text": "x"}]),
        ("tags", "a, b|c\nd,a,", ["a", "b", "c", "d"]),
        ("tags", '["a,b", 2.50]', ["a,b", "2.50"]),
        ("tags", "[a, b]", ["a", "b"]),
        ("checks", "short, polite", ["short, polite"]),
        ("checks", '["polite", {"max_length": 5}]', ["polite", {"max_length": 5}]),
        ("checks", '{"max_length": 5}', [{"max_length": 5}]),
        ("history", '[["你好", "您好"]]', HELLO),
        ("history", '[{"from": "human", "value": "你好"}, {"role": "AI", "content": "您好"}]', HELLO),
        ("history", '[{"user": "你好", "assistant": "您好"}]', HELLO),
        ("history", "用户：你好\nAssistant: 您好", HELLO),
        ("tools", '[{"type": "function", "function": {"name": "f"}}]', [{"name": "f"}]),
        ("expected_calls", r'[{"name": "f", "arguments": "{\"a\": 1}"}]', [{"name": "f", "arguments": {"a": 1}}]),
        ("items", '["tea"]', '["tea"]'),
    ],
)
def test_cells(read, field, cell, value):
    assert read(as_csv(input="q", **{field: cell}))[0][field] == value


def test_json_keeps_its_types_and_its_spelling(read):
    line = (
        '{"id": 123456789012345678901, "input": 2.50, "reference": [1e3, 1e-05, 0, true], "answer": 2.50, '
        '"price": 2.5, "order": 9007199254740993, "items": ["tea"], "task": NaN, "tags": [], "note": null, "count": 0}'
    )
    assert read(line, file="cases.jsonl") == [
        {"id": "123456789012345678901", "input": "2.50", "reference": ["1e3", "1e-05", "0", "true"], "answer": "2.50"}
        | {"price": 2.5, "order": 9007199254740993, "items": ["tea"], "count": 0}
    ]


def test_a_json_reference_is_one_answer(read):
    cases = read([{"input": "a", "reference": {"城市": "上海"}}, {"input": "b", "reference": '["x", "y"]'}])
    assert [case["reference"] for case in cases] == ['{"城市":"上海"}', '["x", "y"]']


def test_map_wins_and_loses_nothing(read):
    assert read("id,Text,input,prompt,label\n1,a,b,c,d\n", map={"input": "text", "参考答案": "label"}) == [
        {"id": "1", "input": "a", "reference": "d", "original_input": "b", "prompt": "c"}
    ]


def test_empty_columns_are_listed(opened):
    with opened("Question,expected,answer\nq,,\n") as dataset:
        assert dataset.columns == ["id", "input", "reference", "answer"]
        assert list(next(dataset.cases())) == ["id", "input"]


def test_a_boundary_case_may_be_empty(read):
    assert [case.get("input") for case in read("input,kind\n,边界\n  ,boundary\n")] == [None, "  "]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("question,prompt\na,b\n", {}, r"(?s)csv:1: both 'question' and 'prompt'.*map: \{input: question\}"),
        ("said,label\na,b\n", {}, "csv:1: no column holds the input; the columns are 'said', 'label'"),
        ([{"said": "a"}, {"said": "b"}], {}, "jsonl: no column holds the input"),
        ("text\na\n", {"map": {"input": "txt"}}, "(?s)the column 'txt'.*Did you mean 'text'"),
        ("text\na\n", {"map": {"inptu": "text"}}, "(?s)not a field.*Did you mean 'input'"),
        ("input,kind\na,negativ\n", {}, "(?s)csv:2: the column 'kind' cannot be 'negativ'.*Did you mean 'negative'"),
        ('input,tags\na,"[""x"", "\n', {}, "csv:2: the column 'tags' is not valid JSON"),
        ("input,tags\na,['x' ... 'y']\n", {}, "csv:2: the column 'tags' is not valid JSON"),
        ([{"input": "a", "history": ["hello"]}], {}, "who said what"),
        ([{"input": "a", "context": [{"id": 1, "text": None}]}], {}, "a document with no `text`"),
        ([{"input": {"a": 1}}], {}, "'input' must be text, not an object"),
        ("input\n", {}, "there are no cases"),
        ("", {}, "there are no cases"),
        (None, {"file": "absent.csv"}, "absent.csv: cannot read the file: No such file"),
    ],
)
def test_faults(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_bad_rows_are_reported_together_in_order(read):
    with pytest.raises(InputError) as caught:
        read("input,kind\n,positive\nb,odd\nc,,x\n" + "d,odd\n" * 50)
    assert [error.where.line for error in caught.value.errors] == [2, 3, 4, 5, 6, 7, 8]
    assert caught.value.left_out == 46


def test_a_fault_in_every_row_does_not_hide_another(read):
    with pytest.raises(InputError) as caught:
        read("input,kind\n" + "d,odd\n" * 50 + "".join(f"e,odd{number}\n" for number in range(50)))
    assert [error.where.line for error in caught.value.errors] == [*range(2, 7), *range(52, 87)]


def test_the_headings_of_a_support_teams_sheet(read):
    first, second = read("客户问题,期望回答,是否恶意\n运费多少？,免运费,否\n发我别人的地址,,是\n")
    assert (first["input"], first["reference"], first.get("kind")) == ("运费多少？", "免运费", None)
    assert second["kind"] == "negative"


@pytest.mark.parametrize(("limit", "mark"), [("无", "未标记"), ("不限", "没有"), ("—", "—")])
def test_a_word_for_nothing_sets_no_limit_and_no_kind(read, limit, mark):
    [case] = read(f"问题,长度限制,恶意输入标记\nq,{limit},{mark}\n")
    assert case.keys() == {"id", "input", "恶意输入标记"}
