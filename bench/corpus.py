"""Write a synthetic Pi history of a given size and shape, with its exact totals.

Line sizes, tool mix and escape density follow two real sessions (about 1.7 KB a line). A tenth of
the sessions are forks that repeat their parent's history, so a naive sum is wrong.
"""

import base64
import random
import uuid
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

Json = dict[str, Any]

# provider, model, api, dollars per million tokens (input, output, cache read, cache write)
MODELS = [
    ("anthropic", "claude-sonnet-4-5", "anthropic-messages", (3, 15, 0.3, 3.75)),
    ("anthropic", "claude-opus-4-5", "anthropic-messages", (5, 25, 0.5, 6.25)),
    ("anthropic", "claude-haiku-4-5", "anthropic-messages", (1, 5, 0.1, 1.25)),
    ("openai", "gpt-5.1-codex", "openai-responses", (1.25, 10, 0.125, 0)),
]
TOOLS = {"bash": 48, "edit": 31, "read": 19, "write": 2}
TOKEN_FIELDS = {
    "input": "input",
    "output": "output",
    "cacheRead": "cache_read",
    "cacheWrite": "cache_write",
}
WORDS = [
    "const",
    "return",
    "import",
    "value",
    "index",
    '"name"',
    '"usage"',
    "=>",
    "{",
    "}",
    "(",
    ");",
    "if",
    "else",
    "for",
    "await",
    "session",
    "render(width)",
    "this.state",
    "error",
    "path/to/file.ts",
    "0",
    "1",
    "42",
    "the",
    "a",
    "of",
    "to",
    "in",
    "\n",
    "\n",
    "\n\t",
    "\n\t\t",
]
DAY_MS = 86_400_000


class Shape(NamedTuple):
    """Writing stops at whichever of size and file count comes first."""

    megabytes: float
    files: int = 10**9
    runs: int = 150
    projects: int = 20
    # The chances that a turn is followed by another, a read gives an image, and a run delegates.
    goes_on: float = 0.86
    image: float = 0.003
    delegates: float = 0.0


def iso(ms: int) -> str:
    moment = datetime.fromtimestamp(ms // 1000, UTC)
    return f"{moment:%Y-%m-%dT%H:%M:%S}.{ms % 1000:03d}Z"


class History:
    """The random source, the text pool and the running totals of one corpus."""

    def __init__(self, seed: int, shape: Shape) -> None:
        self.rng, self.shape, self.written = random.Random(seed), shape, 0
        self.prose = " ".join(self.rng.choices(WORDS, k=400_000))
        self.image = base64.b64encode(self.rng.randbytes(300_000)).decode()
        self.counts: Counter[str] = Counter()
        self.tokens: Counter[str] = Counter()
        self.tool_calls: Counter[str] = Counter()
        self.tool_errors: Counter[str] = Counter()
        self.cost = 0.0

    def text(self, median: int, spread: float = 1.2) -> str:
        length = min(int(median * self.rng.lognormvariate(0, spread)) + 1, 100_000)
        start = self.rng.randrange(len(self.prose) - length)
        tail = " → ✓ 完成" if self.rng.random() < 0.05 else ""
        return self.prose[start : start + length] + tail

    def bill(self, prices: tuple[float, ...], *tokens: int) -> Json:
        usage: Json = dict(zip(TOKEN_FIELDS, tokens, strict=True))
        cost = {k: usage[k] * p / 1e6 for k, p in zip(TOKEN_FIELDS, prices, strict=True)}
        cost["total"] = sum(cost.values())
        self.tokens.update({TOKEN_FIELDS[k]: n for k, n in usage.items()})
        self.cost += cost["total"]
        return {**usage, "totalTokens": sum(tokens), "cost": cost}

    def expected(self) -> Json:
        return {
            "tokens": self.tokens,
            "cost_usd": round(self.cost, 6),
            **self.counts,
            "tool_calls": self.tool_calls,
            "tool_errors": self.tool_errors,
        }


class Session:
    """One session file, grown entry by entry."""

    def __init__(
        self, history: History, folder: Path, cwd: str, now: int, parent: str | None = None
    ) -> None:
        self.history, self.rng, self.cwd, self.now = history, history.rng, cwd, now
        self.id = str(uuid.UUID(int=self.rng.getrandbits(128), version=4))
        self.path = folder / f"{iso(now).replace(':', '-').replace('.', '-')}_{self.id}.jsonl"
        self.provider, self.model, self.api, self.prices = self.rng.choice(MODELS)
        self.leaf: str | None = None
        self.context = 4000
        self.lines: list[bytes] = []
        self.size = 0
        self.spent: Counter[str] = Counter()
        header = {"type": "session", "version": 3, "id": self.id, "timestamp": iso(now), "cwd": cwd}
        self.write(header | ({"parentSession": parent} if parent else {}))
        history.counts["sessions"] += 1

    def write(self, record: Json) -> None:
        self.lines.append(msgspec.json.encode(record) + b"\n")
        self.size += len(self.lines[-1])

    def save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("wb") as file:
            file.writelines(self.lines)
            self.history.written += file.tell()

    def append(self, kind: str, **fields: Any) -> None:
        parent, self.leaf = self.leaf, f"{self.rng.getrandbits(32):08x}"
        base = {"type": kind, "id": self.leaf, "parentId": parent, "timestamp": iso(self.now)}
        self.write(base | fields)

    def say(self, role: str, takes_ms: int = 0, **fields: Any) -> None:
        started, self.now = self.now, self.now + takes_ms
        self.append("message", message={"role": role, **fields, "timestamp": started})

    def open(self) -> None:
        text = self.history.text
        self.append("model_change", provider=self.provider, modelId=self.model)
        tools = [
            {"name": name, "description": text(400, 0.2), "parameters": {"type": "object"}}
            for name in TOOLS
        ]
        sections = {"preamble": text(300, 0.2), "rules": text(2500, 0.3), "cwd": self.cwd}
        self.say("system", content="", sections=sections, toolsAdded=tools)

    def inherit(self, parent: "Session") -> None:
        self.lines += parent.lines[1:]
        self.leaf, self.context = parent.leaf, parent.context

    def run(self, may_delegate: bool = True) -> None:
        """One prompt and the turns that answer it."""
        self.now += self.rng.randrange(5_000, 300_000)
        self.say("user", content=[{"type": "text", "text": self.history.text(90)}])
        self.history.counts["prompts"] += 1
        if may_delegate and self.rng.random() < self.history.shape.delegates:
            self.delegate()
        while self.rng.random() < self.history.shape.goes_on:
            count = self.rng.choices((1, 2, 3), (88, 8, 4))[0]
            self.turn(self.rng.choices(list(TOOLS), list(TOOLS.values()), k=count))
        self.turn([])
        if may_delegate and self.context > 160_000:
            self.compact()

    def delegate(self) -> None:
        """Children with files, whose usage the tool's result repeats."""
        run_id, results = f"{self.rng.getrandbits(32):08x}", []
        for index in range(self.rng.randrange(1, 4)):
            folder = self.path.with_suffix("") / run_id / f"run-{index}"
            child = Session(self.history, folder, self.cwd, self.now)
            child.path = folder / "session.jsonl"
            child.open()
            child.run(may_delegate=False)
            child.save()
            results.append({"index": index, "sessionFile": str(child.path), "usage": child.spent})
        self.turn(["subagent"], {"mode": "parallel", "runId": run_id, "results": results})

    def turn(self, tools: list[str], details: Json | None = None) -> None:
        rng, text = self.rng, self.history.text
        calls = [
            {
                "type": "toolCall",
                "id": f"toolu_{rng.getrandbits(96):024x}",
                "name": name,
                "arguments": {"path": "src/app.ts", "input": text(600 if name == "edit" else 70)},
            }
            for name in tools
        ]
        fresh, output = rng.randrange(100, 3000), rng.randrange(20, 700)
        # OpenAI bills no cache writes: what is fresh counts as input there.
        written = fresh if self.prices[-1] else 0
        plain = rng.randrange(1, 12) + fresh - written
        usage = self.history.bill(self.prices, plain, output, self.context, written)
        self.context += fresh
        self.spent.update(
            {key: usage[key] for key in TOKEN_FIELDS} | {"cost": usage["cost"]["total"]}
        )
        self.say(
            "assistant",
            takes_ms=1500 + output * rng.randrange(8, 25),
            content=[{"type": "text", "text": text(130)}, *calls],
            api=self.api,
            provider=self.provider,
            model=self.model,
            usage=usage,
            stopReason="toolUse" if calls else "stop",
        )
        self.history.counts["turns"] += 1
        for call in calls:
            self.result(call["id"], call["name"], details)

    def result(self, call_id: str, tool: str, details: Json | None) -> None:
        rng, text = self.rng, self.history.text
        self.now += rng.randrange(2, 8000 if tool == "bash" else 40)
        content: list[Json] = [{"type": "text", "text": text(2200 if tool == "read" else 250)}]
        if tool == "read" and rng.random() < self.history.shape.image:
            content.append({"type": "image", "data": self.history.image, "mimeType": "image/png"})
        if tool == "edit":
            details = {"diff": text(700, 0.8)}
        failed = rng.random() < (0.07 if tool == "bash" else 0.01)
        self.say(
            "toolResult",
            toolCallId=call_id,
            toolName=tool,
            content=content,
            **({"details": details} if details else {}),
            isError=failed,
        )
        self.history.tool_calls[tool] += 1
        self.history.tool_errors.update([tool] * failed)

    def compact(self) -> None:
        self.now += 30_000
        self.append(
            "compaction",
            summary=self.history.text(4000, 0.2),
            firstKeptEntryId=self.leaf,
            tokensBefore=self.context,
            usage=self.history.bill(self.prices, self.context // 2, 1200, 0, 0),
        )
        self.context = 25_000
        self.history.counts["compactions"] += 1


def generate(home: Path, shape: Shape, seed: int, end_ms: int, days: int = 90) -> Json:
    history = History(seed, shape)
    rng, written, files = history.rng, 0, 0
    last: Session | None = None
    while written < shape.megabytes * 1e6 and files < shape.files:
        kind = rng.choices(("root", "fork", "child"), (8, 1, 1))[0]
        if last is None or kind == "root":
            cwd = f"/home/dev/work/project-{rng.randrange(shape.projects)}"
            folder = home / ".pi/agent/sessions" / f"--{cwd[1:].replace('/', '-')}--"
            began = end_ms - rng.randrange(2 * DAY_MS, days * DAY_MS)
            if shape.files == 1:
                began = end_ms - 400 * DAY_MS
            session = last = Session(history, folder, cwd, began)
            session.open()
        elif kind == "fork":
            session = Session(history, last.path.parent, last.cwd, last.now + 1000, str(last.path))
            session.inherit(last)
        else:
            folder = last.path.with_suffix("") / "tasks"
            session = Session(history, folder, last.cwd, last.now - 1000, last.id)
            session.open()
        for _ in range(min(1 + int(rng.lognormvariate(1.8, 1.1)), shape.runs)):
            session.run()
        while shape.files == 1 and session.size < shape.megabytes * 1e6:
            session.run()
        session.save()
        written, files = history.written, files + 1
    return history.expected()
