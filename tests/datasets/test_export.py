import csv
import json
from contextlib import closing, contextmanager

import openpyxl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.datasets.export import export_cases
from gaugeline.datasets.options import FileOptions
from gaugeline.datasets.parsing.reader import read_file
from gaugeline.lib.tables.writing import write_table

SUFFIXES = [".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".yaml", ".parquet"]
AWKWARD = [
    *("007", "2.50", "N/A", "null", "true", "~", "id", "1.5E+17", "900719925474099312", " ", " a ", "a\r\nb", "\r"),
    *("=1+1", "'=1", "'\u2060=1", "-5", "@a", "\t=1", '["a"]', "['a', 'b']", "[]", '{"a": 1}', "a, b|c", "<<"),
    *("<r>a</r>", "_x0041_x0042_", "_x000D_", "\x01\x7f\x85\u2028\uffff", "a\n\ufeffb", "a… [continued: 1]", '"'),
]
ODD_NAMES = [
    "prompt",
    "expected",
    "Input",
    "恶意输入标记",
    "messages",
    "vars",
    "__expected",
    "json:a",
    "column:",
    "",
    "A",
]

texts = st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
words = texts.filter(str.strip)
scalars = texts | st.integers() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | st.none()
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=4)
some = st.lists(words, max_size=3)
objects = st.dictionaries(texts, values, max_size=2)
fields = st.fixed_dictionaries(
    {"input": words},
    optional={
        "id": words,
        "reference": words | some,
        "followups": some,
        "tags": some,
        "task": words,
        "context": st.lists(words | st.fixed_dictionaries({"id": words, "text": texts}), max_size=2),
        "history": st.lists(st.fixed_dictionaries({"role": st.just("user"), "content": texts}), max_size=2),
        "checks": st.lists(words | objects, max_size=2),
        "expected_calls": st.lists(st.fixed_dictionaries({"name": words, "arguments": objects}), max_size=1),
        "images": st.just(["data:image/png;base64,AAAA", "https://example.com/a.png"]),
    },
)
others = st.dictionaries((st.sampled_from(ODD_NAMES) | texts).filter(lambda name: name != "id"), values, max_size=3)


@contextmanager
def imported(path, mapping=None):
    file = read_file(path, FileOptions(map=mapping))
    with closing(file.spool):
        yield file


def cases_of(file):
    return [json.loads(body) for body in file.spool.bodies()]


def assert_comes_back(file, path):
    blobs = dict(file.blobs())
    export_cases(lambda: map(Case, cases_of(file)), file.columns, path, blobs.__getitem__)
    with imported(path) as again:
        assert cases_of(again) == cases_of(file)
        assert (again.spool.digest(), dict(again.blobs()), again.warnings) == (file.spool.digest(), blobs, [])


def source(folder, rows):
    (folder / "source.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "source.jsonl"


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=40)
@given(st.lists(st.tuples(fields, others), min_size=1, max_size=3))
def test_export_then_import_changes_nothing(tmp_path, suffix, drawn):
    ids = [case["id"].strip() for case, _ in drawn if "id" in case]
    assume(len(set(ids)) == len(ids))
    rows = [case | {f"column:{json.dumps(name)}": value for name, value in more.items()} for case, more in drawn]
    with imported(source(tmp_path, rows)) as file:
        assert_comes_back(file, tmp_path / f"out{suffix}")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_awkward_text_comes_back(tmp_path, suffix):
    plain = [text for text in AWKWARD if "\ufeff" not in text]
    rows = [{"input": text, "kind": "boundary", "reference": text, "note": text} for text in [*plain, "长" * 70_000]]
    rows += [{"input": "b", "share": share} for share in (1e-05, 5.96e-08, 1e22, 2.0, 10**30)]
    rows.append({"input": "a"} | {f"column:{json.dumps(name)}": "x" for name in {*AWKWARD, *ODD_NAMES} - {"id"}})
    with imported(source(tmp_path, rows)) as file:
        assert_comes_back(file, tmp_path / f"out{suffix}")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_real_files_come_back(tmp_path, suffix, reference_data):
    for name in (
        "alpaca_zh.json",
        "sharegpt_tools_zh.json",
        "openai_evals_fuzzy_match.jsonl",
        "promptfoo_metadata.csv",
    ):
        with imported(reference_data / "formats" / name) as file:
            assert_comes_back(file, tmp_path / f"out{suffix}")


def test_files_read_well_elsewhere(tmp_path):
    cases = [Case({"id": "1", "input": text}) for text in ("已退款", "880123", "-5", "=1+1", " @a", "+1", "-1+1")]
    for suffix in (".csv", ".jsonl"):
        export_cases(lambda: iter(cases), ["id", "input"], tmp_path / f"out{suffix}", None)
    assert (
        (tmp_path / "out.jsonl")
        .read_text("utf-8")
        .startswith('{"id":"1","input":"已退款"}\n{"id":"1","input":"880123"}')
    )
    header, *rows = csv.reader((tmp_path / "out.csv").read_text("utf-8").splitlines())
    assert header == ["\ufeffid", "input"]
    assert [row[1][0] for row in rows] == ["已", "8", "-", "'", "'", "'", "'"]


def test_an_apostrophe_that_was_typed_stays(read):
    assert read("input\n'=1+1\n")[0]["input"] == "'=1+1"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_export_leaves_the_old_file(tmp_path, suffix):
    path = tmp_path / "out" / f"cases{suffix}"
    path.parent.mkdir()
    path.write_text("old")
    cases = [Case({"id": "1", "input": "a"}), Case({"id": "2", "input": "b", "images": ["blob:lost"]})]
    with pytest.raises(KeyError):
        export_cases(lambda: iter(cases), ["id", "input"], path, {}.__getitem__)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_an_unknown_ending(tmp_path):
    with pytest.raises(InputError, match=r"(?s)cannot write this kind of file.*\.xlsx"):
        export_cases(list, [], tmp_path / "cases.docx", None)


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_an_export_replaces_an_unedited_export_and_nothing_else(project, name):
    write_table(project.folder / "own.xlsx", ["问题", "参考答案"], [["运费？", "免运费"]])
    project.cli("dataset", "import", "own.xlsx", "--name", "shop")
    assert [project.cli("dataset", "export", "shop", "--out", name).code for _ in range(2)] == [0, 0]
    if name == "out.csv":
        project.write(name, (project.folder / name).read_bytes().replace("免运费".encode(), b"free"))
    else:
        book = openpyxl.load_workbook(name)
        book.create_sheet("notes")["A1"] = "Ask 王芳"
        book.save(name)
    for file in (name, "own.xlsx"):
        before = (project.folder / file).read_bytes()
        for command in ("export", "perturb"):
            assert (
                "may hold changes that were never imported"
                in project.cli("dataset", command, "shop", "--out", file).err
            )
        assert (project.folder / file).read_bytes() == before


def test_a_text_file_is_replaced_unless_it_is_an_edited_source(project):
    project.cases([{"input": "a"}])
    project.cli("dataset", "import", "cases.jsonl", "--name", "shop")
    for name, code in (("other.jsonl", 0), ("cases.jsonl", 2)):
        project.cases([{"input": "edited"}], name)
        assert project.cli("dataset", "export", "shop", "--out", name).code == code
        assert (b"edited" in (project.folder / name).read_bytes()) == bool(code)
