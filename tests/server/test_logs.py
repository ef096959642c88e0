import json
import logging

import pytest

from gaugeline.ui.logs import json_logs
from support.server import TOKEN, old_and_new, serving

pytestmark = pytest.mark.both_databases


def test_a_server_logs_one_json_object_a_line_without_tokens_or_case_text(project):
    old_and_new(project)
    with serving(project) as server:
        server.get(server.link.removeprefix(server.url), token=None)
        for path in ("/healthz", "/api/v1/runs/old/answers", "/api/v1/runs?q=问题", "/api/v1/runs/问题", "/问题"):
            server.get(path)
        server.get("/api/v1/runs", token="a-wrong-token")
        server.get("/healthz")  # by its reply, the line before has been written
        log = server.log
    lines = [json.loads(line) for line in log.splitlines()]
    assert all({"time", "level", "logger", "message"} <= line.keys() for line in lines)
    requests = [line for line in lines if line["message"] == "request"]
    assert [(line["status"], line["workspace"]) for line in requests[1:]] == [
        *[(200, "default")] * 2,
        *[(404, "default")] * 2,
        (401, None),
    ]
    assert requests[1]["route"].endswith("/runs/{run:path}/answers")
    assert not [secret for secret in (TOKEN, "a-wrong-token", server.link[-20:], "问题", "%E9") if secret in log]


def test_a_fault_is_logged_by_its_kind_and_place_but_not_its_words(monkeypatch, capsys):
    monkeypatch.setenv("SHOP_API_KEY", "sk-0123456789")
    case = "我的订单"
    with json_logs():
        try:
            int(case)
        except ValueError:
            logging.getLogger("another.library").exception("two\nlines with %s", "sk-0123456789")
    [line] = map(json.loads, capsys.readouterr().err.splitlines())
    assert (line["message"], line["error"]) == ("two\nlines with ${SHOP_API_KEY}", "ValueError")
    assert "test_logs.py" in line["stack"] and case not in str(line)
