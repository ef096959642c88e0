import errno
import json
import os
import subprocess
import sys
import tracemalloc

import pytest

from gaugeline.reports import data

RIGHT = {"old": "yes", "new": "yes"}


def test_jsonl_has_every_answer_in_the_datasets_order(project, two_runs):
    two_runs([RIGHT] * 30, repeats=2)
    lines = project.answers("new")
    assert [(line["case_id"], line["repeat"]) for line in lines] == [(f"c{n}", r) for n in range(30) for r in (1, 2)]
    assert not any(line["extra"] for line in lines)


def test_jsonl_holds_what_was_said_and_why_it_failed(project, two_runs):
    said = {
        "output": "已退款\u2028好",
        "documents": [{"id": "faq-1", "text": "退款政策"}],
        "tool_calls": [{"name": "refund", "arguments": {"order": 9007199254740993}}],
        "input_tokens": 7,
    }
    two_runs([RIGHT | {"new": said}, RIGHT | {"new": "crash"}])
    answered, crashed = project.answers("new")
    assert (answered["status"], answered["output"], answered["input_tokens"]) == ("ok", said["output"], 7)
    assert answered["documents"] == said["documents"]
    assert answered["tool_calls"][0]["arguments"] == {"order": 9007199254740993}
    assert answered["scores"]["correct"].keys() == {"value", "passed", "reason", "comment"}
    assert (answered["scores"]["correct"]["value"], answered["scores"]["correct"]["passed"]) == (0, False)
    assert (crashed["status"], crashed["scores"]) == ("error", {})
    assert "the index is down" in crashed["error"]["message"]
    text = (project.folder / "answers.jsonl").read_text(encoding="utf-8")
    assert "已退款" in text
    assert len(text.splitlines()) == 2


def test_jsonl_marks_answers_that_only_confirm_a_failure(project, two_runs):
    two_runs([RIGHT, RIGHT | {"new": "no"}], gate=[{"max_regressed": 0}])
    assert project.cli("run", "suite.yaml", "--target", "new", "--against", "old").code == 4
    assert [(line["case_id"], line["extra"]) for line in project.answers()] == [
        ("c0", False),
        ("c1", False),
        ("c1", True),
        ("c1", True),
    ]


def test_jsonl_is_written_in_flat_memory(project):
    project.write("app.py", "def answer(case): return 'x' * 20_000")
    project.cases({"input": str(n), "reference": "y"} for n in range(1500))
    project.suite(targets={"app": {"provider": "python", "function": "app.py:answer"}})
    assert project.cli("run", "suite.yaml").code == 0
    tracemalloc.start()
    outcome = project.cli("report", "latest", "--out", "all.jsonl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert outcome.code == 0
    assert peak < (project.folder / "all.jsonl").stat().st_size / 2


def test_json_is_what_the_commands_print(project, two_runs):
    two_runs([RIGHT, RIGHT | {"new": "no"}])
    assert project.cli("report", "new", "--against", "old", "--out", "out/new.JSON").code == 0
    [run] = json.loads((project.folder / "out/new.JSON").read_bytes())["runs"]
    assert run["overall"]["score"] == 50
    assert run["comparison"] == project.cli("compare", "old", "new", "--json").json
    assert run | {"comparison": None} == project.cli("runs", "show", "new", "--json").run


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("report.htm", "Did you mean '.html'?"),
        ("report", "needs a suffix"),
        ("folder.html", "it is a folder"),
        ("file/report.html", "is not a folder"),
        ("x" * 300 + ".html", "too long"),
    ],
)
def test_a_bad_path_is_refused_before_the_run_is_looked_up(project, name, cause):
    (project.folder / "folder.html").mkdir()
    project.write("file", "")
    outcome = project.cli("report", "no-such-run", "--out", name)
    assert outcome.code == 2
    assert cause in " ".join(outcome.err.split())


def test_a_report_never_replaces_the_cases(project, two_runs):
    two_runs([RIGHT])
    before = (project.folder / "cases.jsonl").read_bytes()
    outcome = project.cli("report", "new", "--out", "cases.jsonl")
    assert outcome.code == 2
    assert "would overwrite the file that holds the suite's cases" in outcome.err
    assert (project.folder / "cases.jsonl").read_bytes() == before


def test_a_failure_midway_keeps_the_old_report(project, two_runs, monkeypatch):
    def rows_until_the_disk_is_full(run, records):
        yield {"case_id": "c0"}
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    two_runs([RIGHT])
    old = project.write("out/answers.jsonl", "the old report")
    monkeypatch.setattr(data, "answer_rows", rows_until_the_disk_is_full)
    outcome = project.cli("report", "new", "--out", old)
    assert outcome.code == 1
    assert "No space left" in outcome.err
    assert old.read_text() == "the old report"
    assert list(old.parent.iterdir()) == [old]


def test_replacing_a_report_keeps_its_link_and_permissions(project, two_runs):
    two_runs([RIGHT])
    private = project.write("private.json", "")
    private.chmod(0o600)
    (project.folder / "link.json").symlink_to(private)
    assert project.cli("report", "new", "--out", "link.json").code == 0
    assert json.loads(private.read_bytes())["runs"][0]["name"] == "new"
    assert private.stat().st_mode & 0o777 == 0o600


def test_json_reports_load_nothing_that_only_other_formats_need():
    script = "import sys, gaugeline.reports.data; print({'gaugeline.reports.models', 'rapidfuzz'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
