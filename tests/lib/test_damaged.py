"""Whatever is done to a file, a command takes it or refuses it with exit code 2, and a refusal changes nothing."""

import io
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import pytest

from gaugeline.core.case import FIELDS, Case
from gaugeline.core.errors import InputError
from gaugeline.datasets.export import export_cases
from gaugeline.datasets.options import FileOptions
from gaugeline.datasets.parsing.reader import read_file
from support.mutating import (
    ODD_TEXTS,
    mutated_bytes,
    mutated_text,
    mutated_value,
    survive,
    with_member_changed,
)
from support.reviewing import history, label, recorded

pytestmark = pytest.mark.sqlite_only

CALL = {"name": "stock", "arguments": {"sku": 1}}
CASE = {
    "id": "007",
    "input": "运费多少？",
    "context": ["a | b", {"id": "d", "text": "c, d"}],
    "history": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "", "tool_calls": [CALL]}],
    "followups": ["and then?"],
    "images": ["https://shop.test/a.png"],
    "tools": [{"name": "stock", "parameters": {}}],
    "reference": ["2.50", "free"],
    "expected_calls": [CALL],
    "checks": [{"max_length": 50}],
    "kind": "boundary",
    "tags": ["a", "b"],
    "order": 9007199254740993,
}
OF_OTHER_TOOLS = [
    {"instruction": "Add", "input": "1, 2", "output": "3"},
    {"conversations": [{"from": "human", "value": "hi"}, {"from": "gpt", "value": "hello"}], "tools": "[]"},
    {
        "messages": [
            *CASE["history"],
            {"role": "tool", "content": "3"},
            {"role": "assistant", "content": [{"text": "x"}]},
        ]
    },
    {"question": "Which?", "A": "a", "B": "b", "answer": ["A"]},
    {"input": {"question": "q"}, "expectedOutput": {"a": 1}, "status": "ACTIVE", "metadata": {"a": 1}},
    {"vars": {"q": ["a", "b"]}, "assert": [{"type": "contains-any", "value": ["{{ q }}"]}], "metadata": {"a": 1}},
    {"defaultTest": {"assert": [{"type": "equals", "value": 1}]}, "tests": [{"vars": {"q": "a"}, "options": {}}]},
]
SUITE = """name: shop
dataset: [{file: cases.jsonl, map: {input: input}}]
repeats: 2
seed: 1
prompt: {system: "You answer for {{ task }}."}
targets:
  logged: &logged {provider: recorded, column: answer}
  again: {<<: *logged}
metrics:
  correct: {scorer: contains, core: true, weight: 0.5, where: {task: [t0, t1]}}
  short: {scorer: regex, value: "y.s", requires: correct, turn: last}
task_tree:
  t0: {weight: 0.7, risk: high, capabilities: {correct: 2, short: 1}, failure_modes: [a]}
  t1: {capabilities: [correct]}
tiers: {quick: {per_task: 1}}
gate:
  - {metric: overall, max_drop: 1}
  - {task: t0, no_significant_drop: true}
"""


def stored_rows(home):
    with closing(sqlite3.connect(home / "gaugeline.db")) as database:
        return [line for line in database.iterdump() if not line.startswith('INSERT INTO "audit')]


def test_archives(project, monkeypatch):
    recorded(project, 3, name="base", tasks=2)
    project.cli("baseline", "set", "prod", "base")
    recorded(project, 3, name="new", wrong=[0], tasks=2)
    project.cli("review", "queue", "new")
    label(project, "new", [("c0", "correct", "ann", "fail")])
    project.cli("signoff", "prod", "new", "--by", "ann", "--reason", "known", "--rollback", "revert")
    project.cli("runs", "export", "new", "--out", "whole.zip")
    whole, home = Path("whole.zip").read_bytes(), project.folder / "there"
    names = [each.filename for each in ZipFile(io.BytesIO(whole)).infolist() if each.file_size]
    names = [name for name in names if not name.endswith(".questions")] + ["manifest.json"] * 5
    monkeypatch.setenv("GAUGELINE_HOME", str(home))
    project.cli("dataset", "import", "cases.jsonl", "--name", "kept")
    before, empty = stored_rows(home), shutil.copytree(home, "empty")

    def attempt(rng):
        def change(data):
            lines = data.splitlines()
            at = rng.randrange(len(lines))
            lines[at] = json.dumps(mutated_value(json.loads(lines[at]), rng)).encode()
            return b"\n".join(lines)

        in_zip = rng.random() < 0.15
        project.write(
            "a.zip", mutated_bytes(whole, rng) if in_zip else with_member_changed(whole, rng.choice(names), change)
        )
        shutil.rmtree(home)
        shutil.copytree(empty, home)
        if project.cli("runs", "import", "a.zip").code:
            assert stored_rows(home) == before
            return
        for command in ("runs list", "releases list", "dataset list", "report a.zip --against prod --out r.html"):
            assert project.cli(*command.split()).code in (0, 2)
        assert project.cli("report", "a.zip", "--out", "r.jsonl").code in (0, 2)

    survive(attempt, 12)


def read_or_refused(path, mapping=None):
    try:
        read = read_file(path, FileOptions(map=mapping))
    except InputError as error:
        assert path.name in str(error) or "`map`" in str(error), error
        return
    with closing(read.spool):
        for body in read.spool.bodies():
            assert json.loads(body.encode())["id"]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".json", ".yaml"])
def test_text_files_of_cases(tmp_path, suffix):
    cases, path = [Case(CASE), Case({"id": "2", "input": "b", "parent": "007"})], tmp_path / f"t{suffix}"
    export_cases(lambda: iter(cases), [], path, None)
    text = path.read_text(encoding="utf-8")

    def attempt(rng):
        path.write_bytes(mutated_text(text, rng).encode())
        names = [*FIELDS, "order", "json:order", *rng.sample(ODD_TEXTS, 3)]
        read_or_refused(path, {rng.choice(names): rng.choice(names) for _ in range(rng.choice([0, 0, 1, 2]))})

    survive(attempt, 100)


def test_values_of_fields(tmp_path):
    def attempt(rng):
        row = mutated_value(rng.choice([CASE, CASE, *OF_OTHER_TOOLS]), rng)
        (path := tmp_path / "t.json").write_text(json.dumps(rng.choice([row, [row]])), encoding="utf-8")
        read_or_refused(path)

    survive(attempt, 300)


@pytest.mark.parametrize("suffix", [".xlsx", ".xls", ".ods", ".parquet"])
def test_workbooks_and_parquet(tmp_path, suffix):
    path = tmp_path / f"t{suffix}"
    if suffix == ".parquet":
        export_cases(lambda: iter([Case(CASE)]), [], path, None)
    else:
        shutil.copy(Path(__file__).parents[1] / f"lib/formats{suffix}", path)
    whole = path.read_bytes()

    def attempt(rng):
        if whole.startswith(b"PK") and rng.random() < 0.8:
            parts = ["xl/workbook.xml", "xl/styles.xml", *["xl/worksheets/sheet1.xml"] * 3]
            name = "content.xml" if suffix == ".ods" else rng.choice(parts)

            def change(data):
                pieces = data.decode().split('"')  # every second one is an attribute's value
                for _ in range(3):
                    odd = ["", "0", "-1", "99999999999", "nan", "inf", "A0", "ZZZZZZZ9", "A1:A9999999999", "[h", "0.;"]
                    pieces[rng.randrange(1, len(pieces), 2)] = rng.choice([*odd, *rng.choices(pieces[1::2], k=9)])
                return '"'.join(pieces).encode()

            path.write_bytes(with_member_changed(whole, name, change))
        else:
            path.write_bytes(mutated_bytes(whole, rng))
        read_or_refused(path)

    survive(attempt, 60)


def test_suites(project):
    project.cases({"input": f"q{n}", "reference": "yes", "answer": "yes", "task": f"t{n}"} for n in range(2))
    project.write("suite.yaml", SUITE)
    assert project.cli("check", "suite.yaml").code == 0
    from ruamel.yaml import YAML

    data = YAML(typ="safe").load(SUITE)

    def attempt(rng):
        text = mutated_text(SUITE, rng) if rng.random() < 0.5 else json.dumps(mutated_value(data, rng))
        project.write("suite.yaml", text.encode())
        outcome = project.cli("check", "suite.yaml")
        assert outcome.code == 0 or (outcome.code == 2 and outcome.err), outcome.err

    survive(attempt, 50)


def test_label_files(project):
    recorded(project, 3)
    project.cli("review", "queue", "first")
    row = {"case_id": "c0", "metric": "correct", "annotator": "ann", "label": "fail", "reason": "other"}
    row |= {"comment": "太短", "repeat": 1, "dataset": "cases", "item": ""}
    table = "\n".join(",".join(map(str, cells)) for cells in (row, row.values(), (row | {"case_id": "c1"}).values()))

    def attempt(rng):
        if rng.random() < 0.5:
            path = project.write("l.csv", mutated_text(table, rng).encode())
        else:
            path = project.write("l.json", json.dumps(mutated_value([row, row | {"case_id": "c2"}], rng)).encode())
        before = len(history("first"))
        outcome = project.cli("review", "import", "first", path, *rng.choice([[], ["--random-sample"]]))
        assert outcome.code == 0 or (outcome.code == 2 and len(history("first")) == before), outcome.err

    survive(attempt, 30)
