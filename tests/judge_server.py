"""An OpenAI-compatible server on loopback that answers, or misbehaves, as a test tells it to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Raw(NamedTuple):
    status: int
    body: str = '{"error": {"message": "no"}}'
    headers: tuple = (("Retry-After-Ms", "1"),)


def completion(content, finish_reason="stop", **message):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": content}}
    choice["message"] |= message
    return Raw(200, json.dumps({"choices": [choice]}))


def rating(score, reason="because"):
    return json.dumps({"reason": reason, "score": score})


def exchange_in(body):
    """The question and reply, read as a judge is meant to read them."""
    [line] = [line for line in body["messages"][0]["content"].split("\n") if line.startswith('{"question"')]
    return json.loads(line)


@contextmanager
def judge_server(answer):
    """`answer(body)` gives the judge's text or a `Raw`. The server has `url`, `bodies`, `keys` and `headers`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.bodies.append(body)
            server.keys.append(self.headers["Authorization"])
            server.headers.append(self.headers)
            given = answer(body)
            status, text, headers = given if isinstance(given, Raw) else completion(given)
            with suppress(ConnectionError):  # the client may have timed out
                self.send_response(status)
                for header in {"Content-Type": "application/json", **dict(headers)}.items():
                    self.send_header(*header)
                self.send_header("Content-Length", str(len(text.encode())))
                self.end_headers()
                self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.bodies, server.keys = f"http://127.0.0.1:{server.server_port}/v1", [], []
        server.headers = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
