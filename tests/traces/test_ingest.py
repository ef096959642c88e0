"""What `serve` does with spans and feedback, on both databases."""

import gzip
import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPException
from itertools import count

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from sqlalchemy import func, select, update

from gaugeline import Workspace
from gaugeline.auth.queries import CredentialQueries
from gaugeline.db.schema import trace_feedback, trace_parts, traces
from gaugeline.traces.queries import TraceQueries
from gaugeline.traces.service import list_traces, show_trace, trace_expiry
from support import postgres
from support.otlp import PROTOBUF, as_protobuf, request, send, span, trace_id
from support.server import TOKEN, Server, serving, shared_project
from support.team import enrol, token_for

JSON = {"Content-Type": "application/json"}
CALL = {"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 10}
LOOP = "/v1/loop/traces/ingest"
both_encodings = pytest.mark.parametrize("encoding", ["protobuf", "json"])


class TestOneServer:
    numbers = count(0xABC)

    @pytest.fixture(scope="class", params=["sqlite", "postgresql"])
    @classmethod
    def server(cls, request, tmp_path_factory):
        with pytest.MonkeyPatch.context() as patch:
            if request.param == "postgresql":
                if not os.environ.get("GAUGELINE_TEST_POSTGRES"):
                    pytest.skip("GAUGELINE_TEST_POSTGRES is not set")
                patch.setenv("GAUGELINE_TEST_STORE", "postgresql")
            with shared_project(tmp_path_factory) as project, serving(project, "--no-worker") as started:
                yield started

    @pytest.fixture
    def n(self):
        return next(self.numbers)

    @both_encodings
    def test_spans_come_late_twice_and_children_first(self, server, n, encoding):
        call, tool = span(n, 2, CALL, parent=1, at=2), span(n, 3, parent=1, at=1, name="tool", status={"code": 2})
        for batch in ([call], [call], [tool, call, call]):
            assert send(server, *batch, encoding=encoding).status == 200
        assert (show_trace(trace_id(n)).name, show_trace(trace_id(n)).input_tokens) == ("tool", 10)
        reply = send(server, span(n, 1, name="root", lasts=4), encoding=encoding, service="gateway")
        assert reply.body == (b"" if encoding == "protobuf" else b"{}")
        send(server, span(n, 4, parent=1, at=-1), encoding=encoding)  # its machine's clock is behind
        trace = server.get(f"/api/v1/traces/{trace_id(n).upper()}").json
        assert [int(each["id"], 16) for each in trace["spans"]] == [4, 1, 3, 2]
        assert (trace["name"], trace["service"], trace["model"], trace["failed"]) == ("root", "gateway", "m", True)
        assert (trace["started_at"], trace["duration_ms"], trace["input_tokens"]) == ("2027-01-01T11:59:59Z", 5000, 10)

    def test_senders_of_the_same_traces_at_once(self, server):
        numbers = list(range(10**6, 10**6 + 150))
        batches = [[span(n, own) for n in numbers[:: 1 if own % 2 else -1]] for own in range(1, 9)]
        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(lambda batch: send(server, *batch, encoding="json").status, batches)) == {200}
        assert len(show_trace(trace_id(10**6 + 70)).spans) == 8

    def test_bad_spans_are_counted_and_the_rest_is_kept(self, server, n):
        spans = span(n), span(0), span(n, 2, spanId="01"), span(n, 3, startTimeUnixNano="0")
        partial = ExportTraceServiceResponse.FromString(send(server, *spans).body).partial_success
        assert (partial.rejected_spans, "trace id" in partial.error_message) == (3, True)
        in_base64 = span(n, 4, traceId="W47/95gDgQPSabYzgT/GDA==")
        assert send(server, *spans, in_base64, encoding="json").json["partialSuccess"]["rejectedSpans"] == "4"
        assert len(show_trace(trace_id(n)).spans) == 1

    def test_json_in_upper_case_with_numbers_for_times(self, server, n):
        loud = span(n, traceId=trace_id(n).upper(), spanId="00000000000000AB", startTimeUnixNano=1798804800000001000)
        send(server, loud, span(n, 2, parent=0xAB, at=1), encoding="json")
        root, child = show_trace(trace_id(n)).spans
        assert (child.parent, root.started_at.microsecond) == (root.id, 1)

    @both_encodings
    def test_large_integers_and_unstorable_characters(self, server, n, encoding):
        odd, kept = ("a\0\ud800", "a\ufffd\ufffd") if encoding == "json" else ("a\0", "a\ufffd")
        said = {"order": 9007199254740993, "session.id": odd, "llm.model_name": odd, odd: [odd, {odd: 0.5}]}
        tool = {"openinference.span.kind": "TOOL", "input.value": f'{{"card": {10**30 + 1}, "s": "\\ud800"}}'}
        assert (
            send(server, span(n, 1, said, name=odd), span(n, 2, tool, at=1), encoding=encoding, service=odd).status
            == 200
        )
        trace = server.get(f"/api/v1/traces/{trace_id(n)}").json
        assert {trace[name] for name in ("name", "service", "session", "model")} == {kept}
        assert trace["spans"][0]["attributes"]["order"] == 9007199254740993
        assert trace["spans"][1]["tool_calls"][0]["arguments"] == {"card": 10**30 + 1, "s": "\ufffd"}
        assert trace["id"] in [each["id"] for each in server.get(f"/api/v1/traces?name={kept}").json["traces"]]
        assert server.get("/api/v1/traces?name=%00&text=%00&failed_metric=%00").json["traces"] == []
        assert server.get("/api/v1/traces/%00").status == 404

    @pytest.mark.parametrize("encoding", ["protobuf", "json", "cozeloop"])
    def test_recorded_credentials_are_neither_stored_nor_shown(self, server, n, encoding):
        key, passed = "Zq8LmN3vB7xC1kJ5", "Hd4Tt6Yy8Uu0Ii2O"
        said = {
            "http.request.header.authorization": [f"Basic {key}"],
            "http.request.header.x_api_key": key,
            "gen_ai.headers": f"{{'X-Api-Key': '{key}', 'X-Team': 'shop'}}",
            "llm.invocation_parameters": f'{{"max_tokens": 5, "api_key": "{key}"}}',
            "url.full": f"https://me:{key}@a.test/v1?alt=sse&key={key}",
        }
        harmless = {"prompt_key": "refund", "eos_token": "</s>", "url.path": "/password"}
        given = f'{{"kwargs": {{"question": "the bearer of this letter", "access_token": "{passed}"}}}}'
        if encoding == "cozeloop":
            one = {"trace_id": trace_id(n), "span_id": "1", "started_at_micros": 1, "input": given}
            server.post(LOOP, data={"spans": [one | {"tags_string": said | harmless}]})
        else:
            send(server, span(n, 1, said | harmless | {"input.value": given}), encoding=encoding)
        with closing(Workspace.local()) as place:
            [stored] = TraceQueries.of(place.store).load([TraceQueries.of(place.store).get_row(trace_id(n))])
        assert key.encode() not in stored.parts[0][1]
        for path in ("/api/v1/traces/", "/traces/"):
            assert passed.encode() not in server.get(f"{path}{trace_id(n)}?span={1:016x}").body
        trace = show_trace(trace_id(n))
        assert (trace.input, trace.spans[0].attributes.items() >= harmless.items()) == (
            "the bearer of this letter",
            True,
        )
        assert trace.spans[0].attributes["gen_ai.headers"] == "{'X-Api-Key': '***', 'X-Team': 'shop'}"
        assert trace.spans[0].attributes["url.full"] == "https://me:***@a.test/v1?alt=sse&key=***"

    def test_refusals_speak_the_senders_protocol(self, server):
        def refused(body, headers=PROTOBUF, **options):
            reply = server.request("POST", "/v1/traces", body, headers=headers, **options)
            assert reply.headers["content-type"] == PROTOBUF["Content-Type"]
            return reply.status, Status.FromString(reply.body).code, Status.FromString(reply.body).message

        zipped = PROTOBUF | {"Content-Encoding": "gzip"}
        assert refused(b"\xff\xff") == (400, 3, "the body is not a valid protobuf ExportTraceServiceRequest")
        assert refused(b"", token="wrong")[:2] == (401, 16)
        assert refused(gzip.compress(bytes(64 * 2**20 + 1), 1), zipped)[:2] == (413, 8)
        assert refused(b"", PROTOBUF | {"Content-Length": str(64 * 2**20 + 1)})[0] == 413
        assert refused(gzip.compress(as_protobuf(request(span(1))))[:-3], zipped)[0] == 400
        assert refused(b"", PROTOBUF | {"Content-Encoding": "br"})[0] == 415
        assert server.request("POST", "/v1/traces", b"{}", headers={"Content-Type": "text/plain"}).status == 415
        for body in (b"[" * 100_000, b'{"resource_spans": []}', b"\xff", b""):
            assert server.request("POST", "/v1/traces", body, headers=JSON).json["code"] == 3
        assert server.post("/v1/traces", data=request(*[0] * 100_001)).status == 413
        assert refused(b"\n\0" * 100_001)[0] == 413
        assert server.request("POST", LOOP, b'{"spans":[],"x":[%s0]}' % (b"{}," * 2**22), headers=JSON).status == 413
        for reply in (
            server.post(LOOP, data={"spans": [{}]}),
            server.post(LOOP, data=[]),
            server.post(LOOP, token=None),
        ):
            assert (reply.json["code"], bool(reply.json["msg"])) == (reply.status, True)
            assert reply.status in (400, 401)

    def test_a_batch_may_be_larger_than_other_requests(self, server, n):
        assert send(server, span(n, 1, {"input.value": "长" * 2**20})).status == 200
        assert show_trace(trace_id(n)).input == "长" * 200

    def test_feedback_before_its_trace_again_and_after_a_change_of_mind(self, server, n):
        def rating_after(**feedback):
            assert server.post(f"/api/v1/traces/{trace_id(n).upper()}/feedback", data=feedback).json == {
                "id": trace_id(n)
            }
            return server.get(f"/api/v1/traces/{trace_id(n)}").json.get("rating", "no trace")

        assert rating_after(thumb="down") == "no trace"
        assert trace_id(n) not in [each.id for each in list_traces(limit=1000).traces]
        send(server, span(n))
        assert [rating_after(thumb="down"), len(show_trace(trace_id(n)).feedback)] == ["bad", 1]
        assert [rating_after(score=0.8), rating_after(comment="谢谢\0"), rating_after(thumb="down")] == [
            "good",
            "good",
            "bad",
        ]
        assert rating_after(thumb="up", at="9999-12-31T23:59:59-10:00") == "good"
        assert rating_after(comment="答错了", reference="七天", by="质检") == "bad"
        assert show_trace(trace_id(n)).feedback[-1].reference == "七天"
        for bad in ({}, {"score": 5}, {"score": float("nan")}, {"thumbs": "down"}, {"comment": "长" * 100_001}):
            assert server.post(f"/api/v1/traces/{trace_id(n)}/feedback", data=bad).status == 400
        assert rating_after(comment="cut \ud83d", by="质检") == "bad"

    def test_an_applications_token_sends_and_reads_nothing(self, server, n):
        enrol("shop", "editor")
        token, path = token_for("shop", "trace"), f"/api/v1/traces/{trace_id(n)}"
        assert send(server, span(n), token=token_for("shop", "read")).status == 403
        assert send(server, span(n), token=token).status == 200
        assert server.post(f"{path}/feedback", data={"thumb": "up"}, token=token).status == 200
        closed = (path, "/api/v1/traces", "/api/v1/runs", "/api/v1/datasets", "/review")
        assert {server.get(each, token=token).status for each in closed} == {403}
        assert server.request("DELETE", path, token=token).status == 403
        with closing(Workspace.local()) as place:
            for each in CredentialQueries.of(place.store).tokens():
                CredentialQueries.of(place.store).revoke(each)
        time.sleep(1.05)
        assert send(server, span(n), token=token).status == 401

    def test_deleting_one(self, server, n):
        send(server, span(n))
        server.post(f"/api/v1/traces/{trace_id(n)}/feedback", data={"thumb": "up"})
        assert [server.request("DELETE", f"/api/v1/traces/{trace_id(n)}").status for _ in "12"] == [200, 404]
        send(server, span(n, 2))
        assert (len(show_trace(trace_id(n)).spans), show_trace(trace_id(n)).feedback) == (1, [])


def test_a_store_that_is_busy_gets_refusals_that_are_retried(project):
    with serving(project, "--no-worker") as server, closing(Workspace.local()) as place, ThreadPoolExecutor(70) as pool:
        with place.store.database.writing() as connection:
            place.store.database.lock(connection, traces)
            waiting = [pool.submit(send, server, span(n)) for n in range(1, 71)]
            assert server.get("/api/v1/runs").status == 200
            replies = [each.result() for each in waiting]
        assert {(each.status, each.headers["retry-after"]) for each in replies} == {(429, "1"), (503, "1")}
        assert send(server, span(1)).status == 200


@pytest.mark.usefixtures("postgres_url")
def test_a_store_that_is_down_gets_refusals_that_are_retried(project, monkeypatch):
    with postgres.empty_store() as url:
        monkeypatch.setenv("GAUGELINE_DB", url)
        name = url.rpartition("/")[2]
        with serving(project, "--no-worker") as server:
            assert send(server, span(1)).status == 200
            postgres.administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            postgres.administer("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", name)
            for reply in (send(server, span(2)), server.post("/api/v1/traces/t/feedback", data={"thumb": "up"})):
                assert (reply.status, reply.headers["retry-after"], name.encode() in reply.body) == (503, "1", False)
            postgres.administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
            assert send(server, span(2)).status == 200


def test_no_acknowledged_span_is_lost_to_a_kill(project):
    acknowledged, enough = set(), threading.Event()

    def keep_sending(first):
        with suppress(OSError, HTTPException):
            for n in count(first):
                if send(server, span(n, 1), span(n, 2)).status == 200:
                    acknowledged.add(trace_id(n))
                if len(acknowledged) >= 60:
                    enough.set()

    environment = os.environ | {"GAUGELINE_TOKEN": TOKEN}
    with project.spawn("serve", "--port", 0, "--no-worker", env=environment) as process, ThreadPoolExecutor(3) as pool:
        try:
            server = Server(re.search(r"http://\S+", process.stdout.readline())[0], None)
            senders = [pool.submit(keep_sending, first) for first in (10**6, 10**7, 10**8)]
            assert enough.wait(60)
        finally:
            process.kill()
        assert [each.result() for each in senders] == [None] * 3
    assert {len(show_trace(each).spans) for each in acknowledged} == {2}


@pytest.mark.usefixtures("database")
def test_serve_expires_traces_by_their_arrival_and_their_workspace(project):
    def left():
        with place.store.database.reading() as connection:
            return [
                connection.scalar(select(func.count()).select_from(each))
                for each in (traces, trace_parts, trace_feedback)
            ]

    assert project.cli("admin", "workspace", "add", "archive").code == 0
    with serving(project, "--no-worker") as server, closing(Workspace.local()) as place:
        send(server, *(span(n, at=-(10**8)) for n in range(1, 452)), encoding="json")
        server.post(f"/api/v1/traces/{trace_id(2)}/feedback", data={"thumb": "down"})
        server.post("/api/v1/traces/never-sent/feedback", data={"thumb": "down"})
        archive = {"Gaugeline-Workspace": "archive"}
        server.post("/v1/traces", data=request(span(2)), headers=archive)
        assert server.post("/api/v1/trace-expiry", data={"days": 0}, method="PUT", headers=archive).json == {"days": 0}
        assert server.post("/api/v1/trace-expiry", data={"days": -1}, method="PUT").status == 400
        assert (trace_expiry().days, left()) == (30, [453, 452, 2])
        with place.store.database.writing() as connection:
            for days, which in {29: traces.c.id == trace_id(1), 31: traces.c.id != trace_id(1)}.items():
                connection.execute(update(traces).where(which).values(heard=traces.c.heard - days * 86_400 * 10**6))
    with serving(project, "--no-worker"), closing(Workspace.local()) as place:
        deadline = time.monotonic() + 30
        while left() != [2, 2, 0] and time.monotonic() < deadline:
            time.sleep(0.05)
        assert left() == [2, 2, 0]
        assert [each.id for each in list_traces().traces] == [trace_id(1)]
