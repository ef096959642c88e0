import os
import pty
import re
import socket
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaugeline.core.run import PlannedCase
from gaugeline.runs.planning import in_run_order
from support.service import Reply, Service, error


def numbered(count, **fields):
    return [{"id": f"c{n}", "input": f"q{n}", "reference": f"Q{n}", **fields} for n in range(count)]


def right(call):
    return call.input.upper()


def dead_target():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
    return {"provider": "openai", "base_url": url, "model": "m", "limits": {"retries": 0}}


def test_every_case_is_asked_once_per_repeat_and_once_before_any_twice(project):
    project.cases(numbered(450))
    with Service(right) as service:
        project.suite(targets={"m": service.target(limits={"concurrency": 1})}, repeats=2)
        run = project.cli("run", "suite.yaml", "--json").run
    asked = [call.input for call in service.calls]
    assert len(set(asked[:450])) == 450 and set(Counter(asked).values()) == {2}
    assert (run["status"], run["cases"], run["errors"], run["overall"]["score"]) == ("complete", 450, 0, 100)


def test_check_estimates_and_stores_nothing(project):
    project.cases([*numbered(10), {"input": "no reference"}])
    with Service(right) as service:
        project.suite(targets={"m": service.target(price={"input": 1, "output": 2, "currency": "CNY"})}, repeats=3)
        outcome = project.cli("check", "suite.yaml", "--json")
    forecast = outcome.json["targets"]["m"]
    assert (forecast["calls"], outcome.json["metrics"], len(service.calls)) == (33, {"correct": 10}, 0)
    assert forecast["cost"] == pytest.approx((forecast["input_tokens"] + 2 * forecast["output_tokens"]) / 1e6)
    assert "1 case lacks a reference" in outcome.err
    assert not (project.folder / ".gaugeline").exists()


def test_check_of_a_dead_service_exits_1(project):
    project.cases(numbered(1))
    project.suite(targets={"m": dead_target()})
    outcome = project.cli("check", "suite.yaml")
    assert outcome.code == 1 and "target 'm'" in outcome.err


def test_a_dead_service_stops_only_its_own_target(project):
    project.cases(numbered(5))
    with Service(right) as service:
        project.suite(targets={"dead": dead_target(), "alive": service.target()})
        outcome = project.cli("run", "suite.yaml", "--name", "both", "--json")
    assert outcome.code == 1 and "gaugeline resume" in outcome.err
    assert [(run["name"], run["status"]) for run in outcome.json["runs"]] == [
        ("both/dead", "incomplete"),
        ("both/alive", "complete"),
    ]
    assert [run["target"] for run in project.cli("runs", "show", "both", "--json").json["runs"]] == ["dead", "alive"]


def test_a_failed_call_is_an_error_and_a_gate_with_many_does_not_pass(project):
    project.cases(numbered(50))
    with Service(right) as good, Service(lambda call: error(400) if call.input.endswith("7") else right(call)) as bad:
        project.suite(targets={"good": good.target(), "bad": bad.target()})
        project.cli("run", "suite.yaml", "--target", "good", "--name", "base")
        outcome = project.cli("run", "suite.yaml", "--target", "bad", "--against", "base", "--json")
    correct = outcome.run["metrics"]["correct"]
    assert (outcome.code, outcome.run["errors"], correct["score"], correct["scored"], correct["of"]) == (
        3,
        5,
        100,
        45,
        50,
    )


def test_a_run_that_scores_nothing_exits_1(project):
    project.cases(numbered(3))
    project.write("app.py", "def answer(case): raise KeyError('x')")
    project.suite(targets={"app": {"provider": "python", "function": "app.py:answer"}})
    outcome = project.cli("run", "suite.yaml", "--json")
    assert (outcome.code, outcome.run["overall"]["score"]) == (1, None)
    assert "scored nothing" in outcome.err


def test_part_of_a_suite(project):
    cases = [case | {"task": "ab"[n % 10 == 0], "tags": ["x", f"t{n % 4}"]} for n, case in enumerate(numbered(40))]
    project.cases([case | {"answer": "?" if n < 3 else case["reference"]} for n, case in enumerate(cases)])
    project.suite()

    def asked(*options):
        outcome = project.cli("run", "suite.yaml", *options)
        assert outcome.code == 0, outcome.err
        return [line["case_id"] for line in project.answers()]

    assert len(asked("--name", "full")) == 40
    assert asked("--failed-in", "full") == ["c0", "c1", "c2"]
    assert asked("--where", "task=B") == ["c0", "c10", "c20", "c30"]
    assert asked("--where", "task=b", "--where", "tags=t0", "--where", "tags=t1") == ["c0", "c20"]
    first = asked("--limit", "4")
    assert len(first) == 4 and {"c0", "c10", "c20", "c30"} & set(first) and asked("--limit", "4") == first
    assert project.cli("gate", "full", "latest").code == 3
    for options, cause in [
        (("--where", "task=c"), "no case is selected"),
        (("--where", "tsak=a"), "Did you mean 'task'?"),
        (("--where", "task"), "is not FIELD=VALUE"),
        (("--limit", "0"), "at least 1"),
        (("--target", "loged"), "Did you mean 'logged'?"),
        (("--against", "ful"), "Did you mean 'full'?"),
        (("--name", "latest"), "cannot be a name"),
        (("--nonsense",), "--nonsense"),
    ]:
        outcome = project.cli("run", "suite.yaml", *options)
        assert outcome.code == 2 and cause in outcome.err


def test_a_task_may_have_its_own_dataset_and_prompt(project):
    project.cases([{"id": "1", "input": "a", "reference": "faq: a"}], "faq.jsonl")
    project.cases([{"id": "1", "input": "b", "reference": "any: b"}], "forms.jsonl")
    with Service(lambda call: call.input) as service:
        tree = {
            "faq": {"dataset": "faq.jsonl", "prompt": {"user": "faq: {{ input }}"}},
            "form": {"dataset": "forms.jsonl"},
        }
        project.suite(
            dataset=None, prompt={"user": "any: {{ input }}"}, task_tree=tree, targets={"m": service.target()}
        )
        project.cli("run", "suite.yaml", "--name", "base")
        run = project.cli("run", "suite.yaml", "--against", "base", "--json").run
    assert {name: task["score"] for name, task in run["tasks"].items()} == {"faq": 100, "form": 100}
    assert run["comparison"]["paired"] == 2
    assert project.cli("rescore", "base", "--json").run["overall"]["score"] == 100


def test_a_key_that_a_service_echoes_is_nowhere(project, monkeypatch):
    monkeypatch.setenv("SHOP_PASS", 'sk-"very"-secret-1234')
    project.cases(numbered(4))

    def echo(call):
        said = f"you sent {call.headers['x-shop']}"
        return error(400, said) if call.input == "q0" else said

    with Service(echo) as service:
        careless = service.target(headers={"Authorization": "Bearer sk-secret-1234"})
        project.suite(targets={"m": service.target(headers={"X-Shop": "Bearer ${SHOP_PASS}"}), "unused": careless})
        outcome = project.cli("run", "suite.yaml", "--target", "m")
    assert service.calls[0].headers["x-shop"] == 'Bearer sk-"very"-secret-1234'
    assert project.answers()[1]["output"] == "you sent Bearer ${SHOP_PASS}"
    project.cli("report", "latest", "--out", "report.html")
    assert "secret-1234" not in outcome.out + outcome.err
    files = [file for file in project.folder.rglob("*") if file.is_file()]
    assert [file.name for file in files if b"secret-1234" in file.read_bytes()] == ["suite.yaml"]


def test_a_log_gets_plain_lines_and_a_users_print_does_not_spoil_the_json(project):
    project.cases(numbered(3))
    project.write("app.py", "print('loading')\ndef answer(case):\n    print('asked')\n    return case.input.upper()")
    project.suite(targets={"app": {"provider": "python", "function": "app.py:answer"}})
    outcome = project.cli("run", "suite.yaml", "--json")
    assert outcome.run["overall"]["score"] == 100
    assert "app: 3/3 done, 0 errors" in outcome.err and "asked" in outcome.err and "\x1b" not in outcome.err


def test_a_terminal_gets_a_bar_with_rate_time_left_and_cost(project):
    project.cases(numbered(12))
    screen, terminal = pty.openpty()
    with Service(lambda call: Reply("x", delay=0.1)) as service:
        price = {"input": 1000, "output": 1000, "currency": "CNY"}
        project.suite(targets={"m": service.target(price=price, limits={"concurrency": 1})})
        process = project.spawn("run", "suite.yaml", stderr=terminal, env=os.environ | {"TERM": "xterm"})
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError):  # how a terminal says that the process has closed it
            while True:
                shown += os.read(screen, 4096)
        process.communicate()
    os.close(screen)
    assert re.search(r"━.*\d+/12 done, 0 errors, [\d.]+/s, 0:00:\d\d left, [\d.]+ CNY", shown.decode())


@given(st.lists(st.integers(1, 300), min_size=1, max_size=4), st.integers(0, 99))
def test_any_first_part_of_the_order_is_stratified_and_variants_follow_their_parents(sizes, seed):
    parents = [
        PlannedCase(0, 0, 0, 0, f"{t}-{n}", str(t), None, ()) for t, size in enumerate(sizes) for n in range(size)
    ]
    variants = [PlannedCase(0, 0, 0, 0, f"v{each.case_id}", each.task, each.case_id, ()) for each in parents[::7]]
    plan = in_run_order([*variants, *parents], seed)
    assert [case.slot for case in plan] == list(range(len(parents) + len(variants)))
    for case in variants:
        assert (plan[case.slot - 1].case_id, plan[case.slot - 1].batch) == (case.parent, case.batch)
    first = Counter(case.task for case in [case for case in plan if not case.parent][: len(parents) // 2])
    for task, size in enumerate(sizes):
        assert abs(first[str(task)] - size / 2) <= 1 + len(sizes) / 2


def test_an_empty_target_name_is_refused(project):
    project.cases([{"input": "q", "reference": "a", "answer": "a"}])
    project.suite()
    outcome = project.cli("run", "suite.yaml", "--target", "")
    assert outcome.code == 2 and "there is no target ''" in outcome.err


@pytest.mark.parametrize("option", [("--where", "tags=typo"), ("--failed-in", "latest"), ("--limit", "2")])
def test_a_selected_variant_brings_its_parent(project, option):
    cases = [{"id": f"c{n}", "input": f"q{n}", "reference": "a", "answer": "a"} for n in range(3)]
    typo = {"input": "qq", "reference": "a", "answer": "b", "tags": ["perturbed", "typo"]}
    project.cases([*cases, *(typo | {"id": f"v{n}", "parent": f"c{n}"} for n in range(3))])
    project.suite(metrics={"correct": {"scorer": "exact"}, "steady": {"scorer": "robustness"}})
    project.cli("run", "suite.yaml")
    run = project.cli("run", "suite.yaml", *option, "--json").run
    assert run["unscored"] == 0 and run["metrics"]["steady"]["score"] == 0


def test_a_shared_case_that_one_dataset_has_tagged_is_asked_once(project):
    case = {"id": "c", "input": "q", "reference": "a", "answer": "a"}
    project.cases([case], "frozen.jsonl")
    project.cases([case | {"tags": ["contaminated"]}, case | {"id": "new"}], "rolling.jsonl")
    project.suite(dataset=["frozen.jsonl", "rolling.jsonl"])
    assert project.cli("run", "suite.yaml", "--json").run["cases"] == 2


def test_ctrl_c_in_any_command_exits_1_and_says_so(project):
    project.cases(numbered(1))
    project.write("app.py", "raise KeyboardInterrupt")
    project.suite(targets={"app": {"provider": "python", "function": "app.py:answer"}})
    outcome = project.cli("check", "suite.yaml")
    assert (outcome.code, outcome.err) == (1, "error: interrupted\n")
