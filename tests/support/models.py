"""Models that say what a test tells them to: in this process, or as a server with OpenAI's chat API."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Scripted:
    """Each reply is data, or an exception to raise. `heard` has the last turn of each call."""

    def __init__(self, *replies, attempts=3):
        self.replies, self.attempts, self.heard = list(replies), attempts, []

    def reply(self, instructions, turns, schema):
        self.heard.append(turns[-1])
        if isinstance(reply := self.replies.pop(0), Exception):
            raise reply
        return reply


SILENCE = object()


class ChatServer(ThreadingHTTPServer):
    """Each of `replies` is data, raw text, an HTTP status or SILENCE. `requests` are (headers, body)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.requests, self.closing = [], [], threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def script(self, *replies):
        self.replies[:], self.requests[:] = replies, []


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.headers, body))
        reply = self.server.replies.pop(0)
        if reply is SILENCE:
            self.server.closing.wait()
        elif isinstance(reply, int):
            self._send(reply, {"error": {"message": f"Refused: {self.headers['Authorization']}"}})
        else:
            message = {"role": "assistant", "content": reply if isinstance(reply, str) else json.dumps(reply)}
            choice = {"index": 0, "finish_reason": "stop", "message": message}
            about = {"id": "1", "object": "chat.completion", "created": 1, "model": body["model"]}
            self._send(200, about | {"choices": [choice]})

    def _send(self, status, data):
        content = json.dumps(data).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
