import signal

import gaugeline
from support.queue import Workers, eventually, queued_suite, register
from support.service import Reply, Service


def test_ctrl_c_during_jobs_logs_no_fault_and_loses_no_answer(project):
    with Service(lambda call: Reply(call.input, delay=0.1)) as app, Workers(project) as workers:
        register(project, "app", app.target(limits={"concurrency": 2}))
        jobs = [gaugeline.submit(queued_suite(project, 8)).id for _ in range(12)]  # some will be polling at the end
        (worker,) = workers.start()
        eventually(lambda: len(app.calls) > 2)
        worker.send_signal(signal.SIGINT)
        worker.wait(30)
        assert sum(gaugeline.show_job(job).answered for job in jobs) == len(app.calls)
        app.reply = lambda call: call.input
        workers.start()
        eventually(lambda: all(job.state not in ("queued", "running") for job in gaugeline.list_jobs().jobs))
    assert ({job.state for job in gaugeline.list_jobs().jobs}, len(app.calls)) == ({"done"}, 12 * 8)
