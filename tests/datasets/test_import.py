import base64
import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gaugeline
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.datasets.service import importing, versions
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.store import Store
from gaugeline.evaluation.service.runs import lineage


def numbered(*numbers, **fields):
    return [{"id": f"c{n}", "input": f"问题 {n}", "reference": "a", "answer": "a"} | fields for n in numbers]


def imported(project, cases, *options, name="faq", file="cases.jsonl"):
    project.cases(cases, file)
    return project.cli("dataset", "import", file, "--name", name, *options, "--json")


def exported(project, name):
    assert project.cli("dataset", "export", name, "--out", "out.jsonl").code == 0
    return [json.loads(line)["id"] for line in (project.folder / "out.jsonl").read_bytes().splitlines()]


def test_a_name_means_what_was_imported_last(project, database):
    results = [imported(project, numbered(*ids)).json for ids in ([1, 2], [1, 2, 3], [1, 2], [2, 1])]
    assert [(each["dataset"], each["new"], each["previous"]) for each in results] == [
        ("faq@1", True, None),
        ("faq@2", True, "faq@1"),
        ("faq@1", False, "faq@2"),
        ("faq@1", False, "faq@1"),
    ]
    project.suite(dataset="faq")
    assert project.cli("run", "suite.yaml", "--json").run["datasets"] == ["faq@1"]
    assert imported(project, numbered(4), "--append").json["cases"] == 3
    assert (exported(project, "faq"), exported(project, "faq@2")) == (["c1", "c2", "c4"], ["c1", "c2", "c3"])


def test_running_a_file_does_not_take_over_an_imported_name(project, database):
    imported(project, numbered(1, 2))
    project.cases(numbered(9), "faq.jsonl")
    project.suite(dataset="faq.jsonl")
    assert project.cli("run", "suite.yaml", "--json").run["datasets"] == ["faq@2"]
    assert exported(project, "faq") == ["c1", "c2"]


def test_a_suite_scores_a_reordered_file_by_its_own_rows(project):
    cases = [*numbered(1), *numbered(2, answer="wrong")]
    imported(project, cases, name="cases")
    project.cases(cases[::-1])
    assert (
        project.cli(
            "run",
            project.suite(),
        ).code
        == 0
    )
    assert [(line["case_id"], line["output"]) for line in project.answers()] == [("c2", "wrong"), ("c1", "a")]


def test_a_tag_never_moves(project, database):
    imported(project, numbered(1), "--tag", "基线", "--tag", "v1.0")
    refused = imported(project, numbered(2), "--tag", "new", "--tag", "基线")
    assert refused.code == 2 and "the tag '基线' is on faq@1" in refused.err
    [listed] = project.cli("dataset", "list", "--json").json["datasets"]
    assert [(each["dataset"], each["tags"]) for each in listed["versions"]] == [("faq@1", ["v1.0", "基线"])]
    imported(project, numbered(2))
    assert project.cli("dataset", "tag", "faq", "基线").code == 2
    assert project.cli("dataset", "tag", "faq@1", "基线").code == 0
    assert project.cli("run", project.suite(dataset="faq@v1.0"), "--json").run["datasets"] == ["faq@1"]
    assert "Did you mean 'v1.0'" in project.cli("dataset", "show", "faq@v1.1").err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--name", "a@1"], "Leave out the @"),
        (["--name", "faq.csv"], "taken for a file"),
        (["--name", ""], "printable"),
        (["--name", "a", "--tag", "2027"], "version's number"),
        (["--name", "a", "--map", "input"], "FIELD=COLUMN"),
        (["--name", "a", "--map", "input=a", "--map", "input=b"], "two columns"),
        (["--name", "a", "--corpus", "nowhere"], "nowhere: there is no such file or folder"),
    ],
)
def test_bad_options_store_nothing(project, options, cause):
    outcome = project.cli("dataset", "import", project.cases(numbered(1)), *options)
    assert outcome.code == 2 and cause in outcome.err
    assert project.cli("dataset", "list", "--json").json == {"datasets": []}


def test_a_file_name_may_begin_with_a_tilde(project):
    assert imported(project, numbered(1), file="~old.jsonl").code == 0
    assert project.cli("dataset", "export", "faq", "--out", "~new.jsonl").code == 0
    assert project.cli("dataset", "diff", "~old.jsonl", "~new.jsonl", "--json").json["unchanged"] == 1
    assert project.cli("run", project.suite(dataset="~new.jsonl")).code == 0


def test_append_skips_what_is_there_and_is_all_or_nothing(project, database):
    imported(project, numbered(1, 2), "--append")
    result = imported(project, numbered(2, 3, 3), "--append").json
    assert [result[key] for key in ("dataset", "cases", "added", "skipped", "duplicates")] == ["faq@2", 3, 1, 1, 1]
    again = imported(project, numbered(3), "--append").json
    assert (again["dataset"], again["new"], again["added"]) == ("faq@2", False, 0)
    clash = imported(project, numbered(4) + numbered(1, reference="b"), "--append")
    assert clash.code == 2 and "cases.jsonl:2: the id 'c1' is also that of a different case in faq@2" in clash.err
    assert exported(project, "faq") == ["c1", "c2", "c3"]
    assert imported(project, numbered(1, 2, 3)).json["dataset"] == "faq@2"


def test_append_without_ids_and_with_a_stored_parent(project):
    twins = [{"input": "q", "city": "Oslo"}, {"input": "q", "city": "Rome"}, {"input": "r"}, *numbered(1)]
    imported(project, twins)
    assert imported(project, twins[:1], "--append").json["skipped"] == 1
    assert "the question is also that of" in imported(project, [{"input": "r", "reference": "x"}], "--append").err
    assert imported(project, numbered(2, parent="c1"), "--append").json["added"] == 1
    assert "the parent 'c7'" in imported(project, numbered(3, parent="c7"), "--append").err


def test_appends_at_once_lose_nothing(project, database):
    files = [project.cases(numbered(*range(n * 500, n * 500 + 600)), f"{n}.jsonl") for n in range(4)]
    processes = [project.spawn("dataset", "import", file, "--name", "faq", "--append") for file in files]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 4
    assert sorted(exported(project, "faq")) == sorted(f"c{n}" for n in range(2100))


def test_an_append_that_is_overtaken_builds_on_the_newer_version(project, database, monkeypatch):
    imported(project, numbered(1))
    with closing(gaugeline.Workspace.local()) as place:
        add = DatasetQueries.of(place.store).add

        def after_another(*arguments, **options):
            importing.import_dataset(project.cases(numbered(2), "other.jsonl"), name="faq", append=True)
            return add(*arguments, **options)

        monkeypatch.setattr(DatasetQueries.of(place.store), "add", after_another)
        importing.import_dataset(project.cases(numbered(3)), name="faq", append=True, workspace=place)
    assert exported(project, "faq") == ["c1", "c2", "c3"]


def test_questions_of_other_datasets_raise_an_alert(project, database):
    known = ["How do I pay?", "7天能退吗？", "1+1", "old"]
    imported(project, [{"input": text} for text in known], "--tag", "frozen")
    imported(project, [{"input": "Sum up", "context": "a"}, {"input": "", "kind": "boundary"}])
    asked = ["new", "how  do i PAY", "７ 天能退吗", "1-1", "Sum up"]
    outcome = imported(project, [*({"input": text} for text in asked), {"input": "", "kind": "boundary"}], name="dev")
    assert outcome.json["shared"] == [{"dataset": "faq@1", "cases": 2, "examples": ["cases.jsonl:2", "cases.jsonl:3"]}]
    assert "warning: 2 questions also in faq@1" in outcome.err
    assert imported(project, [{"input": "old"}]).json["shared"] == []


def test_show_gives_the_mix_and_the_record(project):
    cases = numbered(1, 2, 3, task="退款") + numbered(4, kind="negative", source="manual")
    imported(project, cases, "--author", "李雷", "--note", "first\x1b[2J\ncut", "--source", "tickets of May")
    shown = project.cli("dataset", "show", "faq", "--json").json
    assert shown["mix"] == {
        "task": {"退款": 3, "(none)": 1},
        "kind": {"positive": 3, "negative": 1},
        "source": {"(none)": 3, "manual": 1},
    }
    text = project.cli("dataset", "show", "faq").out
    assert all(part in text for part in ("by 李雷", "tickets of May", "75.0%", r"first\x1b[2J\ncut", "faq@1 (current)"))


def test_images_are_stored_with_an_appended_version(project, database):
    picture = b"\x89PNG\r\n\x1a\n" + bytes(40)
    imported(project, numbered(1))
    file = project.write("a.png", picture)
    assert imported(project, numbered(2, images=["a.png"]), "--append").code == 0
    file.unlink()
    with closing(gaugeline.Workspace.local()) as place:
        [image] = DatasetQueries.of(place.store).case(DatasetQueries.of(place.store).current("faq"), 1).images
        assert BlobQueries.of(place.store).get(image.removeprefix("blob:")).endswith(base64.b64encode(picture))


def test_a_workspace_sees_only_its_own_datasets(project, database):
    imported(project, numbered(1), "--tag", "frozen")
    with closing(gaugeline.Workspace.local()) as ours:
        theirs = gaugeline.Workspace(Store(ours.store.database, "theirs"), "them")
        assert versions.list_datasets(workspace=theirs).datasets == []
        assert lineage("cases.jsonl", workspace=theirs).datasets == []
        assert importing.import_dataset("cases.jsonl", name="dev", workspace=theirs).shared == []
        result = importing.import_dataset(project.cases(numbered(2)), name="faq", tags="frozen", workspace=theirs)
        assert (result.dataset, result.author) == ("faq@1", "them")


def test_diff_by_case_and_field(project, database):
    long = "x" * 500
    imported(project, numbered(1, 2) + numbered(3, n=1, text=long + "old", task="t") + numbered(4))
    project.cases(numbered(3, n=True, text=long + "new", tags=["a"]) + numbered(1, 5, 6, 2))
    result = project.cli("dataset", "diff", "faq", "cases.jsonl", "--limit", 1, "--json").json
    assert [result[key] for key in ("added", "changed", "removed", "unchanged", "reordered")] == [2, 1, 1, 2, True]
    assert result["fields"] == {"n": 1, "text": 1, "task": 1, "tags": 1}
    assert [(case["change"], case["id"]) for case in result["cases"]] == [
        ("added", "c5"),
        ("changed", "c3"),
        ("removed", "c4"),
    ]
    text = project.cli("dataset", "diff", "faq", "cases.jsonl", "--limit", 1).out
    assert all(part in text for part in ('xold" → …x', 'task: "t" → (empty)', "and 1 more"))
    assert len(project.cli("dataset", "list", "--json").json["datasets"]) == 1


references = st.dictionaries(st.sampled_from("abcde"), st.sampled_from("xy"), min_size=1)


@given(references, references)
def test_diff_agrees_with_set_arithmetic(project, old, new):
    files = [
        project.cases([{"id": key, "input": "q", "reference": value} for key, value in cases.items()], name)
        for cases, name in ((old, "old.jsonl"), (new, "new.jsonl"))
    ]
    result = versions.diff_datasets(*files)
    same = len(old.items() & new.items())
    expected = (len(new.keys() - old), len(old.keys() - new), len(old.keys() & new) - same, same)
    assert (result.added, result.removed, result.changed, result.unchanged) == expected


def test_a_column_is_mapped_away_as_the_message_says(project):
    command = ["dataset", "import", project.write("a.csv", "input,source\nq,wiki\n"), "--name", "a", "--json"]
    assert "`--map source=`" in project.cli(*command).err
    assert project.cli(*command, "--map", "source=").json["columns"] == ["id", "input", "original_source"]


def test_kinds_and_sources_under_other_headings_are_pointed_out(project):
    table = "问题,类型,来源,label\n怎么退款,正向,线上,positive\n他住哪里,反向,对抗,negative\n"
    command = ["dataset", "lint", project.write("a.csv", table.encode("gbk"))]
    project.cli("dataset", "import", "a.csv", "--name", "read")
    project.cli("dataset", "export", "read", "--out", "read.jsonl")
    assert '"kind":"negative"' in (project.folder / "read.jsonl").read_text("utf-8").replace(" ", "")
    said = project.cli("dataset", "import", "a.csv", "--name", "a", "--map", "kind=").err
    assert "--map source=来源" in said and "label" not in said
    project.cli("dataset", "export", "a", "--out", "b.csv")
    assert "2 unchanged" in project.cli("dataset", "diff", "a", "b.csv").out
    mapped = project.cli(*command, "--map", "kind=类型", "--map", "source=来源")
    assert not mapped.err and "adversarial cases are 1 of 2" in mapped.out


def test_sample_and_overlap_read_a_file_as_import_does(project):
    project.write("a.csv", "text,source\n请问怎么申请退款,线上\n他住哪里,对抗\n")
    sample = ["sample", "a.csv", "--name", "s", "--size", 1, "--mix", "对抗=100"]
    assert project.cli("dataset", *sample, "--map", "input=text", "--json").json["mix"]["source"] == {"adversarial": 1}
    overlap = ["overlap", "a.csv", project.write("b.txt", "请问怎么申请退款")]
    assert len(project.cli("dataset", *overlap, "--map", "input=text", "--json").json["matches"]) == 1


def test_a_sheet_laid_out_as_a_form_is_read(project):
    table = "回归用例,,,\n业务场景,用户问题（必填）,*标准答案,问题（英文）\n售后,怎么退款,七天,Refund?\n"
    command = ["dataset", "import", project.write("a.csv", table), "--name", "a", "--json"]
    read = project.cli(*command)
    assert set(read.json["columns"]) == {"id", "input", "reference", "业务场景", "问题（英文）"}
    assert "--map task=业务场景" in read.err
    assert not any("业务场景" in project.cli(*command, "--map", each).err for each in ("task=业务场景", "task="))
    project.write("a.csv", table + "合计,,1,\n")
    assert "a.csv:4" in (refused := project.cli(*command).err) and "a total or a note" in refused
