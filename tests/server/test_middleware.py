import logging
from contextlib import closing

import pytest
from fastapi.testclient import TestClient

from gaugeline.auth.authentication import Authenticator
from gaugeline.auth.workspace import Workspace
from gaugeline.server.app import create_app
from gaugeline.server.middleware import HEADERS

TOKEN = "a token for the test"


def crash(*_, **__):
    raise RuntimeError("a private detail")


@pytest.mark.parametrize("path", ["/api/v1/baselines", "/baselines"])
@pytest.mark.parametrize(
    "broken",
    ["gaugeline.runs.queries.baselines.BaselineQueries.current", f"{Authenticator.__module__}.owner_principal"],
)
def test_a_bug_is_logged_and_its_reply_has_the_headers_and_no_details(project, monkeypatch, caplog, path, broken):
    monkeypatch.setattr(broken, crash)
    caplog.set_level(logging.INFO, "gaugeline")
    with closing(Workspace.local()) as owner:
        client = TestClient(create_app(Authenticator(owner, TOKEN, [])), base_url="http://127.0.0.1")
        reply = client.get(path, headers={"Authorization": f"Bearer {TOKEN}"})
    assert reply.status_code == 500
    assert "This is a bug in Gaugeline" in reply.text
    assert "a private detail" not in reply.text
    assert HEADERS.items() <= dict(reply.headers).items()
    assert "a private detail" in caplog.text
    assert [each.fields["status"] for each in caplog.records if each.name == "gaugeline.web"] == [500]
