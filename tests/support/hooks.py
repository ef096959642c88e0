"""A webhook on loopback. `replies` are (status, body) or (status, body, headers); the last one is repeated."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = "hang"


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Hook:
    def __init__(self, *replies):
        self.replies = list(replies) or [(200, "ok")]
        self.received = []
        self._closing = threading.Event()

    def __enter__(self):
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                hook.received.append(Received(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
                reply = hook.replies.pop(0) if len(hook.replies) > 1 else hook.replies[0]
                if reply == HANG:
                    hook._closing.wait()
                    return
                status, content, *headers = reply
                self.send_response(status)
                for name, value in dict(*headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write((content if isinstance(content, str) else json.dumps(content)).encode())

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook?key=k3y-0f-the-b0t"
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
