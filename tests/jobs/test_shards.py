"""How shards take turns. Tests are few and long, since each worker takes seconds to start."""

import signal
import subprocess
import sys

import pytest

import gaugeline
from support.queue import Workers, eventually, queued_suite, register
from support.service import Reply, Service, error

pytestmark = pytest.mark.both_databases

# A minute is too long for a test.
SHORT_TURNS = (
    "import gaugeline.jobs.runner as j, gaugeline.cli as cli; j.TIME_SLICE_SECONDS = 0.3; cli.main(['worker'])"
)


def test_tokens_are_shared_and_a_frozen_worker_stores_nothing_late(project):
    def reply(call):
        return Reply("wrong" if late else call.input, usage=(40, 10), delay=1 if late else 0)

    late = False
    with Service(reply) as app, Service(reply) as other, Workers(project, "--dead-after", 2) as workers:
        register(project, "app", app.target(limits={"tpm": 60_000}, params={"max_tokens": 10}))
        register(project, "other", other.target())
        slow = gaugeline.submit(queued_suite(project, 120))
        frozen, other_worker = workers.start(2)
        queued_suite(project, 4, targets={"other": {"provider": "registered"}})
        assert gaugeline.wait_for_job(slow.id).runs[0].overall.score == 100
        assert app.calls[-1].at - app.calls[0].at > 0.75 * 120 * 50 / 1000  # at most a few calls are not yet settled

        other_worker.terminate()
        other_worker.wait()
        late = True
        job = gaugeline.submit("suite.yaml")
        eventually(lambda: len(other.calls) == 4)
        frozen.send_signal(signal.SIGSTOP)
        late = False
        workers.start()
        assert gaugeline.wait_for_job(job.id).runs[0].overall.score == 100
        frozen.send_signal(signal.SIGCONT)
        eventually(lambda: gaugeline.list_jobs().workers == 2)
        assert [line["output"] for line in project.answers()] == [f"问题 {n}" for n in range(4)]


def test_urgent_work_goes_first_and_a_share_goes_on_where_its_turn_ended(project):
    """Were a shard's errors asked again in each turn, slow ones would keep it from ever ending."""
    with Service(lambda call: error(400) if call.input.endswith("0") else Reply(call.input, delay=0.025)) as app:
        register(project, "app", app.target(limits={"concurrency": 2}))
        job = gaugeline.submit(queued_suite(project, 500))
        with subprocess.Popen([sys.executable, "-c", SHORT_TURNS]) as worker:
            try:
                eventually(lambda: app.calls)
                project.cases([{"input": "urgent", "reference": "urgent"}])
                gaugeline.submit("suite.yaml", gaugeline.Order(priority="high"))
                run = gaugeline.wait_for_job(job.id).runs[0]
            finally:
                worker.kill()
    assert (run.status, run.errors, len(app.calls)) == ("complete", 50, 501)
    assert [call.input for call in app.calls].index("urgent") < 400
