import csv
import json
from itertools import combinations

import krippendorff
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from gaugeline.lib.stats.agreement import agreement
from support.reviewing import label, recorded


def measured(project, **verdicts):
    recorded(project)
    rows = [(f"c{n}", "correct", who, said) for who, each in verdicts.items() for n, said in enumerate(each)]
    assert label(project, "first", rows).code == 0
    return project.cli("review", "agreement", "first", "--json").json["metrics"]["correct"]


def test_the_textbook_pair(project):
    found = measured(project, ann=[1, 0, 1, 1, 0, 1], bo=[1, 0, 1, 0, 0, 1])
    assert (round(found["kappa"], 4), found["agreement"], found["cases"]) == (0.6667, pytest.approx(5 / 6), 6)
    assert [(each["case_id"], each["labels"]) for each in found["disagreements"]] == [
        ("c3", {"ann": True, "bo": False})
    ]
    assert found["intervals"]["agreement"] == pytest.approx([0.3588, 0.9958], abs=1e-4)  # Clopper-Pearson, 5 of 6
    assert not found["too_low"]
    assert "0.6667 [" in project.cli("review", "agreement", "first").out


def test_low_agreement_says_to_improve_the_rubric(project):
    assert measured(project, ann=[1, 0, 1, 0], bo=[0, 1, 0, 1])["kappa"] == -1
    assert "Improve the rubric before labelling more" in project.cli("review", "agreement", "first").out


def test_kappa_is_undefined_when_everything_passes(project):
    found = measured(project, ann=[1] * 5, bo=[1] * 5)
    assert (found["kappa"], found["alpha"], found["agreement"]) == (None, None, pytest.approx(1))
    assert "Kappa is undefined" in project.cli("review", "agreement", "first").out


def test_full_agreement_still_has_an_interval(project):
    low, high = measured(project, ann=[1, 0] * 5, bo=[1, 0] * 5)["intervals"]["kappa"]
    assert 0.2 < low < 0.8 and high == 1


def test_one_person_in_two_spellings_is_no_pair(project):
    found = measured(project, Ann=[1, 0], ann=[1, 0])
    assert (found["cases"], found["kappa"], found["labelled"]) == (0, None, 2)


def test_hanna_equals_the_reference_tools(project, reference_data):
    with (reference_data / "hanna" / "ratings.csv").open() as file:
        ratings = list(csv.DictReader(file))
    expected = json.loads((reference_data / "hanna" / "expected.json").read_text())
    project.cases({"id": i, "input": i, "reference": "a", "answer": "a"} for i in {r["story_id"] for r in ratings})
    project.suite(metrics={name: {"scorer": "exact"} for name in expected})
    project.cli("run", "suite.yaml")
    raters = ("rater_1", "rater_2", "rater_3")
    rows = [(r["story_id"], r["criterion"], who, int(float(r[who]) >= 3)) for r in ratings for who in raters]
    assert label(project, "latest", rows).json["added"] == 19_008
    metrics = project.cli("review", "agreement", "latest", "--json").json["metrics"]
    for name, figures in expected.items():
        found, published = metrics[name], figures["pass_is_3_or_more"]
        table = [[row[3] for row in rows if row[1:3] == (name, who)] for who in raters]
        kappas = [cohen_kappa_score(*pair) for pair in combinations(table, 2)]
        assert [pair["kappa"] for pair in found["pairs"]] == pytest.approx(kappas, abs=1e-12)
        assert found["kappa"] == pytest.approx(np.mean(kappas), abs=1e-12)
        assert found["alpha"] == pytest.approx(krippendorff.alpha(table, level_of_measurement="nominal"), abs=1e-12)
        assert (found["alpha"], found["agreement"], found["pairs"][0]["kappa"], found["cases"]) == pytest.approx(
            (published["alpha"], published["pairwise_agreement"], published["cohen_kappa_raters_1_2"], 1056), abs=1e-6
        )


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.sampled_from([True, False, None])] * 4), max_size=25))
def test_alpha_with_missing_labels(rows):
    rows = [(True, True, None, None), (False, None, False, None), *rows]
    found = agreement([{str(who): said for who, said in enumerate(row) if said is not None}] for row in rows)
    table = np.array(rows, dtype=float).T
    assert found.alpha.value == pytest.approx(krippendorff.alpha(table, level_of_measurement="nominal"))
    assert found.alpha.low < found.alpha.high


@pytest.mark.parametrize(("size", "cells"), [(15, [0.2, 0.05, 0.05, 0.7]), (100, [0.3, 0.1, 0.15, 0.45])])
def test_the_interval_of_kappa_covers_the_truth(size, cells):
    whole = np.repeat(range(4), np.multiply(cells, 100).round().astype(int))
    truth, random, covered = cohen_kappa_score(whole // 2, whole % 2), np.random.default_rng(1), []
    for _ in range(300):
        found = agreement([{"a": bool(cell // 2), "b": bool(cell % 2)}] for cell in random.choice(4, size, p=cells))
        covered += [found.kappa.low <= truth <= found.kappa.high] if found.kappa else []
    assert np.mean(covered) >= 0.92


def test_full_agreement_is_exactly_one():
    assert agreement([[{"ann": True, "bo": True}]] * 6).share.value == 1
