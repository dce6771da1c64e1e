"""A target for notifications, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook(ThreadingHTTPServer):
    """`messages` holds those that it accepted."""

    def __init__(self, status=200):
        super().__init__(("127.0.0.1", 0), _Hook)
        self.status, self.messages, self.attempts = status, [], 0
        self.url = f"json://user:SECRET@127.0.0.1:{self.server_port}/SECRET"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def titles(self):
        return [message["title"] for message in self.messages]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        message, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        self.server.attempts += 1
        if status == 200:
            self.server.messages.append(json.loads(message))
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass
