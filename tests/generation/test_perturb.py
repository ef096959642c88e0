import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaugeline.core.case import Case
from gaugeline.generation import perturbation
from gaugeline.generation.perturbation import Perturbation

CASES = [
    {"id": "en", "input": "Please cancel my order SO-1234", "reference": "done", "source": "manual", "tags": ["a"]},
    {"id": "zh", "input": "请问订单什么时候发货？", "reference": "明天", "city": "杭州"},
]
KINDS = ["typo", "colloquial", "noise", "mixed"]

PROSE = [
    "please check my order",
    "what is the refund policy",
    "请问我的订单怎么退款",
    "你好，我想修改地址",
    "thanks,",
    "吗？",
]
FIXED = [
    *(
        "3.50",
        "1,200",
        "２０２７",
        "三十五个",
        "twenty",
        "SO-20931",
        "order_id",
        "getOrder",
        "USB",
        "refund@shop.example",
    ),
    *("https://shop.example/订单?order=refund", "/var/order/refund.txt", "`print(order)`", '{"order": "my refund"}'),
    *(
        '"please check this"',
        "'what is your order'",
        "“我的订单”",
        "《怎么退款》",
        "\n```\nplease = refund\n订单\n```\n",
    ),
    *("not", "never", "don't", "without", "不要", "没有", "未到"),
]
NUMBER_OR_NEGATION = re.compile(r"\d+|[一二两三四五六七八九十百千万不没无未别非]|\b(?:no|not|never|without)\b|n't")


def variants(text, seed=0, kinds=(), per_case=None, **fields):
    made = Perturbation(seed, kinds, per_case).apply([Case({"id": "c", "input": text} | fields)])
    return [case.input for case in made][1:]


def perturb(project, *options):
    outcome = project.cli("dataset", "perturb", "cases.jsonl", "--out", "out.jsonl", *options)
    assert outcome.code == 0, outcome.err
    return [json.loads(line) for line in (project.folder / "out.jsonl").read_bytes().splitlines()]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PROSE + FIXED), max_size=8), st.sampled_from(PROSE), st.integers(0, 999))
def test_variants_differ_and_keep_what_carries_the_meaning(parts, prose, seed):
    parts.insert(seed % (len(parts) + 1), prose)
    text = " ".join(parts)
    made = variants(text, seed, per_case=8)
    assert made and len({text, *made}) == len(made) + 1
    for variant in made:
        assert all(variant.count(part) >= text.count(part) for part in parts if part in FIXED)
        assert NUMBER_OR_NEGATION.findall(variant) == NUMBER_OR_NEGATION.findall(text)


def test_real_questions_keep_their_numbers_and_negations(reference_data):
    english = (reference_data / "banking77/test.csv").read_text(encoding="utf-8").splitlines()[1::8]
    chinese = (reference_data / "mucgec/cases.jsonl").read_bytes().splitlines()[::4]
    texts = [line.rpartition(",")[0].strip('"') for line in english] + [json.loads(line)["input"] for line in chinese]
    for text in filter(None, texts):
        made = variants(text)
        assert len(made) == 4
        assert all(NUMBER_OR_NEGATION.findall(each) == NUMBER_OR_NEGATION.findall(text) for each in made), made


def test_no_table_holds_a_number_or_a_negation():
    tables = (perturbation.HOMOPHONES, perturbation.COLLOQUIAL, perturbation.OTHER_LANGUAGE)
    entries = [each for table in tables for written, instead in table.items() for each in (written, *instead)]
    assert not NUMBER_OR_NEGATION.findall(" ".join(entries))


def test_what_the_answer_must_copy_stays():
    reference = json.dumps({"name": "李明", "item": "leather wallet"})
    made = variants("我是李明，想要 leather wallet 的发票", per_case=40, reference=reference)
    assert len(made) > 10 and all("李明" in each and "leather wallet" in each for each in made)


def test_each_kind_does_what_it_says():
    assert set(variants("退款", kinds=["typo"])) == {"退宽"}
    assert set(variants("如何退", kinds=["colloquial"], per_case=9)) == {"咋退", "怎么退"}
    assert variants("my refund", kinds=["mixed"]) == ["my 退款"]
    assert all(each.startswith("un") for each in variants("unlock", kinds=["typo"], per_case=30))


def test_a_variant_is_its_parent_with_another_input(project):
    project.cases(CASES)
    rows = perturb(project)
    assert [rows[0], rows[5]] == CASES
    assert sorted(row["tags"][-1] for row in rows[6:]) == sorted(KINDS)
    for row in rows[1:5]:
        assert (row["parent"], row["source"], row["reference"]) == ("en", "synthetic", "done")
        assert row["tags"][:2] == ["a", "perturbed"] and "SO-1234" in row["input"]
    assert {row["city"] for row in rows[5:]} == {"杭州"}


def test_variants_depend_on_the_seed_and_on_no_other_case(project):
    project.cases(CASES)
    first = perturb(project, "--seed", 1)
    assert first == perturb(project, "--seed", 1) != perturb(project, "--seed", 2)
    project.cases(CASES[1:])
    assert perturb(project, "--seed", 1) == first[5:]


def test_a_version_records_its_making_and_replaces_earlier_variants(project):
    project.cases([*CASES, {"id": "blank", "input": "", "kind": "boundary"}])
    result = project.cli("dataset", "perturb", "cases.jsonl", "--name", "rough", "--json").json
    assert (result["dataset"], result["cases"], result["variants"], result["short"]) == ("rough@1", 3, 8, ["blank"])
    again = project.cli("dataset", "perturb", "rough", "--name", "rough", "--kinds", "Typos,noise", "--json").json
    assert (again["version"]["cases"], again["replaced"], again["kinds"]) == (7, 8, {"typo": 2, "noise": 2})
    assert "perturb" in project.cli("dataset", "lineage", "rough").out


def test_a_metric_for_one_source_is_watched_on_that_sources_variants(project):
    project.cases(CASES)
    perturb(project)
    project.write("app.py", "def answer(case): return 'done'")
    targets = {"app": {"provider": "python", "function": "app.py:answer"}}
    metrics = {"m": {"scorer": "exact", "where": {"source": "manual"}}, "r": {"scorer": "robustness"}}
    project.suite(dataset="out.jsonl", metrics=metrics, targets=targets)
    figure = project.cli("run", "suite.yaml", "--json").run["metrics"]["r"]
    assert figure["scored"] == figure["of"] == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "either --name"),
        (["--name", "a", "--out", "a.jsonl"], "either --name"),
        (["--out", "cases.jsonl"], "the cases come from"),
        (["--out", "a.doc"], ".jsonl"),
        (["--name", "a", "--kinds", "nois"], "Did you mean 'noise'"),
        (["--name", "a", "--per-case", 0], "from 1 to 100"),
        (["--out", "a.jsonl", "--kinds", "typo"], "no case has an input that can be changed"),
    ],
)
def test_bad_usage_changes_nothing(project, options, message):
    project.cases([{"input": "12 + 30"}])
    outcome = project.cli("dataset", "perturb", "cases.jsonl", *options)
    assert outcome.code == 2 and message in outcome.err
    assert not (project.folder / "a.jsonl").exists()
    assert project.cli("dataset", "list", "--json").json["datasets"] == []
