"""What the extension asks and what it is told, one JSON object a line."""

from typing import Any, Literal

from msgspec import UNSET, UnsetType

from otel_pi.accounting.budget import Verdict
from otel_pi.queries.answers import Answer
from otel_pi.sessions.entries import Record
from otel_pi.settings.budget import Scope


class PiModel(Record):
    provider: str
    id: str
    # As Pi has it, which is not always a price: routers give negative rates.
    cost: Any = None
    context_window: float | None = None
    max_tokens: float | None = None
    input: list[str] = []
    reasoning: bool = False
    # A router, whose requests go to other models.
    virtual: bool = False
    # Its provider is used by signing in to a plan.
    signed_in: bool = False
    # It is one of the models that the user has enabled, which Pi calls scoped.
    scoped: bool = False

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.id}"

    @property
    def sees(self) -> bool:
        return "image" in self.input

    def holds(self, tokens: float) -> bool:
        return (self.context_window or 0) >= tokens


class RecentReply(Record):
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
    # `summary` asks for the lines that Pi shows after a run.
    op: Literal["verdict", "status", "downgrade", "summary", "command"]
    session: PiSession
    # Off under `--no-budget`.
    enforce: bool = True
    # Off under `--no-rates`.
    public_rates: bool = True
    # Where the request goes, which under a router is not the model that was selected.
    model: PiModel | None = None
    context_tokens: float | None = None
    window: float | None = None
    width: int | None = None
    # The next request, and the latest replies, newest first. A compaction is a `summary`.
    kind: Literal["request", "summary", "warming"] = "request"
    prompt_tokens: float | None = None
    recent: list[RecentReply] = []
    # Those that a downgrade may choose from.
    models: list[PiModel] = []
    has_images: bool | None = None
    # A command, and the state of `/request-meter`.
    name: str = ""
    words: str = ""
    preview: Preview | None = None
    can_confirm: bool = False
    since: int = 0
    alerts: bool = True


class UserNotice(Answer, kw_only=True):
    """The extension shows each key once."""

    key: str
    text: str


class DowngradeModel(Answer, kw_only=True):
    provider: str
    id: str


class MeterChange(Answer, kw_only=True, omit_defaults=True):
    since: int | None = None
    alerts: bool | None = None


class Offer(Answer, kw_only=True):
    """If the user agrees, the command is sent again with these words, and without `canConfirm`."""

    question: str
    words: str


class Ruling(Answer, kw_only=True):
    id: Any = None
    action: Verdict
    spend_usd: dict[Scope, float]
    status: str
    notices: list[UserNotice]
    # For a block. `standing` is the reason to go by if the next question gets no answer.
    reason: str | UnsetType = UNSET
    standing: str | UnsetType | None = UNSET
    quiet: bool | UnsetType = UNSET
    # For a downgrade.
    target: DowngradeModel | UnsetType | None = UNSET
    # For a command or a summary: what to show, or what was wrong with the command.
    text: str | UnsetType = UNSET
    error: str | UnsetType = UNSET
    confirm: Offer | UnsetType = UNSET
    meter: MeterChange | UnsetType = UNSET


class Failure(Answer, kw_only=True, omit_defaults=True):
    """The budget could not be checked."""

    id: Any
    failure: str
    # This process is of no more use, and a new one may be.
    restart: bool = False
