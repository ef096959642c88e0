"""Two runs of the same `--where` get a verdict on that slice, which never stands for the whole suite."""

import pytest

TREE = {"refund": {"weight": 3}, "ship": {"risk": "high"}, "other": {}}
REFUNDS = ("--where", "task=refund")


def run(project, name, *options, wrong=(), moved=(), **keys):
    tasks = ["ship" if n in moved else list(TREE)[n % 3] for n in range(120)]
    project.cases(
        {"id": f"c{n}", "input": f"q{n}", "reference": "a", "answer": "b" if n in wrong else "a", "task": task}
        for n, task in enumerate(tasks)
    )
    project.suite(**{"task_tree": TREE} | keys)
    return project.cli("run", "suite.yaml", "--name", name, *options, "--json").run


def findings(run):
    return {each["rule"]: each["why"] for each in run["comparison"]["rules"] if each["verdict"] != "pass"}


@pytest.mark.parametrize("options", [(), ("--stop-early",), ("--tier", "quick")])
def test_the_same_slice_can_pass_and_says_so(project, options):
    run(project, "old", *REFUNDS)
    new = run(project, "new", "--where", "task=Refund", "--against", "old", *options)
    assert (new["comparison"]["verdict"], findings(new)) == ("pass", {})
    assert new["comparison"]["headline"].endswith("This verdict covers only cases with task=Refund.")


def test_every_view_states_the_slice(project):
    run(project, "old", *REFUNDS)
    run(project, "new", *REFUNDS)
    for command in (("gate", "old", "new"), ("compare", "old", "new"), ("releases", "list")):
        shown = project.cli(*command)
        assert shown.code == 0 and "task=refund" in shown.out, command
    for name in ("out.md", "out.html", "out.xml"):
        project.cli("report", "new", "--against", "old", "--out", name)
        assert "covers only cases with task=refund" in (project.folder / name).read_text().replace("`", ""), name
    assert "--where task=refund" in project.cli("runs", "show", "new").out
    run(project, "third", *REFUNDS)
    ranking = project.cli("compare", "old", "new", "third").out
    assert "--where task=refund" in ranking and "no scores" not in ranking


def test_a_slice_is_weighed_by_its_own_tasks_and_can_block(project):
    both = (*REFUNDS, "--where", "task=other")
    run(project, "old", *both)
    new = run(project, "new", *both, "--against", "old", wrong=range(0, 60, 3))
    assert new["comparison"]["overall"]["candidate"] == (3 * 50 + 100) / 4
    assert new["comparison"]["verdict"] == "block"
    assert new["overall"]["score"] is None  # a run's own is always that of the whole tree


def test_a_minimum_for_the_whole_suite_does_not_block_a_slice_against_a_full_run(project):
    keys = {"wrong": range(0, 60, 3), "gate": [{"min": 68}]}
    run(project, "old", **keys)
    assert run(project, "new", *REFUNDS, "--against", "old", **keys)["comparison"]["verdict"] == "review"


def test_a_slice_cannot_pass_against_a_named_or_archived_baseline(project, monkeypatch):
    run(project, "old", *REFUNDS)
    project.cli("runs", "export", "old", "--out", "old.zip")
    project.cli("baseline", "set", "prod", "old")
    for options in (["prod"], ["prod", "--stop-early"], ["old.zip"]):
        if "old.zip" in options:
            monkeypatch.setenv("GAUGELINE_HOME", str(project.folder / "empty"))
        new = run(project, "new", *REFUNDS, "--against", *options, wrong=range(1, 120, 3))  # all of `ship` breaks
        assert (new["comparison"]["verdict"], list(findings(new))) == ("review", ["partial_run"])


@pytest.mark.parametrize(
    ("of_base", "of_candidate"),
    [
        ((), REFUNDS),
        (REFUNDS, ()),
        ((*REFUNDS, "--where", "task=ship"), REFUNDS),
        (REFUNDS, (*REFUNDS, "--limit", 30)),
        (("--limit", 30), ("--limit", 30)),
    ],
)
def test_other_selections_cannot_pass(project, of_base, of_candidate):
    run(project, "old", *of_base)
    new = run(project, "new", *of_candidate, "--against", "old")
    assert new["comparison"]["verdict"] == "review"
    assert " ".join(map(str, of_candidate or of_base)) in findings(new)["partial_run"]


def test_a_case_cannot_be_moved_out_of_the_slice_unseen(project):
    run(project, "old", "--where", "id=c0", *("--where", "id=c3"), *REFUNDS)
    new = run(project, "new", "--where", "id=c0", *("--where", "id=c3"), *REFUNDS, "--against", "old", moved=[3])
    assert (new["comparison"]["removed"], list(findings(new))) == (["c3"], ["dataset_changed"])


def test_rules_on_other_tasks_are_not_checked_without_a_task_tree(project):
    keys = {"task_tree": None, "gate": [{"max_drop": 1}, {"task": "ship", "min": 90}]}
    run(project, "old", *REFUNDS, **keys)
    run(project, "new", *REFUNDS, **keys)
    gated = project.cli("gate", "old", "new", "--suite", "suite.yaml")
    assert gated.code == 0 and "Not checked" in gated.out, gated.err
