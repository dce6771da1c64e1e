"""The `[budget]` and `[guard]` tables."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from otel_pi.settings.section import Section

Scope = Literal["session", "daily", "monthly"]
Level = Literal["warn", "downgrade", "block"]
SCOPES: tuple[Scope, ...] = ("session", "daily", "monthly")
LEVELS: tuple[Level, ...] = ("warn", "downgrade", "block")

Limit = Annotated[float, Meta(ge=0, le=10**9)] | Literal[False]
Warn = Annotated[Limit, Meta(description="USD at which you are warned, or `false`.")]
Cheapen = Annotated[Limit, Meta(description="USD at which a cheaper model is used, or `false`.")]
Stop = Annotated[Limit, Meta(description="USD at which requests are stopped, or `false`.")]


class SessionLimits(Section, kw_only=True):
    warn: Warn = 2.0
    downgrade: Cheapen = 5.0
    block: Stop = 10.0


class DailyLimits(Section, kw_only=True):
    warn: Warn = 10.0
    downgrade: Cheapen = 25.0
    block: Stop = 50.0


class MonthlyLimits(Section, kw_only=True):
    warn: Warn = 100.0
    downgrade: Cheapen = 250.0
    block: Stop = 500.0


class Blocking(Section, kw_only=True):
    enabled: Annotated[bool, Meta(description="Whether a `block` level stops requests.")] = True


class Downgrading(Section, kw_only=True):
    enabled: Annotated[bool, Meta(description="Whether a `downgrade` level changes models.")] = True
    model: Annotated[
        str | None,
        Meta(description="The model to change to. Only `provider/model` can change the provider."),
    ] = None
    prefer_providers: Annotated[
        list[str], Meta(description="Providers whose cheapest model a downgrade may move to.")
    ] = []


class Estimating(Section, kw_only=True):
    enabled: Annotated[
        bool, Meta(description="Whether to block the request that would cross a limit.")
    ] = True
    output_tokens: Annotated[
        int, Meta(ge=0, le=10**7, description="The reply length assumed until there has been one.")
    ] = 2048


class Notices(Section, kw_only=True):
    warn: Annotated[bool, Meta(description="Say in Pi that a `warn` level is reached.")] = True
    downgrade: Annotated[bool, Meta(description="Say in Pi that the model is changed.")] = True
    block: Annotated[bool, Meta(description="Say in Pi that a request is blocked.")] = True
    unpriced: Annotated[bool, Meta(description="Say in Pi that the model has no price.")] = True


class Resets(Section, kw_only=True):
    daily: Annotated[
        datetime | None, Meta(description="When `budget reset` last restarted the day.")
    ] = None
    monthly: Annotated[
        datetime | None, Meta(description="When `budget reset` last restarted the month.")
    ] = None
    sessions: Annotated[
        dict[str, datetime], Meta(description="When `budget reset` restarted a session, by id.")
    ] = {}


class Allowance(Section, kw_only=True):
    """It lapses with its day or month, at a reset, and when its limit is changed."""

    at: datetime
    limit: float
    raised_to: float


class Budget(Section, kw_only=True):
    enabled: Annotated[bool, Meta(description="Whether any limit is in force.")] = True
    session: Annotated[
        SessionLimits | Literal[False],
        Meta(description="Limits for a session with all that it delegated, or `false`."),
    ] = field(default_factory=SessionLimits)
    daily: Annotated[
        DailyLimits | Literal[False], Meta(description="Limits for the local day, or `false`.")
    ] = field(default_factory=DailyLimits)
    monthly: Annotated[
        MonthlyLimits | Literal[False], Meta(description="Limits for the local month, or `false`.")
    ] = field(default_factory=MonthlyLimits)
    block: Blocking = field(default_factory=Blocking)
    downgrade: Downgrading = field(default_factory=Downgrading)
    estimate: Estimating = field(default_factory=Estimating)
    notify: Notices = field(default_factory=Notices)
    reset: Resets = field(default_factory=Resets)
    allowed: Annotated[
        dict[str, Allowance],
        Meta(description="What `budget allow` granted, by `daily`, `monthly` or a session's id."),
    ] = {}


class Guard(Section, kw_only=True):
    status: Annotated[
        Literal["off", "short", "full"], Meta(description="How much Pi's status line shows.")
    ] = "short"
    summary: Annotated[bool, Meta(description="Whether Pi shows a summary after each run.")] = True
    stop_loops: Annotated[
        bool, Meta(description="Whether to end a run that trips the rule `tool_loop`.")
    ] = False
    # The extension finds these three in the file by their names, for when Python cannot answer.
    observe: Annotated[
        bool, Meta(description="Whether the guard only watches, and never blocks or switches.")
    ] = False
    fail_closed: Annotated[
        bool, Meta(description="Whether to block requests while the budget cannot be checked.")
    ] = False
    verdict_seconds: Annotated[
        float, Meta(gt=0, le=600, description="The longest that Pi waits for a verdict.")
    ] = 5.0
