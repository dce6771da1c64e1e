"""A scripted model server on loopback, which speaks OpenAI Completions and keeps its own bill."""

import json
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# USD per million tokens.
PRICES = {
    "big": {"input": 10, "output": 50, "cacheRead": 1, "cacheWrite": 10},
    "small": {"input": 1, "output": 5, "cacheRead": 0.1, "cacheWrite": 1},
}


@dataclass
class Reply:
    text: str = "Done."
    # Pairs of a tool's name and its arguments.
    tools: list = field(default_factory=list)
    input: int = 1000
    output: int = 100
    cache_read: int = 0
    # Fail with this HTTP status, and bill nothing.
    status: int = 200
    wait: float = 0.0


@dataclass
class Request:
    body: dict
    reply: Reply = None

    @property
    def model(self):
        return self.body["model"]

    @property
    def kind(self):
        if "summarization assistant" in json.dumps(self.body["messages"][0]):
            return "summary"
        limit = self.body.get("max_tokens") or self.body.get("max_completion_tokens")
        return "warming" if limit == 1 else "main"

    @property
    def first_prompt(self):
        return json.dumps(next(m for m in self.body["messages"] if m["role"] == "user"))

    @property
    def cost(self):
        rates, reply = PRICES[self.model], self.reply
        amounts = {"input": reply.input, "output": reply.output, "cacheRead": reply.cache_read}
        return sum(rates[kind] * amount for kind, amount in amounts.items()) / 1e6


class ModelServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"
        self.log = []
        self.lock = threading.Lock()
        # Replies for conversations whose first prompt holds the key; "" stands for any other.
        self.scripts = {}
        self.default = Reply()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def script(self, *replies, when=""):
        self.scripts.setdefault(when, []).extend(replies)

    def pick(self, request):
        if request.kind != "main":
            return Reply("## Goal\nCarry on.", output=1 if request.kind == "warming" else 50)
        key = max((key for key in self.scripts if key in request.first_prompt), key=len, default="")
        return self.scripts[key].pop(0) if self.scripts.get(key) else self.default

    def billed(self):
        return [request for request in self.log if request.reply.status == 200]

    def tokens(self):
        totals = Counter(cache_write=0)
        for reply in (request.reply for request in self.billed()):
            totals.update(input=reply.input, output=reply.output, cache_read=reply.cache_read)
        return dict(totals)

    def cost(self):
        return round(sum(request.cost for request in self.billed()), 8)

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Pi hangs up on requests that it aborts."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = Request(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        with self.server.lock:
            reply = request.reply = self.server.pick(request)
            self.server.log.append(request)
            serial = len(self.server.log)
        time.sleep(reply.wait)
        self.send_response(reply.status)
        self.send_header(
            "Content-Type", "text/event-stream" if reply.status == 200 else "application/json"
        )
        self.end_headers()
        if reply.status != 200:
            self.wfile.write(b'{"error":{"type":"server_error","message":"overloaded"}}')
            return
        calls = [
            {
                "index": index,
                "id": f"call_{serial}_{index}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for index, (name, arguments) in enumerate(reply.tools)
        ]
        usage = {
            "prompt_tokens": reply.input + reply.cache_read,
            "completion_tokens": reply.output,
            "prompt_tokens_details": {"cached_tokens": reply.cache_read},
        }
        head = {
            "id": f"chatcmpl-{serial}",
            "object": "chat.completion.chunk",
            "model": request.model,
        }
        delta = {"tool_calls": calls} if calls else {"content": reply.text}
        finish = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
        for chunk in (
            {"choices": [{"index": 0, "delta": delta}]},
            {"choices": [finish], "usage": usage},
        ):
            self.wfile.write(f"data: {json.dumps(head | chunk)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")
