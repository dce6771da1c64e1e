"""Build session files as Pi writes them."""

import itertools
import json
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

# A Tuesday, at noon UTC.
NOON = int(datetime(2026, 8, 25, 12, tzinfo=UTC).timestamp() * 1000)

_serial = itertools.count(1)


def now():
    return int(time.time() * 1000)


def iso(at):
    return f"{datetime.fromtimestamp(at // 1000, UTC):%Y-%m-%dT%H:%M:%S}.{at % 1000:03d}Z"


def line(entry):
    return json.dumps(entry, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


def usage(tokens=0, cost=0.01, **more):
    counts = {"input": tokens, "output": 0, "cacheRead": 0, "cacheWrite": 0} | more
    return counts | {"cost": {"total": cost}}


def flat(tokens=0, cost=0.01, **more):
    """Usage as subagent extensions write it."""
    return usage(tokens, **more) | {"cost": cost}


class Session:
    """A session file. Each method appends one entry, and returns it."""

    # The reply with which `use` calls its tool. With no tokens, it counts as not recorded.
    CALLING_REPLY = {"usage": usage(0, 0)}

    def __init__(self, folder, *, at=NOON, cwd="/work/shop", name=None, live=True, **header):
        self.id = header.pop("id", None) or str(uuid.UUID(int=next(_serial) * 0x9E3779B97F4A7C15))
        stamp = iso(at).replace(":", "-").replace(".", "-")
        self.path = Path(folder) / (name or f"{stamp}_{self.id}.jsonl")
        self.at, self.cwd, self.leaf = at, cwd, None
        # With `live` off, nothing is written before `save`.
        self.live = live
        self.entries = []
        base = {"type": "session", "version": 3, "id": self.id, "timestamp": iso(at), "cwd": cwd}
        self.add(base | header)

    @property
    def stem(self):
        return self.path.with_suffix("")

    @property
    def data(self):
        return b"".join(map(line, self.entries))

    def save(self):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(self.data)
        self.live = True
        return self

    def write(self, data):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(data)

    def add(self, entry):
        self.entries.append(entry)
        if self.live:
            self.write(line(entry))
        return entry

    def entry(self, entry_type, /, after=10, **fields):
        self.at += after
        parent, self.leaf = self.leaf, f"{next(_serial):08x}"
        base = {"type": entry_type, "id": self.leaf, "parentId": parent, "timestamp": iso(self.at)}
        return self.add(base | fields)

    def message(self, role, after=10, **fields):
        message = {"role": role, "timestamp": self.at + after} | fields
        return self.entry("message", after, message=message)

    def prompt(self, text="Go on.", after=10, **fields):
        return self.message("user", after, content=[{"type": "text", "text": text}], **fields)

    def reply(self, tokens=100, cost=0.01, *, takes=500, text="Done.", calls=(), **fields):
        """`calls` holds tool names, or pairs of a name and arguments."""
        blocks = [{"type": "text", "text": text}]
        for call in calls:
            name, arguments = (call, {}) if isinstance(call, str) else call
            call_id = f"call_{next(_serial)}"
            blocks.append({"type": "toolCall", "id": call_id, "name": name, "arguments": arguments})
        defaults = {
            "content": blocks,
            "provider": "acme",
            "model": "large",
            "usage": usage(tokens, cost),
            "stopReason": "toolUse" if calls else "stop",
            "responseId": f"msg_{next(_serial)}",
            "durationMs": takes,
            "timestamp": self.at,
        }
        kept = {key: value for key, value in (defaults | fields).items() if value is not None}
        self.unanswered = [block for block in blocks if block["type"] == "toolCall"]
        return self.message("assistant", takes, **kept)

    def result(self, text="ok", after=10, **fields):
        """The result of the last reply's next tool call."""
        call = self.unanswered.pop(0)
        defaults = {
            "toolCallId": call["id"],
            "toolName": call["name"],
            "content": [{"type": "text", "text": text}],
            "isError": False,
        }
        return self.message("toolResult", after, **defaults | fields)

    def use(self, tool, details=None, text="ok", after=10, **fields):
        """A free reply that calls one tool, and the tool's result."""
        self.reply(1, 0.0, calls=[tool], **self.CALLING_REPLY)
        return self.result(text, after, **({"details": details} if details else {}), **fields)

    def run(self, tokens=100, cost=0.01, **fields):
        """A prompt and its answer."""
        self.prompt()
        return self.reply(tokens, cost, **fields)

    def fork(self, folder=None, **options):
        options = {"at": self.at + 1000, "cwd": self.cwd, "parentSession": str(self.path)} | options
        fork = Session(folder or self.path.parent, **options)
        for entry in self.entries[1:]:
            fork.add(entry)
        fork.leaf = self.leaf
        return fork


def log_of(session):
    """What `pi --mode json` prints."""
    events = [session.entries[0], {"type": "agent_start"}]
    for message in (entry["message"] for entry in session.entries if "message" in entry):
        events += [{"type": kind, "message": message} for kind in ("message_start", "message_end")]
        events.append({"type": "turn_end", "message": message})
    messages = [event["message"] for event in events if event["type"] == "message_end"]
    return b"".join(map(line, [*events, {"type": "agent_end", "messages": messages}]))
