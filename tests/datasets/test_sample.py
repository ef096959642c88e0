import csv
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaugeline.auth.workspace import authorize
from gaugeline.core.case import Case
from gaugeline.datasets.options import SampleOptions
from gaugeline.datasets.quality.sampling import select_sample
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.datasets.sources import find_version

MIX = {"production": 60, "backflow": 20, "manual": 10, "adversarial": 10}


def pool(count=1000, sources=tuple(MIX)):
    rng = random.Random(0)
    return [
        {"id": f"c{number}", "input": f"question {number}", "task": rng.choice(["faq", "faq", "faq", "表单"])}
        | {"source": rng.choice(sources), "tags": ["legal"] * (rng.random() < 0.05)}
        for number in range(count)
    ]


def with_intents(counts):
    return [{"input": f"{name} {number}", "intent": name} for name, count in counts.items() for number in range(count)]


def sample(project, *options, size=100):
    """The command's JSON, and the cases that it stored."""
    result = project.cli("dataset", "sample", "cases.jsonl", "--name", "s", "--size", size, "--json", *options).json
    with authorize(None) as place:
        return result, list(DatasetQueries.of(place.store).cases(find_version(result["dataset"], place.store)))


def tally(cases, column):
    return Counter(case.get(column) for case in cases)


def unmet(result):
    return [(each["quota"], each["value"], each["wanted"], each["got"]) for each in result["unmet"]]


def test_all_quotas_hold_at_once(project):
    project.cases(pool())
    result, cases = sample(project, "--task", "faq=40%，表单=60", "--tag", "Legal=30")
    assert tally(cases, "source") == MIX
    assert tally(cases, "task") == {"faq": 40, "表单": 60}
    assert sum("legal" in case.tags for case in cases) in (30, 31)
    assert (result["dataset"], result["parent"], result["unmet"]) == ("s@1", "cases@1", [])


def test_the_seed_decides_and_the_order_of_rows_does_not(project):
    def ids(cases, seed):
        project.cases(cases)
        return {case.id for case in sample(project, "--seed", seed)[1]}

    first = ids(pool(), 1)
    assert first == ids(pool()[::-1], 1)
    assert len(first & ids(pool(), 2)) < 40


def test_without_sources_the_tasks_keep_their_shares(project):
    project.cases([{"input": str(number), "task": "abbccccccc"[number % 10]} for number in range(500)])
    result, cases = sample(project)
    assert (tally(cases, "task"), result["unmet"]) == ({"a": 10, "b": 20, "c": 70}, [])


def test_a_short_source_is_named_and_the_others_fill_in(project):
    few = [{"id": f"a{number}", "input": f"attack {number}", "source": "adversarial"} for number in range(1)]
    project.cases(pool(sources=("production", "backflow", "manual")) + few)
    result, cases = sample(project)
    assert tally(cases, "source") == {"production": 66, "backflow": 22, "manual": 11, "adversarial": 1}
    assert unmet(result) == [("source", "adversarial", 10, 1)]
    outcome = project.cli("dataset", "sample", "cases", "--name", "s", "--size", 100)
    assert "Quota not met: source adversarial: wanted 10, got 1; the dataset has 1" in outcome.out


def test_cases_without_a_source_stand_in_for_the_missing_ones(project):
    project.cases(pool(sources=(None, "adversarial")))
    assert tally(sample(project)[1], "source") == {None: 90, "adversarial": 10}


def test_another_mix(project):
    project.cases(pool())
    assert tally(sample(project, "--mix", "production=3,manual=1")[1], "source") == {"production": 75, "manual": 25}
    assert max(tally(sample(project, "--mix", "none")[1], "source").values()) < 30


def test_frequent_intents_are_capped_and_rare_ones_lifted(project):
    project.cases(with_intents({"track": 900, "refund": 300, "invoice": 100, "fraud": 30, "heir": 8, "Will": 2}))
    result, cases = sample(project, "--cap", "30%", "--floor", 5, "--valuable", "fraud=15")
    assert tally(cases, "intent") == {"track": 30, "refund": 30, "invoice": 18, "fraud": 15, "heir": 5, "Will": 2}
    assert unmet(result) == [("intent", "Will", 5, 2)]


def test_a_cap_holds_even_against_the_size(project):
    project.cases(with_intents({"a": 90, "b": 90}))
    assert unmet(sample(project, "--cap", 10)[0]) == [("size", "", 100, 20)]


def test_variants_follow_their_parents(project):
    cases = pool(200)
    project.cases(cases + [{"id": f"{case['id']}v", "input": "again", "parent": case["id"]} for case in cases])
    result, drawn = sample(project, size=30)
    assert (result["cases"], result["variants"]) == (30, 30)
    assert {case.parent for case in drawn if case.parent} == {case.id for case in drawn if not case.parent}


def test_quotas_hold_over_thousands_of_strata(project):
    rng = random.Random(1)
    project.cases([case | {"intent": f"i{rng.randrange(300)}"} for case in pool(5000)])
    result, cases = sample(project, "--task", "faq=50%", "--tag", "legal=100", "--cap", 4, size=1000)
    assert tally(cases, "source") == {source: 10 * share for source, share in MIX.items()}
    assert tally(cases, "task")["faq"] == 500
    assert (len(tally(cases, "intent")), max(tally(cases, "intent").values()), result["unmet"]) == (300, 4, [])


def test_banking77_by_category(project, reference_data):
    with (reference_data / "banking77/test.csv").open(newline="", encoding="utf-8") as file:
        project.cases([{"input": row["text"], "category": row["category"]} for row in csv.DictReader(file)])
    result, cases = sample(project, "--intent", "Category", size=200)
    assert Counter(tally(cases, "category").values()) == {3: 46, 2: 31}
    assert result["unmet"] == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--task", "faq"], "is not NAME=AMOUNT"),
        (["--task", "faq=0.4"], "Write a share as in 20%"),
        (["--task", "faq=70%,表单=40%"], "add up to more than"),
        (["--tag", "legal=many"], "neither a number nor a share"),
        (["--mix", "prodution=1"], "Did you mean 'production'?"),
        (["--cap", "5"], "need --intent"),
        (["--intent", "tsk"], "Did you mean 'task'?"),
        (["--intent", "task", "--cap", "2", "--floor", "3"], "needs at least 3"),
    ],
)
def test_a_faulty_recipe_stores_nothing(project, options, cause):
    project.cases(pool(50))
    outcome = project.cli("dataset", "sample", "cases.jsonl", "--name", "s", "--size", 10, *options)
    assert outcome.code == 2
    assert cause in outcome.err
    assert "no stored dataset" in project.cli("dataset", "lint", "cases").err


@given(st.integers(1, 80), st.integers(1, 90), st.integers(0, 9))
def test_the_size_is_met_and_a_source_falls_short_only_if_it_must(count, size, seed):
    cases = [Case(fields) for fields in pool(count)]
    drawn = select_sample(cases, SampleOptions(size=size, seed=seed))
    assert len(drawn.ids) == min(size, count)
    assert all(each.got == each.available for each in drawn.unmet)
