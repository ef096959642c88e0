"""What does taking spans cost beside only decoding them, and does `kill -9` lose any that were acknowledged?

python benchmarks/ingest.py [EMPTY_POSTGRESQL_URL]

The bare endpoint is FastAPI on uvicorn, as ours is. It decodes each batch, reads every attribute, and replies. Both
get the same batches in turn, of the SDKs' default sizes and small ones, and the CPU time of each process is read from
Linux's /proc. That of a PostgreSQL server on this machine is printed apart.
"""

import gzip
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

import traffic

MAX_RATIO, SPANS_PER_KIND, MOST_BATCHES, KILLS = 3, 30_000, 600, 5
PROTOBUF, JSON = {"Content-Type": "application/x-protobuf"}, {"Content-Type": "application/json"}
GZIP = {"Content-Encoding": "gzip"}


def protobuf(some, convention="openinference"):
    return [traffic.otlp(some, convention).SerializeToString()]


def one_by_one(some):
    """As a SimpleSpanProcessor sends them."""
    requests = [traffic.otlp(some) for _ in range(traffic.SPANS)]
    for number, request in enumerate(requests):
        spans = request.resource_spans[0].scope_spans[0].spans
        del spans[number + 1 :], spans[:number]
    return [request.SerializeToString() for request in requests]


# The path, the headers, how many of the application's requests are sent at once, and the bodies that hold them.
KINDS = {
    "protobuf, OpenInference": ("/v1/traces", PROTOBUF, 102, protobuf),
    "protobuf, GenAI": ("/v1/traces", PROTOBUF, 102, lambda some: protobuf(some, "genai")),
    "protobuf, gzip": ("/v1/traces", PROTOBUF | GZIP, 102, lambda some: [gzip.compress(*protobuf(some), 1)]),
    "JSON, OpenInference": ("/v1/traces", JSON, 102, lambda some: [traffic.otlp_json(traffic.otlp(some))]),
    "CozeLoop": ("/v1/loop/traces/ingest", JSON, 20, lambda some: [traffic.cozeloop(some)]),
    "protobuf, 10 spans": ("/v1/traces", PROTOBUF, 2, protobuf),
    "protobuf, 1 span": ("/v1/traces", PROTOBUF, 1, one_by_one),
}


def serve_bare():
    import uvicorn
    from fastapi import FastAPI, Request, Response

    app = FastAPI(telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False})

    @app.post("/v1/traces")
    async def otlp(request: Request):
        body = await request.body()
        body = gzip.decompress(body) if "content-encoding" in request.headers else body
        if request.headers["content-type"] == "application/json":
            for resource in json.loads(body)["resourceSpans"]:
                for span in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
                    {each["key"]: next(iter(each["value"].values())) for each in span["attributes"]}
        else:
            for resource in traffic.ExportTraceServiceRequest.FromString(body).resource_spans:
                for span in (span for scope in resource.scope_spans for span in scope.spans):
                    {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}
        return Response()

    @app.post("/v1/loop/traces/ingest")
    async def loop(request: Request):
        for span in json.loads(await request.body())["spans"]:
            {key: value for group, tags in span.items() if "tags" in group for key, value in tags.items()}
        return Response(b'{"code": 0, "msg": ""}')

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=600)).run([listener])


@contextmanager
def started(*arguments):
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            process.port = urlsplit(process.stdout.readline().split()[-1].decode()).port
            yield process
        finally:
            process.kill()


def applications_token():
    import gaugeline

    gaugeline.add_person("shop", password=None)
    gaugeline.set_member("shop", "editor")
    return gaugeline.create_token("benchmark", person="shop", scopes=["trace"]).token


def ours():
    return started("-m", "gaugeline", "serve", "--port", "0", "--no-worker")


def post(connection, path, body, headers):
    connection.request("POST", path, body, headers | {"Authorization": f"Bearer {os.environ['SENDER_TOKEN']}"})
    reply = connection.getresponse()
    reply.read()
    return reply.status


def cpu_seconds(*pids):
    total = 0
    for path in (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat")):
        total += int(path.read_text().split()[0])
    return total / 1e9


def backends(url):
    if not url.startswith("postgres"):
        return []
    import psycopg

    with psycopg.connect(url) as connection:
        return [
            pid for (pid,) in connection.execute("SELECT pid FROM pg_stat_activity WHERE datname = current_database()")
        ]


def compare():
    met = True
    with started(__file__, "--bare") as bare, ours() as server:
        for index, (name, (path, headers, size, bodies_of)) in enumerate(KINDS.items()):
            first = index * SPANS_PER_KIND
            starts = range(first, first + SPANS_PER_KIND // traffic.SPANS, size)[:MOST_BATCHES]
            bodies = [body for start in starts for body in bodies_of(range(start, start + size))]
            connections = [HTTPConnection("127.0.0.1", each.port) for each in (bare, server)]
            for number, body in enumerate(bodies):
                if number == 3:  # the first warm up
                    watched = [[bare.pid], [server.pid], backends(os.environ["GAUGELINE_DB"])]
                    before = [cpu_seconds(*pids) for pids in watched]
                assert [post(connection, path, body, headers) for connection in connections] == [200, 200]
            spans = len(starts) * size * traffic.SPANS * (1 - 3 / len(bodies))
            least, taken, database = ((cpu_seconds(*p) - b) * 1e6 / spans for p, b in zip(watched, before, strict=True))
            beside = f"; with PostgreSQL's {(taken + database) / least:.2f}x" if database else ""
            ratio = f"{taken / least:.2f}x (target {MAX_RATIO}x)"
            print(f"{name:24} {taken:6.1f} µs a span, bare {least:5.1f}: {ratio}{beside}")
            met &= taken / least <= MAX_RATIO
    return met


def send_until_killed(port, first, acknowledged):
    with closing(HTTPConnection("127.0.0.1", port)) as connection, suppress(OSError, HTTPException):
        for start in range(first, first + 10**5, 10):
            request = traffic.otlp(range(start, start + 10))
            if post(connection, "/v1/traces", request.SerializeToString(), PROTOBUF) == 200:
                spans = request.resource_spans[0].scope_spans[0].spans
                acknowledged.extend((span.trace_id.hex(), span.span_id.hex()) for span in spans)


def survives():
    from gaugeline.auth.workspace import Workspace
    from gaugeline.traces.search import get_trace

    acknowledged = []
    for kill in range(1, KILLS + 1):
        with ours() as server:
            shares = [(server.port, kill * 10**6 + n * 10**5, acknowledged) for n in range(4)]
            senders = [threading.Thread(target=send_until_killed, args=share) for share in shares]
            for sender in senders:
                sender.start()
            senders[0].join(random.uniform(0.5, 1.5))
        for sender in senders:
            sender.join()
    with closing(Workspace.local()) as place:
        traces = filter(None, (get_trace(place.store, name) for name in {name for name, _ in acknowledged}))
        lost = set(acknowledged) - {(trace.id, span.id) for trace in traces for span in trace.spans}
    print(f"kill -9, {KILLS} times: {len(lost)} of {len(acknowledged):,} acknowledged spans lost (target 0)")
    return bool(acknowledged) and not lost


if __name__ == "__main__":
    if sys.argv[1:] == ["--bare"]:
        sys.exit(serve_bare())
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"GAUGELINE_HOME": home, "GAUGELINE_DB": "".join(sys.argv[1:])}
        os.environ["SENDER_TOKEN"] = applications_token()
        sys.exit(0 if all([compare(), survives()]) else 1)
