"""What the extension asks, one JSON object a line. `docs/guard.md` describes the answers."""

from typing import Any, Literal

from otel_pi.sessions.entries import Record


class Model(Record):
    provider: str
    id: str
    # As Pi has it, which is not always a price: routers give negative rates.
    cost: Any = None
    context_window: float | None = None
    max_tokens: float | None = None

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.id}"


class Reply(Record):
    model: str = ""
    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0


class Unsaved(Record):
    """The new entries of a session that has no file."""

    started: str
    entries: list[dict[str, Any]]
    parent: dict[str, Any] | None = None


class PiSession(Record):
    id: str = ""
    cwd: str = ""
    file: str | None = None
    spool: Unsaved | None = None


class Preview(Record):
    """What the next request would start with."""

    system: str
    tools: list[dict[str, Any]]
    setup: dict[str, Any]


class Question(Record):
    op: Literal["verdict", "status", "downgrade", "summary", "command"]
    session: PiSession
    # Off under `--no-budget`.
    enforce: bool = True
    model: Model | None = None
    context_tokens: float | None = None
    window: float | None = None
    width: int | None = None
    # The next request, and the latest replies, newest first.
    kind: Literal["request", "summary", "warming"] = "request"
    prompt_tokens: float | None = None
    recent: list[Reply] = []
    # Those that a downgrade may choose from.
    models: list[Model] = []
    # A command, and the state of `/request-meter`.
    name: str = ""
    words: str = ""
    preview: Preview | None = None
    since: int = 0
    alerts: bool = True
