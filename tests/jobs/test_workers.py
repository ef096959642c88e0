import asyncio
import signal
import time
from collections import Counter
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import gaugeline
from support.queue import Workers, eventually, own_postgres, postgres_programs, queued_suite, register
from support.service import Service, error

pytestmark = pytest.mark.both_databases

RUBRIC = """
metric: polite
scope: Manners.
label_values: [pass, fail]
pass_rule: [It is courteous.]
fail_rule: [It is rude.]
"""


class Echo:
    """Repeats the question once `flowing`, and counts the calls in flight."""

    def __init__(self, delay=0.0):
        self.delay, self.flowing, self.in_flight, self.peak = delay, True, 0, 0

    async def __call__(self, call):
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        await asyncio.sleep(self.delay)
        while not self.flowing:
            await asyncio.sleep(0.02)
        self.in_flight -= 1
        return call.input


def state(job="latest"):
    return gaugeline.show_job(job).state


def asked(service):
    return Counter(call.input for call in service.calls)


def all_right(project, cases, run="latest"):
    lines = project.answers(run)
    return [(line["output"], line["scores"]["correct"]["passed"]) for line in lines] == [
        (f"问题 {n}", True) for n in range(cases)
    ]


def test_a_job_is_gated_cancelled_retried_paused_and_scheduled(project, monkeypatch):
    echo = Echo()
    with (
        Service(echo) as app,
        Service(lambda call: "no") as worse,
        Service(lambda call: error(401), on_probe=None) as dead,
        Service(lambda call: '{"label": "pass", "reason": "fine"}') as judge,
        Workers(project) as workers,
    ):
        register(project, "app", app.target(limits={"concurrency": 2}, api_key_env="APP_KEY"))
        register(project, "worse", worse.target())
        register(project, "dead", dead.target())
        register(project, "main", judge.target(), "judge")
        project.write("rules/polite.yaml", RUBRIC)
        metrics = {"correct": {"scorer": "exact"}, "polite": {"scorer": "judge", "rubric": "rules/polite.yaml"}}
        queued_suite(project, metrics=metrics, judges={"main": {"provider": "registered"}})

        # Only workers need the key. A queued run is theirs already.
        first = project.cli("submit", "suite.yaml", "--name", "base", "--priority", "low", "--json").json
        held = project.cli("resume", "base")
        assert (held.code, f"jobs cancel {first['id']}" in held.err) == (2, True)
        (project.folder / "rules/polite.yaml").unlink()
        with monkeypatch.context() as patch:
            patch.setenv("APP_KEY", "sk-only-workers-0123456789")
            workers.start()
        done = project.cli("jobs", "show", first["id"][:6], "--wait", "--json")
        assert (done.code, done.run["status"], done.run["overall"]["score"]) == (0, "complete", 100)
        assert set(asked(app).values()) == {1}
        assert (len(app.probes), len(judge.calls)) == (1, 40)
        assert app.calls[0].headers["authorization"] == "Bearer sk-only-workers-0123456789"
        assert "It is courteous" in str(judge.calls[0].body)
        for again in (("resume", "base"), ("rescore", "base"), ("resume", "latest")):
            assert project.cli(*again).code == 0  # with the rubric that the store keeps

        # The gate's exit code. A dead service stops only its own run.
        queued_suite(project, targets={name: {"provider": "registered"} for name in ("worse", "dead")})
        gated = project.cli("submit", "suite.yaml", "--against", "base", "--wait", "--json")
        runs = {run["target"]: run for run in gated.json["runs"]}
        assert (gated.code, gated.json["state"], gated.json["verdict"]) == (4, "failed", "block")
        assert (runs["worse"]["comparison"]["regressed"], runs["dead"]["status"]) == (40, "incomplete")
        assert "'dead' stopped" in gated.json["error"]

        # Cancelling keeps the calls in flight, and a retry pays only for the rest.
        app.calls.clear()
        echo.flowing = False
        queued_suite(project)
        project.cli("submit", "suite.yaml")
        eventually(lambda: echo.in_flight == 2)
        assert project.cli("jobs", "retry", "latest").code == 2
        assert project.cli("jobs", "cancel", "latest", "--json").json["state"] == "cancelled"
        time.sleep(1.5)
        echo.flowing = True
        eventually(lambda: gaugeline.show_job("latest").answered == 2)
        assert project.cli("jobs", "show", "latest", "--wait").code == 1
        assert project.cli("jobs", "retry", "latest", "--wait").code == 0
        assert (len(app.calls), all_right(project, 40)) == (40, True)

        # Nothing is asked outside the window, and a paused job holds up no other.
        app.calls.clear()
        hour = (datetime.now(ZoneInfo("Asia/Shanghai")) + timedelta(hours=2)).hour
        night = ("--window", f"{hour}:00-{(hour + 1) % 24}:00", "--timezone", "Asia/Shanghai")
        paused = project.cli("submit", "suite.yaml", *night, "--json").json
        assert paused["paused_until"].endswith(f"T{hour:02}:00:00+08:00")
        queued_suite(project, 3, targets={"worse": {"provider": "registered"}})
        assert project.cli("schedule", "add", "suite.yaml", "--name", "每秒", "--cron", "*/2 * * * * *").code == 0
        eventually(lambda: [job for job in gaugeline.list_jobs().jobs if job.schedule and job.state == "done"])
        assert [each["name"] for each in project.cli("schedule", "list", "--json").json["schedules"]] == ["每秒"]
        assert project.cli("schedule", "remove", "每秒").code == 0
        assert project.cli("runs", "show", "每秒", "--json").run["cases"] == 3
        assert (app.calls, state(paused["id"])) == ([], "queued")
        assert "paused until" in project.cli("jobs", "list").out


@pytest.mark.skipif(not postgres_programs(), reason="install PostgreSQL")
def test_workers_share_limits_and_outlast_a_restart_a_kill_and_a_stop(project, postgres_url, monkeypatch):
    echo = Echo(delay=0.03)
    with own_postgres() as postgres, Service(echo) as app, Workers(project, "--dead-after", 4) as workers:
        monkeypatch.setenv("GAUGELINE_DB", postgres.url)
        killed, stopped, _ = workers.start(3)
        register(project, "app", app.target(limits={"concurrency": 5, "rpm": 3600}))
        queued_suite(project, 400)
        project.cli("submit", "suite.yaml")
        eventually(lambda: len(app.calls) > 100)
        echo.flowing = False
        eventually(lambda: echo.in_flight)
        postgres.stop()
        echo.flowing = True  # these answers arrive with nowhere to go
        time.sleep(1)
        postgres.start()
        eventually(lambda: len(app.calls) > 160)
        stopped.send_signal(signal.SIGTERM)
        assert stopped.wait(30) == 0
        eventually(lambda: len(app.calls) > 260)
        assert set(asked(app).values()) == {1}  # neither lost a paid answer
        times = [call.at for call in app.calls]
        assert 2 < echo.peak <= 5
        assert times[100] - times[0] > 100 / 60 - 0.45  # but for the burst
        killed.kill()
        assert project.cli("jobs", "show", "latest", "--wait").code == 0
        assert all_right(project, 400)
        assert len(app.calls) <= 420
