"""The guarantees of the synchronous HTTP client, against servers on loopback."""

import logging
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from gaugeline.auth.remote import Remote
from gaugeline.core.errors import InputError, Stopped
from gaugeline.lib import http
from support.hooks import Hook


def get(url, **options):
    with http.request("GET", url, timeout=30, **options) as response:
        return response.read(100)


def test_the_url_is_never_logged_and_its_login_is_sent(caplog):
    caplog.set_level(logging.DEBUG)
    with Hook() as hook:
        assert get(hook.url.replace("://", "://me:p%40ss@")) == b"ok"
    assert hook.received[0].headers["authorization"] == "Basic bWU6cEBzcw=="
    assert "k3y" not in caplog.text


def test_an_invalid_header_is_not_quoted():
    with Hook() as hook, pytest.raises(http.HttpError) as caught:
        get(hook.url, headers={"x-key": "s3cret\nmore"})
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("url", ["k3y", "ftp://127.0.0.1/", "http://", "http://127.0.0.1:99999/", "http://[::1/"])
def test_a_malformed_url_is_refused(url):
    with pytest.raises(http.InvalidUrl):
        get(url)


def test_only_a_download_follows_redirects():
    with Hook((200, "file")) as final, Hook((302, "", {"Location": final.url})) as first:
        with pytest.raises(Stopped, match="302"):
            http.fetch_json("GET", first.url, {}, {"Authorization": "Bearer s3cret"})
        assert not final.received
        assert http.download(first.url) == b"file"
    with Hook((302, "", {"Location": "/hook"})) as loop, pytest.raises(Stopped, match="302"):
        http.download(loop.url)
    assert len(loop.received) == http.MAX_REDIRECTS + 1


def test_a_fetch_is_retried_and_limited_in_size(monkeypatch):
    monkeypatch.setattr(http, "RETRY_WAITS", (0, 0))
    monkeypatch.setattr(http, "MAX_FETCH_BYTES", 4)
    with Hook((503, ""), (200, "cu", {"Content-Length": "3"}), (200, "four"), (200, "five!")) as hook:
        assert http.download(hook.url) == b"four"
        with pytest.raises(InputError, match="larger than"):
            http.download(hook.url)


def test_the_proxy_of_the_environment_is_used_except_for_loopback(monkeypatch):
    with Hook((200, "proxy")) as proxy, Hook((200, "direct")) as direct:
        monkeypatch.setenv("http_proxy", proxy.url.removeprefix("http://").partition("/")[0])
        monkeypatch.setenv("no_proxy", "inside.invalid")
        assert get("http://outside.invalid/a?b=%2B") == b"proxy"
        assert get(direct.url) == b"direct"
    assert [each.path for each in proxy.received] == ["http://outside.invalid/a?b=%2B"]
    assert http.proxy_for("http", "inside.invalid", "inside.invalid:8080") is None


def test_a_private_authority_is_trusted_only_through_ssl_cert_file(monkeypatch, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            with pytest.raises(http.UntrustedCertificate):
                get(url := f"https://127.0.0.1:{server.server_port}/")
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
            assert get(url) == b"ok"
        finally:
            server.shutdown()


def test_dots_in_a_name_select_no_other_route():
    with Hook((200, {})) as hook:
        Remote(hook.url, token="t").get("/runs/../tokens")
    assert hook.received[0].path == "/api/v1/runs/%2E./tokens"
