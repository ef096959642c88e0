import os
import shutil
from contextlib import closing

import pytest

import gaugeline
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.datasets.sources import derive_version, find_version


def cases(*numbers):
    return [{"id": str(n), "input": f"q{n}", "reference": "a", "answer": "a"} for n in numbers]


def imported(project, name, *options):
    outcome = project.cli("dataset", "import", "cases.jsonl", "--name", name, *options)
    assert outcome.code == 0, outcome.err
    return outcome


def sampled(parent, name, count=1):
    with closing(gaugeline.Workspace.local()) as place:
        version = find_version(parent, place.store)
        first = list(DatasetQueries.of(place.store).cases(version))[:count]
        return derive_version(
            place.store, name, first, parents=[version], method="sample", settings={"seed": 1}, author="me"
        )


def traced(project, subject):
    """Whether each version and run in the answer is stale."""
    result = project.cli("dataset", "lineage", subject, "--json").json
    return {each.get("dataset") or each["name"]: each["stale"] for each in result["datasets"] + result["runs"]}


@pytest.fixture
def built(project):
    project.write("kb/退款.md", "7 天")
    project.cases(cases(1, 2))
    imported(project, "faq", "--corpus", "kb")
    sampled("faq", "small")
    project.cases(cases(3), "other.jsonl")
    for name, dataset in (("on_small", "small"), ("on_other", "other.jsonl")):
        assert project.cli("run", project.suite(dataset=dataset), "--name", name).code == 0


def test_both_directions(project, database, built):
    chain = {"faq@1": False, "small@1": False, "on_small": False}
    assert [traced(project, subject) for subject in ("on_small", "faq", "small@1", "kb")] == [chain] * 4
    project.write("kb/退款.md", "15 天")
    stale = dict.fromkeys(chain, True)
    assert [traced(project, subject) for subject in ("on_small", "faq", "kb", "kb/退款.md")] == [stale] * 4
    assert traced(project, "cases.jsonl") == chain
    assert traced(project, ".") == stale | {"other@1": False, "on_other": False}
    text = project.cli("dataset", "lineage", "kb").out
    assert all(part in text for part in ("Stale: 2 versions and 1 run", "kb: changed", "sample from faq@1"))
    assert "warning" not in imported(project, "faq", "--corpus", "kb").err
    assert traced(project, "kb") == chain


def test_a_file_that_a_suite_names(project, built):
    project.cases(cases(4), "other.jsonl")
    for _ in range(2):
        project.cli("run", "suite.yaml", "--name", "later")
    assert traced(project, "other.jsonl") == {"other@1": True, "on_other": True, "other@2": False, "later": False}
    assert len(project.cli("dataset", "lineage", "latest", "--json").json["datasets"][0]["origins"]) == 1


def test_only_content_changes_a_corpus(project, built):
    os.utime(project.folder / "kb/退款.md", (0, 0))
    project.write("kb/.DS_Store", "x")
    (project.folder / "kb/loop").symlink_to(project.folder / "kb")
    assert not any(traced(project, "kb").values())
    (project.folder / "kb/退款.md").rename(project.folder / "kb/refunds.md")
    assert all(traced(project, "kb").values())
    shutil.rmtree(project.folder / "kb")
    assert "kb: missing" in project.cli("dataset", "lineage", "kb").out


def test_a_project_that_was_moved(project, monkeypatch):
    project.cases(cases(1), "old/cases.jsonl")
    monkeypatch.chdir(project.folder / "old")
    imported(project, "faq")
    monkeypatch.chdir((project.folder / "old").rename(project.folder / "new"))
    project.cases(cases(2), "new/cases.jsonl")
    assert traced(project, "cases.jsonl") == {"faq@1": True}


def test_a_refilled_file_leaves_the_rolling_version_fresh_but_its_corpus_counts(project, built):
    for number in (5, 6):
        project.cases(cases(number))
        imported(project, "faq", "--append")
    assert traced(project, "faq") == {"faq@1": True, "faq@2": True, "faq@3": False}
    project.write("kb/new.md", "x")
    assert traced(project, "faq")["faq@3"]
    assert "but faq@4 names no corpus; `gaugeline dataset import --corpus PATH`" in imported(project, "faq").err


def test_a_version_may_be_derived_from_itself_or_its_child(project, built):
    steps = [("faq", "faq", 2), ("small", "copy"), ("copy", "small")]
    assert [str(sampled(*step)) for step in steps] == ["faq@1", "copy@1", "small@1"]
    assert traced(project, "copy") == {"faq@1": False, "small@1": False, "copy@1": False, "on_small": False}


def test_deriving_from_a_frozen_version_leaves_the_rolling_one(project, database, built):
    project.cases(cases(5))
    imported(project, "faq", "--append")
    assert str(sampled("faq@1", "faq")) == "faq@3"
    assert project.cli("dataset", "show", "faq", "--json").json["dataset"] == "faq@2"
    assert project.cli("dataset", "show", str(sampled("faq", "faq", 2)), "--json").json["current"]


def test_a_run_of_two_targets_in_a_folder_that_is_a_corpus(project, built):
    imported(project, "all", "--corpus", ".")
    project.suite(dataset="faq", targets={name: {"provider": "recorded", "column": "answer"} for name in "ab"})
    project.cli("run", "suite.yaml", "--name", "both")
    assert traced(project, "both") == {"faq@1": False, "both/a": False, "both/b": False}


def test_unknown_subjects(project, built):
    assert "No dataset is built on" in project.cli("dataset", "lineage", "suite.yaml").out
    for subject, cause in (("smal", "Did you mean 'small'"), ("faq@9", "newest is faq@1"), ("x" * 999, "no dataset")):
        outcome = project.cli("dataset", "lineage", subject)
        assert outcome.code == 2 and cause in outcome.err


def test_a_published_version_has_a_lineage_on_its_first_use(project, monkeypatch):
    assert project.cli("admin", "workspace", "add", "shop").code == 0
    for size in (1, 2):
        monkeypatch.setenv("GAUGELINE_WORKSPACE", "default")
        project.cases(cases(*range(size)))
        imported(project, "faq")
        gaugeline.publish_dataset("faq")
        monkeypatch.setenv("GAUGELINE_WORKSPACE", "shop")
        if size == 1:
            gaugeline.show_dataset("default:faq")
    assert traced(project, "default:faq") == {"default:faq@2": False}
