"""Under `ulimit -v` a run ends, with its result or with a clear error."""

import json
import resource
import sys

import pytest

from support.service import Service

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")


def run_within(project, kilobytes, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    limit = (kilobytes * 1024,) * 2
    with project.spawn(
        "run", "suite.yaml", "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit)
    ) as process:
        try:
            out, said = process.communicate(timeout=90)
        finally:
            process.kill()
    assert "Traceback" not in said
    return process.returncode, out, said


def test_700_mb_are_enough_for_a_run_and_200_are_refused_before_any_call(project, monkeypatch):
    project.cases({"input": f"q{n}", "reference": "ok"} for n in range(50))
    with Service() as service:
        project.suite(targets={"m": service.target()})
        code, _, said = run_within(project, 200_000, monkeypatch)
        assert (code, service.calls) == (1, []) and "out of memory" in said
        code, out, _ = run_within(project, 700_000, monkeypatch)
    assert (code, json.loads(out)["runs"][0]["overall"]["score"]) == (0, 100)


def test_more_threads_than_fit_end_in_a_clear_error(project, monkeypatch):
    project.cases({"input": f"q{n}", "reference": "ok"} for n in range(200))
    project.write("app.py", "import time\ndef answer(case):\n    time.sleep(3)\n    return 'ok'")
    project.suite(targets={"app": {"provider": "python", "function": "app.py:answer", "limits": {"concurrency": 1000}}})
    code, _, said = run_within(project, 700_000, monkeypatch)
    assert code == 1 and "out of memory or threads" in said
