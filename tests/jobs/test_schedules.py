import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from sqlalchemy.exc import OperationalError

import gaugeline
from gaugeline.auth.workspace import authorize
from gaugeline.core.errors import Stopped
from gaugeline.core.permissions import Permission
from gaugeline.db.outages import retry_on_outage
from gaugeline.jobs.submission import submit_due_job
from gaugeline.targets.registry import RegistryQueries
from gaugeline.traces.models import Feedback
from gaugeline.traces.service import add_feedback
from support.hooks import Hook
from support.production import VERDICT, mixed, traffic, watching
from support.queue import Workers, eventually, queued_suite, register
from support.server import TOKEN, serving
from support.service import Reply, Service
from support.team import enrol, events, token_for

pytestmark = pytest.mark.both_databases

PRICE = {"input": 100_000, "output": 0}  # a call costs 1
OFTEN = ("--cron", "*/2 * * * * *")


def ended(schedule, state):
    return [job for job in gaugeline.list_jobs().jobs[::-1] if (job.schedule, job.state) == (schedule, state)]


def test_a_server_scores_traces_and_makes_cases_on_schedules(project, monkeypatch):
    ids = traffic(mixed(12, 2))
    add_feedback(ids[1], Feedback(thumb="down", reference="七个工作日"))
    enrol("li", "editor")
    token = token_for("li", "edit")
    with Hook() as hook, Service(lambda call: VERDICT) as judge:
        monkeypatch.setenv("GAUGELINE_NOTICE_WEBHOOK", hook.url)
        with serving(project) as server:
            monkeypatch.setenv("GAUGELINE_TOKEN", token)
            there = ("--server", server.url)
            scoring = ("schedule", "score", "suite.yaml", "--name", "线上", *OFTEN, "--since", "2h", *there)
            watching(project, judge.target())
            assert "only what an admin registered" in project.cli(*scoring).err
            register(project, "main", judge.target(), "judge")
            watching(project, {"provider": "registered"})
            assert project.cli("traces", "score", "suite.yaml", "--sample", 1, "--json").json["traces"] == 1
            by_hand = project.cli("traces", "score", "suite.yaml", "--sample", 3, *there)
            assert (by_hand.code, "scored 3 of 11 new traces" in by_hand.out) == (0, True), by_hand.err

            project.write("own.py", "def same(case, answer):\n    return case.reference == answer.output")
            suite = (project.folder / "suite.yaml").read_bytes()
            metrics = {"own": {"scorer": "python", "function": "own.py:same"}, "safe": {"scorer": "blocklist"}}
            watching(project, metrics=metrics, name="other")
            listed = project.cli("traces", "score", "suite.yaml", "--sample", 1, *there)
            assert "Left out own: it needs a reference" in listed.out, listed.err
            project.write("suite.yaml", suite)

            assert project.cli(*scoring).code == 0
            back = ("schedule", "to-cases", "--name", "回流", *OFTEN, "--dataset", "bad", "--rating", "bad", *there)
            assert project.cli(*back).code == 0
            eventually(lambda: len(ended("线上", "done")) > 1 and ended("回流", "done"))
            assert "Added 1 case to bad@1" in project.cli("jobs", "show", ended("回流", "done")[0].id, *there).out
            assert project.cli("schedule", "remove", "回流", *there).code == 0
            trend = project.cli("traces", "trend", *there, "--json").json
            assert (sum(each["scored"] for each in trend["metrics"]["relevant"]), len(judge.calls)) == (12, 10)
            page = server.get("/jobs").text
            assert ("Scoring traces" in page, "Start or schedule a run" in page) == (True, False)

            # It stops when its author may no longer submit, and says so once.
            gaugeline.set_member("li", "viewer")
            [failed] = eventually(lambda: ended("线上", "failed"))
            assert "li may no longer submit" in failed.error
            assert "stopped: li may no longer submit jobs" in project.cli("schedule", "list").out
            assert "Schedule stopped" in server.get("/jobs").text
            [notice] = eventually(lambda: [each.json for each in hook.received])
            assert (notice["event"], notice["facts"]["job"]) == ("job_failed", failed.id)
    fired = {
        (each["actor"], each["via"], each["outcome"]) for each in events(project) if each["action"] == "schedule.run"
    }
    assert fired >= {("li", "schedule", "done"), ("li", "schedule", "refused")}


def test_a_cap_holds_across_workers_and_a_job_stops_early(project, monkeypatch):
    with (
        Hook() as hook,
        Service(lambda call: Reply(call.input, delay=0.05)) as app,
        Service(lambda call: "no") as worse,
        Workers(project) as workers,
    ):
        register(project, "app", app.target())
        queued_suite(project, 300)
        for options, said in (
            (("--max-cost", 5), "no price"),
            (("--max-cost", "nan"), "above 0"),
            (("--stop-early",), "--against"),
        ):
            assert said in project.cli("submit", "suite.yaml", *options).err
        register(project, "app", app.target(price=PRICE))
        register(project, "worse", worse.target())
        monkeypatch.setenv("GAUGELINE_NOTICE_WEBHOOK", hook.url)
        workers.start(2)
        capped = project.cli("submit", "suite.yaml", "--name", "base", "--max-cost", 160, "--wait", "--json")
        assert (capped.code, "budget of 160" in capped.json["error"], capped.json["answered"]) == (
            1,
            True,
            len(app.calls),
        )
        assert 160 <= len(app.calls) <= 162  # each worker's first call is made before its price is known
        assert eventually(lambda: [each.json["event"] for each in hook.received]) == ["job_failed"]
        assert (project.cli("jobs", "retry", "latest", "--wait").code, len(app.calls)) == (0, 300)

        queued_suite(project, 300, targets={"worse": {"provider": "registered"}})
        early = project.cli("submit", "suite.yaml", "--against", "base", "--stop-early", "--wait", "--json")
        assert (early.code, early.run["status"], early.json["answered"]) == (4, "stopped_early", len(worse.calls))
        assert len(worse.calls) < 300
        assert [each.json["event"] for each in hook.received] == ["job_failed", "verdict"]


def test_the_hint_after_a_remote_verdict_works_and_old_history_goes(project, monkeypatch):
    project.cases({"id": n, "input": f"问 {n}", "reference": "是", "old": "是", "new": "否"} for n in range(20))
    project.suite(targets={name: {"provider": "recorded", "column": name} for name in ("old", "new")})
    with serving(project) as server, monkeypatch.context() as client:
        client.setenv("GAUGELINE_HOME", str(project.folder / "elsewhere"))
        client.setenv("GAUGELINE_TOKEN", TOKEN)
        there = ("--server", server.url)
        assert project.cli("submit", "suite.yaml", "--target", "old", "--wait", *there).code == 0
        assert project.cli("baseline", "set", "prod", "latest", *there).code == 0
        blocked = project.cli("submit", "suite.yaml", "--target", "new", "--against", "prod", "--wait", *there)
        [hint] = (line.split()[1:] for line in blocked.out.splitlines() if "gaugeline signoff" in line)
        assert "It may ship" in project.cli(*(word.replace("…", "王") for word in hint)).out
        assert [run["target"] for run in project.cli("runs", "list", *there, "--json").json["runs"]] == ["new", "old"]
        assert "prod" in project.cli("baseline", "list", *there).out

    if not (file := project.folder / ".gaugeline/gaugeline.db").exists():
        pytest.skip("the rest reads the SQLite file")
    old, new = (job.id for job in gaugeline.list_jobs().jobs[::-1])
    with closing(sqlite3.connect(file, isolation_level=None, timeout=30)) as database, Workers(project) as workers:
        aged = "UPDATE workflow_status SET completed_at = completed_at - 8 * 86400000 WHERE workflow_uuid = ?"
        assert database.execute(aged, [f"{old}-1"]).rowcount == 1
        workers.start()
        jobs = "SELECT DISTINCT substr(workflow_uuid, 1, 12) FROM workflow_status"
        eventually(lambda: database.execute(jobs).fetchall() == [(new,)], 20)
    assert gaugeline.show_job(old).state == "done"


def test_times_are_those_of_the_senders_clock(project):
    nightly = ("schedule", "to-cases", "--name", "n", "--cron", "0 22 * * *", "--dataset", "bad")
    said, complaint = project.spawn(*nightly, env=os.environ | {"TZ": "Asia/Shanghai"}).communicate()
    assert said.endswith(" 22:00 +0800\n"), complaint


def test_a_due_job_is_submitted_once_the_database_is_back(project, monkeypatch):
    project.cases([{"input": "q", "reference": "a", "answer": "a"}])
    project.suite(targets={"app": {"provider": "recorded"}})
    gaugeline.add_schedule("suite.yaml", name="nightly", cron="0 2 1 1 *")
    outages, read_registry = [OperationalError("SELECT", None, OSError("gone"))], RegistryQueries.all

    def flaky(queries, kind):
        if outages:
            raise Stopped("the store failed") from outages.pop()
        return read_registry(queries, kind)

    monkeypatch.setattr(RegistryQueries, "all", flaky)
    with authorize(None, Permission.EDIT) as workspace:
        job = retry_on_outage(lambda: submit_due_job(workspace.store, "nightly", datetime.now(UTC)))
    assert (job.state, job.error, outages) == ("queued", None, [])
