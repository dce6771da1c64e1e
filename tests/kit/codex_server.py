"""A model server on loopback that speaks Codex's WebSocket protocol, and a sign-in for it."""

import base64
import json
import threading

from websockets.sync.server import serve

_CLAIMS = json.dumps({"https://api.openai.com/auth": {"chatgpt_account_id": "test"}})
SIGN_IN = {
    "type": "oauth",
    "access": f"e30.{base64.b64encode(_CLAIMS.encode()).decode()}.unsigned",
    "refresh": "unused",
    "expires": 4_000_000_000_000,
}


class CodexServer:
    def __init__(self):
        self.log, self.connections = [], 0
        self._server = serve(self._talk, "127.0.0.1", 0, max_size=None)
        self.url = f"http://127.0.0.1:{self._server.socket.getsockname()[1]}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def _talk(self, socket):
        self.connections += 1
        for message in socket:
            self.log.append(json.loads(message))
            text = {"type": "output_text", "text": "Done.", "annotations": []}
            item = {"type": "message", "id": "msg", "role": "assistant", "content": [text]}
            usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
            response = {"id": f"resp_{len(self.log)}", "status": "completed", "usage": usage}
            for event in (
                {"type": "response.output_item.added", "output_index": 0, "item": item},
                {"type": "response.output_item.done", "output_index": 0, "item": item},
                {"type": "response.completed", "response": response},
            ):
                socket.send(json.dumps(event))

    def close(self):
        self._server.shutdown()
