import asyncio
import socket
import ssl

import aiohttp
import pytest
import trustme

from gaugeline.targets.base import provider
from gaugeline.targets.http.endpoint import Endpoint
from gaugeline.targets.services import Services
from support.service import Raw, error

KEY = "sk-made/up+0123456789abcdefghij"


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("APP_PASS", KEY + "\n")
    monkeypatch.setenv("APP_TOKEN", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-for-the-vendor")


@pytest.mark.parametrize("status", [400, 401])
@pytest.mark.parametrize("where", ["api_key_env", "header", "query", "login", "params"])
def test_a_key_reaches_the_service_and_nothing_else_even_if_echoed(run, serve, everything_kept, where, status):
    def echo(call):
        return call.headers.get("authorization", "") + call.path + call.body.get("token", "")

    service = serve(lambda call: error(status, echo(call) * 30))
    options, sent = {
        "api_key_env": ({"api_key_env": "APP_PASS"}, f"Bearer {KEY}"),
        "header": ({"headers": {"Authorization": "Bearer ${APP_PASS}"}}, f"Bearer {KEY}"),
        "query": ({"base_url": service.url + "?key=${APP_PASS}"}, "up%2B0123456789"),
        "login": ({"base_url": service.url.replace("//", "//me:${APP_PASS}@")}, "bWU6c2stbWFkZS91cCsw"),
        "params": ({"params": {"token": "${APP_TOKEN}"}}, KEY),
    }[where]
    kept = everything_kept(run(service.target(**options)))
    assert sent in echo(service.calls[0])
    assert f"HTTP {status}" in kept
    assert "sk-made" not in kept and sent not in kept


@pytest.mark.parametrize(
    "options",
    [
        {"headers": {"Authorization": f"Bearer {KEY}"}},
        {"headers": {"X-Api-Key": "0123456789"}},
        {"base_url": "http://127.0.0.1:{port}/v1?api_key=0123456789"},
        {"base_url": "http://me:0123456789@127.0.0.1:{port}/v1"},
        {"params": {"api_key": "0123456789"}},
        {"api_key_env": KEY},
        {"api_key_env": "gsk_0123456789abcdefghijklmnop"},
        {"api_key": KEY},
    ],
)
def test_a_typed_key_is_refused_and_not_repeated(run, serve, everything_kept, options):
    service = serve()
    target = service.target(**options)
    outcome = run(target | {"base_url": target["base_url"].format(port=service.port)})
    assert outcome.code == 2
    assert "environment variable" in outcome.err or "api_key_env" in outcome.err
    assert "0123456789" not in everything_kept(outcome)


@pytest.mark.parametrize("value", [None, " ", "two\nlines"])
def test_a_missing_or_broken_key_is_bad_input(run, serve, monkeypatch, value):
    monkeypatch.delenv("APP_PASS") if value is None else monkeypatch.setenv("APP_PASS", value)
    outcome = run(serve().target(api_key_env="APP_PASS"))
    assert outcome.code == 2 and "APP_PASS" in outcome.err


def test_a_vendors_key_goes_to_no_other_address(run, serve):
    service = serve()
    for options in ({"api_key_env": "OPENAI_API_KEY"}, {"headers": {"X-Key": "${OPENAI_API_KEY}"}}):
        outcome = run(service.target(**options))
        assert outcome.code == 2 and "only to https://api.openai.com" in outcome.err
    assert run(service.target()).code == 0
    assert not any("authorization" in call.headers for call in service.probes + service.calls)


@pytest.mark.parametrize(
    ("url", "gets_it"),
    [
        ("https://api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://example.test/api.openai.com", False),
    ],
)
def test_the_vendors_address_is_matched_whole(url, gets_it):
    assert ("authorization" in Endpoint(url, {}, None, ()).headers) == gets_it  # nothing is sent


def test_a_redirect_is_not_followed(run, serve):
    elsewhere = serve()
    service = serve(on_probe=Raw(status=307, headers={"Location": elsewhere.url + "/chat/completions"}))
    outcome = run(service.target(headers={"X-Api-Key": "${APP_PASS}"}))
    assert outcome.code == 1 and elsewhere.url in outcome.err
    assert not elsewhere.probes and not elsewhere.calls


def test_a_private_certificate_is_refused_until_its_ca_is_trusted(project, run, serve, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    service = serve(tls=tls)
    outcome = run(service.target())
    assert outcome.code == 1 and "SSL_CERT_FILE" in outcome.err
    monkeypatch.setenv("SSL_CERT_FILE", str(project.write("ca.pem", authority.cert_pem.bytes())))
    assert run(service.target()).code == 0


def test_the_proxy_variables_are_obeyed_but_never_for_loopback(serve, monkeypatch):
    """The event loop here is the standard one, whose name lookups the test can keep on loopback."""

    service, proxy = serve(), serve()
    lookup = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **more: lookup("127.0.0.1", *rest, **more))
    monkeypatch.setattr("aiohttp.connector.DefaultResolver", aiohttp.ThreadedResolver)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")

    async def probe(host):
        async with Services(bytes.fromhex) as services:
            await provider.get("openai")(base_url=f"http://{host}:{service.port}/v1", model="m").probe(services)

    for host, no_proxy, counts in (
        ("model.test", "model.test", (1, 0)),
        ("model.test", "other.test", (1, 1)),
        ("127.0.0.1", "other.test", (2, 1)),
    ):
        monkeypatch.setenv("no_proxy", no_proxy)
        asyncio.run(probe(host))
        assert (len(service.probes), len(proxy.probes)) == counts
