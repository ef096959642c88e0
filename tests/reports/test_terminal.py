import pytest

RIGHT = {"old": "yes", "new": "yes"}
BROKE = {"old": "yes", "new": "no"}


@pytest.fixture
def lines(project, monkeypatch):
    def at_80_columns(*arguments):
        monkeypatch.setenv("COLUMNS", "80")
        out = project.cli(*arguments).out
        assert max(map(len, out.splitlines())) <= 80
        return [" ".join(line.split()) for line in out.splitlines()]

    return at_80_columns


def starting(lines, start):
    return [line for line in lines if line.startswith(start)]


def test_a_run_shows_its_figures_and_errors(two_runs, lines):
    two_runs([case | {"task": "faq"} for case in (RIGHT, RIGHT, RIGHT, BROKE, RIGHT | {"new": "crash"})])
    shown = lines("runs", "show", "new")
    assert starting(shown, "metric correct 75.0 [19.4, 99.4] 4 of 5")
    assert starting(shown, "task faq 75.0 [19.4, 99.4] 4 of 5")
    assert starting(shown, "overall 75.0 [19.4, 99.4] 4 of 5")
    assert starting(shown, "1 of 5 calls failed: exception ×1.")
    assert "P95 latency: " in " ".join(shown)


def test_several_runs_are_ranked(two_runs, lines):
    two_runs([RIGHT, {"old": "no", "new": "yes"}])
    shown = lines("run", "suite.yaml", "--name", "both")
    assert starting(shown, "1. both/new 100.0")
    assert starting(shown, "2. both/old 50.0")
    assert "metric correct 100.0 50.0" in shown


def test_a_comparison_names_the_verdict_and_a_few_regressed_cases(two_runs, lines):
    two_runs(
        [BROKE | {"task": "faq"}] * 11
        + [BROKE | {"id": "rare", "task": "forms", "input": "怎么\n开发票？"}]
        + [RIGHT | {"task": "faq"}] * 8
    )
    shown = lines("gate", "old", "new")
    assert starting(shown, "overall 100.0 40.0 -60.0 [")
    assert "20 cases compared: 12 regressed, 0 improved" in shown
    assert starting(shown, "rare 怎么 开发票？ correct:")
    assert "and 7 more" in shown
    assert starting(shown, "Verdict") == [shown[0]] * 2 == ["Verdict: BLOCK (candidate new against baseline old)"] * 2


def test_markup_and_control_characters_are_shown_not_obeyed(two_runs, lines):
    name = "[/INST]\x1b[2J:smile:"
    two_runs([BROKE | {"id": name, "task": name}])
    for command in (("gate", "old", "new"), ("runs", "show", "new"), ("run", "suite.yaml")):
        shown = "\n".join(lines(*command))
        assert "[/INST]\\x1b[2J:smile:" in shown
        assert "\x1b" not in shown


def test_of_many_tasks_the_worst_come_first(two_runs, lines):
    two_runs([RIGHT | {"task": f"t{n}"} for n in range(25)] + [BROKE | {"task": "zebra"}])
    for command in (("gate", "old", "new"), ("runs", "show", "new")):
        shown = lines(*command)
        assert starting(shown, "task ")[0].startswith("task zebra")
        assert "and 6 more tasks" in shown


def test_a_gated_run_explains_each_reason_code_of_its_table_once(two_runs, lines):
    two_runs([RIGHT, BROKE, {"old": "", "new": ""}])
    shown = lines("run", "suite.yaml", "--target", "new", "--against", "old")
    assert "empty_answer ×1" in " ".join(shown)
    assert len(starting(shown, "empty_answer The")) == 1
