"""No vendor's address is called: presets go to loopback, and their defaults are read as data."""

import asyncio
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from gaugeline.targets.base import provider
from support.service import Raw, error

DEFAULTS = {
    "deepseek": ("https://api.deepseek.com/chat/completions", "DEEPSEEK_API_KEY"),
    "qwen": ("https://dashscope.aliyuncs.com/compatible-mode/v1/chat/completions", "DASHSCOPE_API_KEY"),
    "dashscope": ("https://dashscope.aliyuncs.com/compatible-mode/v1/chat/completions", "DASHSCOPE_API_KEY"),
    "doubao": ("https://ark.cn-beijing.volces.com/api/v3/chat/completions", "ARK_API_KEY"),
    "ark": ("https://ark.cn-beijing.volces.com/api/v3/chat/completions", "ARK_API_KEY"),
    "zhipu": ("https://open.bigmodel.cn/api/paas/v4/chat/completions", "ZAI_API_KEY"),
    "moonshot": ("https://api.moonshot.cn/v1/chat/completions", "MOONSHOT_API_KEY"),
    "siliconflow": ("https://api.siliconflow.cn/v1/chat/completions", "SILICONFLOW_API_KEY"),
    "openrouter": ("https://openrouter.ai/api/v1/chat/completions", "OPENROUTER_API_KEY"),
    "gemini": ("https://generativelanguage.googleapis.com/v1beta/openai/chat/completions", "GEMINI_API_KEY"),
    "vllm": ("http://localhost:8000/v1/chat/completions", None),
    "ollama": ("http://localhost:11434/v1/chat/completions", None),
    "llamacpp": ("http://localhost:8080/v1/chat/completions", None),
}


@pytest.fixture(autouse=True)
def vendor_keys(monkeypatch):
    monkeypatch.delenv("ZHIPUAI_API_KEY", raising=False)
    for variable in {"AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY", *(key for _, key in DEFAULTS.values() if key)}:
        monkeypatch.setenv(variable, f"made-up-{variable}")


@pytest.mark.parametrize("name", DEFAULTS)
def test_a_preset_knows_its_address_and_key(name):
    url, variable = DEFAULTS[name]
    endpoint = provider.get(name)(model="m").endpoint
    assert (endpoint.url, endpoint.headers.get("authorization")) == (url, variable and f"Bearer made-up-{variable}")


def test_at_another_address_a_preset_keeps_its_quirks_but_not_its_key(run, serve):
    service = serve()
    targets = {
        name: service.target(provider=name, model=name, params={"max_completion_tokens": 9})
        for name in [*DEFAULTS, "azure"]
    }
    assert run(None, targets=targets).code == 0
    assert not any("made-up" in str(call.headers) for call in service.calls + service.probes)
    bodies = {call.body["model"]: call.body for call in service.calls}
    assert [name for name in targets if "temperature" not in bodies[name]] == ["moonshot"]
    assert [name for name in targets if "max_tokens" in bodies[name]] == ["ollama"]
    assert run(service.target(provider="qwen", api_key_env="DASHSCOPE_API_KEY")).code == 2


def test_ollama_refuses_an_image_link_before_any_call(run, serve):
    outcome = run(serve().target(provider="ollama"), [{"input": "q", "images": ["https://pictures.test/a.png"]}])
    assert outcome.code == 2 and "no web address" in outcome.err


def gemini_quota(period):
    details = [{"violations": [{"quotaId": f"GenerateRequests{period}PerProjectPerModel"}]}]
    return Raw({"error": {"code": 429, "message": "quota", "status": "RESOURCE_EXHAUSTED", "details": details}}, 429)


@pytest.mark.parametrize(
    ("name", "fault", "outcome"),
    [
        ("qwen", error(429, code="insufficient_quota"), "retried"),
        ("openai", error(429, code="insufficient_quota"), "stopped"),
        ("qwen", error(400, code="Arrearage"), "stopped"),
        ("qwen", error(400, code="data_inspection_failed"), "filtered"),
        ("doubao", error(429, code="SetLimitExceeded"), "stopped"),
        ("doubao", error(400, code="InputTextSensitiveContentDetected"), "filtered"),
        ("zhipu", error(429, code="1113"), "stopped"),
        ("zhipu", error(429, code="1305"), "retried"),
        ("zhipu", error(400, code="1301"), "filtered"),
        ("moonshot", error(429, type="exceeded_current_quota_error"), "stopped"),
        ("siliconflow", Raw({"code": 30001, "message": "no balance", "data": None}, 403), "stopped"),
        ("openrouter", error(403, code=403, metadata={"flagged_input": "q"}), "filtered"),
        ("openrouter", error(402, code=402, headers={"Retry-After": "0"}), "retried"),
        ("gemini", gemini_quota("PerMinute"), "retried"),
        ("gemini", gemini_quota("PerDay"), "stopped"),
        ("openai", error(400, "Your credit balance is too low to access the API."), "stopped"),
        ("openai", error(429, details={"error_code": "enforced_spend_limit_reached"}), "stopped"),
        ("deepseek", error(400, "bad input: Your credit balance is too low"), "failed"),
    ],
)
def test_a_vendors_code_decides_the_outcome(project, run, serve, name, fault, outcome):
    service = serve(lambda call: fault if call.attempt == 1 else "ok")
    said = run(service.target(provider=name)).err
    if "used up" in said:
        assert outcome == "stopped"
    else:
        [answer] = project.answers()
        assert outcome == {"stop": "retried", "content_filter": "filtered", None: "failed"}[answer["finish_reason"]]
    assert len(service.calls) == 1 + (outcome == "retried")


DATED = "/openai/deployments/d/chat/completions?api-version=2024-10-21"


@pytest.mark.parametrize(
    ("ending", "options", "path"),
    [
        ("/", {}, "/openai/v1/chat/completions"),
        ("/openai/v1/", {"api": "responses"}, "/openai/v1/responses"),
        ("", {"api_version": "2024-10-21"}, DATED),
        (DATED, {"model": "other"}, DATED),
        ("/openai/deployments/d", {}, DATED),
        ("/openai", {"api_version": "2025-04-01", "api": "responses"}, "/openai/responses?api-version=2025-04-01"),
    ],
)
def test_azure_takes_either_style_of_address(ending, options, path):
    root = "https://shop.openai.azure.com"
    endpoint = provider.get("azure")(**{"base_url": root + ending, "model": "d"} | options).endpoint
    assert (endpoint.url, endpoint.headers["api-key"]) == (root + path, "made-up-AZURE_OPENAI_API_KEY")
    assert "authorization" not in endpoint.headers


def test_an_installed_package_adds_a_provider(project, ask, monkeypatch):
    project.write("site/shout-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: shout\nVersion: 1.0\n")
    project.write("site/shout-1.0.dist-info/entry_points.txt", "[gaugeline.providers]\nshout = shout_plugin\n")
    project.write(
        "site/shout_plugin.py",
        """
        from gaugeline import Answer
        from gaugeline.targets.base import Provider, provider

        @provider("shout")
        class Shout(Provider):
            mark: str = "!"

            def request(self, question):
                return {"text": question.case.input, "mark": self.mark}

            async def ask(self, request, services, *, last_retry=False):
                return Answer(request["text"].upper() + request["mark"])

            def window(self, services):
                return 8
        """,
    )
    monkeypatch.setattr(provider, "_plugins", provider.all())  # so that later tests do not meet it
    monkeypatch.syspath_prepend(project.folder / "site")
    assert ask({"provider": "shout", "mark": "?"})[0]["output"] == "Q?"


@pytest.fixture
def tunnel():
    """A proxy that wants a login, and takes every CONNECT to that port on loopback."""
    asked, loop = [], asyncio.new_event_loop()

    async def copy(source, sink):
        while data := await source.read(65536):
            sink.write(data)
        sink.close()

    async def connect(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        asked.append(head.decode())
        if b"Basic bWU6cGFzcw==" not in head:
            writer.write(b"HTTP/1.1 407 Login\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(head.split()[1].split(b":")[1]))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

    server = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield server.sockets[0].getsockname()[1], asked
    loop.call_soon_threadsafe(server.close)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_https_goes_through_a_proxy_to_a_private_ca(project, run, serve, tunnel, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("model.test").configure_cert(tls)
    service, (port, asked) = serve(tls=tls), tunnel
    monkeypatch.setenv("SSL_CERT_FILE", str(project.write("ca.pem", authority.cert_pem.bytes())))
    monkeypatch.setenv("no_proxy", "other.test")
    target = service.target(base_url=f"https://model.test:{service.port}/v1")
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{port}")
    outcome = run(target)
    assert outcome.code == 1 and "proxy refused" in outcome.err and len(asked) == 1
    monkeypatch.setenv("https_proxy", f"http://me:pass@127.0.0.1:{port}")
    assert run(target).code == 0
    assert "proxy-authorization" not in service.calls[0].headers


@pytest.fixture
def dropping():
    """Answers one call on each connection, and drops the connection at the next."""

    class Dropping(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        used = False

        def do_POST(self):
            server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.close_connection, self.used = self.used, True
            if not self.close_connection:
                body = b'{"choices": [{"message": {"content": "ok"}}]}'
                head = b"HTTP/1.1 200 OK\r\nServer: %s\r\nContent-Length: %d\r\n\r\n" % (server.name, len(body))
                self.wfile.write(head)
                time.sleep(0.1)
                self.wfile.write(body)

        do_PUT = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Dropping) as server:
        server.bodies, server.name, server.url = [], b"any", f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("method", ["POST", "PUT"])
@pytest.mark.parametrize("retries", [0, 1])
def test_a_call_whose_connection_drops_is_sent_again_only_as_a_retry(run, dropping, method, retries):
    target = {"provider": "http", "url": dropping.url, "method": method, "body": {"q": "{{ input }}"}, "reply": "$"}
    outcome = run(target | {"limits": {"retries": retries, "concurrency": 1}}, ["a", "b"])
    assert (len(dropping.bodies), outcome.run["errors"]) == (2 + retries, 1 - retries)


def test_no_connection_to_llamacpp_is_used_twice(run, dropping):
    dropping.name = b"llama.cpp"
    target = {"provider": "openai", "base_url": dropping.url, "model": "m", "limits": {"retries": 0}}
    assert run(target, [{"input": "a", "followups": ["b", "c"]}]).run["errors"] == 0
