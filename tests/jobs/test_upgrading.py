"""Work that another version of the queue left open goes on."""

import subprocess
import sys

import pytest

import gaugeline
from gaugeline.jobs import queueing
from support.queue import Workers, eventually, queued_suite, register
from support.service import Reply, Service

pytestmark = pytest.mark.both_databases

OTHER_WORKER = """
import sys
from gaugeline.cli import program
from gaugeline.jobs import queueing
queueing.VERSION = "other"
sys.exit(program())
"""


def test_running_and_queued_jobs_and_a_due_schedule_go_on_and_nothing_is_paid_twice(project, monkeypatch):
    with Service(lambda call: Reply(call.input, delay=0.3)) as app, Workers(project) as workers:
        register(project, "app", app.target(limits={"concurrency": 2}))
        queued_suite(project, 40)
        monkeypatch.setattr(queueing, "VERSION", "other")
        project.cli("submit", "suite.yaml", "--name", "running")
        with subprocess.Popen([sys.executable, "-c", OTHER_WORKER, "worker"], stderr=subprocess.PIPE) as other:
            try:
                eventually(lambda: len(app.calls) >= 4)
            finally:
                other.terminate()
            assert b"Traceback" not in other.communicate(timeout=60)[1]
        assert len(app.calls) < 40
        project.cli("submit", "suite.yaml", "--name", "queued")
        project.cli("schedule", "add", "suite.yaml", "--name", "due", "--cron", "0 0 29 2 *")
        store = gaugeline.Workspace.local().store
        with queueing._client(store) as client:
            client.trigger_schedule("default/due")
        store.database.close()

        app.reply = lambda call: call.input
        workers.start()
        eventually(lambda: [job["state"] for job in project.cli("jobs", "list", "--json").json["jobs"]] == ["done"] * 3)
    for name in ("running", "queued", "due"):
        assert project.cli("runs", "show", name, "--json").run["overall"]["score"] == 100
    assert len(app.calls) == 120
