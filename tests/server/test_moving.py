import subprocess

import pytest

import gaugeline
from support.postgres import empty_database
from support.queue import Workers, eventually, queued_suite, register
from support.server import old_and_new
from support.service import Service

pytestmark = pytest.mark.both_databases


def test_a_queued_run_is_neither_deleted_nor_moved_and_a_schedule_goes_on_after_a_move_and_a_restore(
    project, postgres_url, monkeypatch
):
    with Service(lambda call: call.input) as app, empty_database() as url:
        register(project, "app", app.target())
        project.write("form.json", '{"type": "string"}')
        queued_suite(project, 3, metrics={"valid": {"scorer": "json", "schema": "form.json"}})
        job = project.cli("submit", "suite.yaml", "--json").json["id"]
        assert "it is in progress" in project.cli("runs", "delete", "latest", "--force").err
        assert "jobs are queued or running" in project.cli("admin", "move", "--to", url).err

        project.cli("jobs", "cancel", job)
        project.cli("schedule", "add", "suite.yaml", "--name", "often", "--cron", "*/2 * * * * *")
        assert project.cli("runs", "delete", "latest").code == 0  # the schedule still needs its file
        assert project.cli("jobs", "show", job).code == project.cli("jobs", "list").code == 0
        assert "no run to continue" in project.cli("jobs", "retry", job).err
        assert project.cli("admin", "move", "--to", url).code == 0

        monkeypatch.setenv("GAUGELINE_DB", url)
        with Workers(project) as workers:
            workers.start()
            eventually(lambda: [each for each in gaugeline.list_jobs().jobs if each.state == "done"])
            refused = project.cli("admin", "move", "--to", "sqlite:///back.db")
        assert refused.code == 2 and "workers are running" in refused.err

        with empty_database() as restored, Workers(project) as workers:  # with the queue's own tables this time
            subprocess.run(["pg_dump", "--format=custom", "--file=backup.dump", url], check=True)
            subprocess.run(["pg_restore", "--no-owner", "-1", f"--dbname={restored}", "backup.dump"], check=True)
            monkeypatch.setenv("GAUGELINE_DB", restored)
            known = [each.id for each in gaugeline.list_jobs().jobs]
            [worker] = workers.start()
            eventually(
                lambda: [job for job in gaugeline.list_jobs().jobs if job.state == "done" and job.id not in known]
            )
            worker.kill()


def test_the_run_that_a_schedule_is_gated_against_does_not_age_out(project):
    old_and_new(project)
    project.suite(name="shop", targets={"new": {"provider": "recorded", "column": "new"}})
    project.cli("schedule", "add", "suite.yaml", "--name", "nightly", "--cron", "0 2 * * *", "--against", "old")
    [kept] = project.cli("runs", "delete", "--older-than", 0, "--json").json["kept"]
    assert (kept["name"], kept["why"]) == ("old", "the schedule nightly is gated against it")
