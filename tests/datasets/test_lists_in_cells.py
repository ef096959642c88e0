"""A list in a cell means the same in every column."""

import csv
import io
import json

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaugeline.lib.tables.cells import parse_list_cell, split_cell

TEXTS = st.lists(st.text("ab ,'\"\\\n[]退款", min_size=1), min_size=1, max_size=5)


@given(TEXTS, st.sampled_from([json.dumps, repr, lambda texts: str(numpy.array(texts, dtype=object))]))
def test_a_list_comes_back_as_json_python_and_numpy_write_it(texts, write):
    assert parse_list_cell(write(texts)) == texts


@given(TEXTS.map(lambda texts: [text.replace("\\", "/") for text in texts]))
def test_quoted_items_come_back_as_the_csv_module_writes_them(texts):
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL, lineterminator="").writerow(texts)
    assert split_cell(line.getvalue(), ",") == texts


@pytest.mark.parametrize(
    ("cell", "documents"),
    [
        ("['a', 'b']", ["a", "b"]),
        ("['a' 'b']", ["a", "b"]),
        ('["a", "b"]', ["a", "b"]),
        ("""['He said "no" "twice"', "b"]""", ['He said "no" "twice"', "b"]),
        ("[{'id': 'd1', 'text': 'a'}]", ["a"]),
        ("[1] Returns, refunds", ["[1] Returns, refunds"]),
        ("[]", []),
    ],
)
def test_recorded_documents_are_read_as_the_context_is(project, cell, documents):
    table = io.StringIO()
    csv.writer(table).writerows([["input", "answer", "context", "found"], ["q", "a", cell, cell]])
    project.write("cases.csv", table.getvalue().encode())
    project.write(
        "same.py",
        f"""
        def same(case, answer):
            return [each.text for each in answer.documents] == [each.text for each in case.context] == {documents!r}
        """,
    )
    suite = project.suite(
        dataset="cases.csv",
        targets={"logged": {"provider": "recorded", "documents_column": "found"}},
        metrics={"same": {"scorer": "python", "function": "same.py:same"}},
    )
    assert project.cli("run", suite, "--json").json["runs"][0]["metrics"]["same"]["score"] == 100


@pytest.mark.parametrize(
    ("value", "texts"),
    [
        ('"1,500",in stock', ["1,500", "in stock"]),
        (r'"say \"hi\", twice" , "a ""b"""', ['say "hi", twice', 'a "b"']),
        ('5" screen, 7" screen', ['5" screen', '7" screen']),
        ("[ERROR], a;b", ["[ERROR]", "a;b"]),
    ],
)
def test_promptfoo_values_are_split_as_promptfoo_does(read, value, texts):
    table = io.StringIO()
    csv.writer(table).writerows([["question", "__expected"], ["q", f"contains-all: {value}"]])
    [from_cell] = read(table.getvalue())
    [from_text] = read([{"vars": {"question": "q"}, "assert": [{"type": "contains-all", "value": value}]}])
    assert from_cell["checks"] == from_text["checks"] == [{"contains": texts}]
