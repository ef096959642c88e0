import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaugeline.core.errors import InputError, Problems
from gaugeline.core.files import read_text
from gaugeline.lib.tables.reading import open_table

KNOWN = {"input", "reference", "question", "问题", "参考答案"}


def rows_of(path):
    problems = Problems()
    with open_table(path, lambda name: name.strip() in KNOWN, problems) as table:
        rows = list(table.rows)
    problems.raise_any()
    return rows


@pytest.fixture
def read(project):
    def read(content, name="t.csv"):
        return rows_of(project.write(name, content.encode() if isinstance(content, str) else content))

    return read


def values(rows):
    return [row for _, row in rows]


def test_csv_spectrum(reference_data):
    files = sorted((reference_data / "csv-spectrum/csvs").glob("*.csv"))
    assert len(files) == 11
    for file in files:
        expected = json.loads((file.parent.parent / "json" / f"{file.stem}.json").read_bytes())
        assert values(rows_of(file)) == expected, file.name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize("copies", [1, 9_001])
def test_chinese_in_each_encoding(read, encoding, copies):
    content = "问题,参考答案\r\n" + "上海多久到货？,三天\r\n" * copies
    assert values(read(content.encode(encoding))) == [{"问题": "上海多久到货？", "参考答案": "三天"}] * copies


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_the_first_chinese_may_come_late(read, encoding):
    content = "input,reference\n" + "a,b\n" * 50_000 + "怎么申请退款？,在订单页面申请\n"
    assert read(content.encode(encoding))[-1] == (50_002, {"input": "怎么申请退款？", "reference": "在订单页面申请"})


@pytest.mark.parametrize("text", ["é", "25°C", "©®™", "×÷", "①②③", "São Paulo", "ÃÂ©é", "\x80"])
def test_utf8_is_never_taken_for_another_encoding(read, text):
    assert values(read(f"input\n{text}\n")) == [{"input": text}]


def test_western_excel(read):
    assert values(read("input;reference\nOù est le café ?;à côté\n".encode("cp1252"))) == [
        {"input": "Où est le café ?", "reference": "à côté"}
    ]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("above", ["", "Cases, January; final\n\n", "问题\n", "Exported by¦Li\n¦\n", "sep=¦\n"])
def test_layouts(read, separator, end, above):
    content = (above + 'input¦reference¦\n"a¦b"¦007¦\n¦¦\n\nc¦2.50').replace("¦", separator).replace("\n", end)
    first = above.count("\n") + 2
    assert read(content) == [
        (first, {"input": f"a{separator}b", "reference": "007"}),
        (first + 3, {"input": "c", "reference": "2.50"}),
    ]


def test_a_cell_of_data_is_not_taken_for_the_header(read):
    assert values(read("text,label\nwhy,question\n")) == [{"text": "why", "label": "question"}]


def test_spaces_after_commas(read):
    assert values(read('input, reference\nhi, "a, b"\n')) == [{"input": "hi", "reference": "a, b"}]


def test_joined_files(read):
    assert values(read("\ufeffinput,reference\na,b\n" * 2)) == [{"input": "a", "reference": "b"}] * 2


def test_a_huge_cell_and_bare_json(read):
    assert values(read(f'input,reference\n{"x" * 200_000},{{"ok":true}}\n')) == [
        {"input": "x" * 200_000, "reference": '{"ok":true}'}
    ]


def test_a_long_run_of_chinese_is_not_cut_within_a_character(read):
    assert values(read("input\n" + "好" * 1_500_000)) == [{"input": "好" * 1_500_000}]


def test_only_cr_and_lf_end_a_line(read):
    assert read('{"input": "a\u2028b\x85c"}\r\n\n{"input": "d"}', "t.jsonl") == [
        (1, {"input": "a\u2028b\x85c"}),
        (3, {"input": "d"}),
    ]


def test_unstorable_characters_are_replaced(read):
    assert values(read(r'{"input": "a\u0000\ud800", "x\u0000": ["\ud83d\ude00\udc00"]}', "t.jsonl")) == [
        {"input": "a��", "x�": ["😀�"]}
    ]
    assert values(read("input\na\0b\n")) == [{"input": "a�b"}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", 'input,reference\n"two\nlines",x\nprice?,1,200\n', "t.csv:4: the row has 3 cells"),
        ("t.csv", "input,reference,\nprice?,1,200\n", "t.csv:2: the row has 3 cells"),
        ("t.csv", 'input,reference\na,b\n"open,c\nd,e\n', "t.csv:3: a cell starts with a double quote"),
        ("t.csv", "input,a,a\n", "t.csv:1: 2 columns are called 'a'"),
        ("t.csv", "input" + ",x" * 1000, "more than 1,000 columns"),
        ("t.csv", bytes(range(256)) * 9, "not text in UTF-8"),
        ("t.csv", ("input\n" + "你好\n" * 20_000).encode() + "再见".encode("gbk"), "goes on in another encoding"),
        ("t.jsonl", '{"input": "a"}\n{"input": \n[1]\n', r"(?s)t.jsonl:2: not valid JSON.*t.jsonl:3: .* not an object"),
        ("t.jsonl", '{"input": "a", "input": "b"}', "'input' occurs twice"),
        ("t.jsonl", '[\n  {"input": "a"}\n]', "t.jsonl:1: the JSON spans lines"),
        ("t.jsonl", '{"x": ' + "[" * 64 + "]" * 64 + "}", "nested more than 64 deep"),
        ("t.jsonl", '{"x": ' + "[" * 100_000, "nested more than 64 deep"),
        ("t.jsonl", '{"x": ' + "9" * 5_000 + "}", "too many digits"),
        ("t.docx", "", "cannot read this kind of file"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_faults_name_place_and_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_size_limits(read, monkeypatch):
    monkeypatch.setattr("gaugeline.core.files.MAX_CELL_CHARACTERS", 10)
    with pytest.raises(InputError, match=r"t\.csv:2: the line is longer than 10"):
        read("input\n" + "x" * 11)
    monkeypatch.setattr("gaugeline.core.files.MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="the file is larger"):
        read("input\n" + "x" * 11)


cell = st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), max_size=12)


@given(st.lists(st.tuples(cell.filter(str.strip), cell), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_comes_back(tmp_path, rows, separator):
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows([("input", "reference"), *rows])
    (tmp_path / "t.csv").write_bytes(content.getvalue().encode())
    assert [tuple(row.values()) for row in values(rows_of(tmp_path / "t.csv"))] == rows


@pytest.mark.parametrize(("text", "encoding"), [("×÷", "utf-8"), ("×÷", "utf-8-sig"), ("退款", "gbk"), ("é", "utf-16")])
def test_a_suite_is_decoded_as_a_table_is(project, text, encoding):
    assert read_text(project.write("s.yaml", f"name: {text}".encode(encoding))) == f"name: {text}"
